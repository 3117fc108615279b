"""Slurm missing, down, slow, private or in a container."""

import re

import pytest

from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.errors import SlurmError
from slurm_advisor.formats.snapshot_file import load
from slurm_advisor.model.settings import Settings
from tests.cluster.slurm.backends import frozen, settings_of
from tests.cluster.slurm.recording import Player, backend_of
from tests.harm.site import advisor, backlog


@pytest.fixture(scope="module")
def private(start_module_cluster):
    cluster = start_module_cluster("PrivateData=jobs,usage,users,accounts\n", rest=True)
    assert connect(Settings()).snapshot().jobs == ()
    for user in cluster.users[:2]:
        cluster.sbatch("--hold", user=user)
    return cluster


def test_no_slurm_on_path(cli, tmp_path):
    result = cli("snapshot", "-o", "saved.json", env={"PATH": str(tmp_path)})
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "scontrol is not on PATH" in result.stderr
    assert not (tmp_path / "saved.json").exists()


def test_a_job_that_ends_between_two_commands_is_dropped():
    def end_job_1(command, stdout):
        return re.sub(r"^(JobId=1 .*? JobState=)RUNNING", r"\1COMPLETED", stdout)

    before = backend_of(Player("22.05")).snapshot()
    after = backend_of(Player("22.05", end_job_1)).snapshot()
    assert after.jobs == before.jobs[1:]


def test_private_data_gives_an_ordinary_user_a_labelled_view(private):
    for user, visible in ((private.users[0], 1), (private.operator, 2)):
        private.advisor("snapshot", "-o", f"{user}.json", user=user)
        snapshot = load(private.work_dir / f"{user}.json").snapshot
        assert (len(snapshot.jobs), snapshot.can_write) == (visible, visible == 2)
        assert ("PrivateData=jobs" in snapshot.partial_view) == (visible == 1)


def test_the_callers_variables_change_nothing(private, monkeypatch):
    before = connect(Settings()).snapshot().jobs
    for setting in ("SQUEUE_FORMAT=%u", "SLURM_TIME_FORMAT=relative", "SQUEUE_USERS=nobody"):
        monkeypatch.setenv(*setting.split("="))
    assert connect(Settings()).snapshot().jobs == before != ()


def test_rest_leaves_a_private_queue_to_the_commands(private):
    """The token's user is shown one job of the two, and slurmrestd does not say so."""
    backend = connect(settings_of("rest-jwt", private, user=private.users[0]))
    assert len(backend.snapshot().jobs) == 2


def test_slurmctld_gives_no_answer(private):
    with frozen(private, "slurmctld"), pytest.raises(SlurmError, match="slow or down"):
        connect(Settings(slurm_timeout_s=1)).snapshot()


def test_slurmdbd_gives_no_answer(private):
    backend = connect(Settings(slurm_timeout_s=3))
    with frozen(private, "slurmdbd"):
        snapshot = backend.snapshot()
        assert len(backend.history(0)) == 0
    assert len(snapshot.jobs) == 2
    assert "is slurmdbd down?" in snapshot.warnings[0]


def test_a_user_gets_no_advice_from_hidden_limits(start_cluster):
    site = start_cluster("PrivateData=usage,users\n")
    site.fill()
    backlog(site)
    hidden, whole = (advisor(site, "dry-run", user=who) for who in (site.users[0], site.operator))
    assert "PrivateData" in hidden["verdict"]
    assert (hidden["jobs"], len(whole["jobs"])) == ([], 3)
