import pytest

from slurm_advisor.cluster.slurm.backend import Update
from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.cluster.slurm.writer import BURST_SIZE, write_updates
from slurm_advisor.errors import SlurmError


def test_text_never_becomes_a_command(cluster):
    job = cluster.sbatch("--hold")
    updates = [
        Update(job, "prefer", "amd Comment=changed"),
        Update(job, "prefer", f"amd\nupdate JobId={job} Comment=changed"),
        Update(job, "prefer", "amd\n"),
        Update(f"{job} Comment=changed", "site_factor", "0"),
        *(Update(job, "site_factor", value) for value in ("abc", "", "-39", "9" * 10)),
    ]
    refusals = write_updates(Runner(), updates)
    assert [(refusal.update, refusal.job_gone) for refusal in refusals] == [
        (update, False) for update in updates
    ]
    assert (cluster.field(job, "Comment"), cluster.field(job, "Prefer")) == ("(null)", "(null)")


def test_each_refusal_names_its_own_update(cluster):
    cluster.fill()
    array, cancelled = cluster.submit_pending("--array=1-99"), cluster.sbatch("--array=1-9")
    cluster.run("scancel", cancelled)
    good = [Update(f"{array}_{task}", "site_factor", "161") for task in range(1, BURST_SIZE + 5)]
    gone = [Update(job, "site_factor", "161") for job in ("9999999", f"{cancelled}_[1-9]")]
    wrong = Update(f"{array}_1", "prefer", "nowhere")

    refusals = write_updates(Runner(), [*gone, wrong, *good])

    assert {refusal.update: refusal.job_gone for refusal in refusals} == {
        **dict.fromkeys(gone, True),
        wrong: False,
    }
    assert list(cluster.site_factors().values()) == [161] * len(good)


def test_a_failure_that_names_no_job_is_an_error(cluster, monkeypatch, tmp_path):
    (tmp_path / "slurm.conf").write_text("# No cluster.\n")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    with pytest.raises(SlurmError, match="scontrol update failed"):
        write_updates(Runner(), [Update("1", "site_factor", "0")])
