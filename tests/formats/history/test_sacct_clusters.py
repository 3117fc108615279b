"""A dump of several clusters is never read as one."""

import pytest

from tests.formats.reporting import answer, invoke, refusal, report

T = 1_690_000_000
CONF = "ClusterName={}\nNodeName=c1 CPUs=4\nPartitionName=p Nodes=c1 Default=YES\n"
HEADER = "JobID|Cluster|User|Submit|Start|End|NCPUS|NodeList|TotalCPU|MaxRSS|State\n"


def row(job, cluster, user, wait_s, run_s=1800, state="COMPLETED", used="|"):
    node = "None assigned" if state == "REVOKED" else "c1"
    times = f"{T}|{T + wait_s}|{T + wait_s + run_s}"
    return f"{job}|{cluster}|{user}|{times}|4|{node}|{used}|{state}\n"


BOTH = HEADER + row(7, "east", "eli", 0) + row(7, "west", "wyn", 300) + row(8, "west", "wyn", 2100)


def waits(found):
    return {user["user"]: user["waited_s"] for user in found["users"]}


@pytest.mark.parametrize(
    "command", ["report", "replay", "impact", "classify", "tune", "calibrate", "train"]
)
def test_every_command_says_which_cluster_it_reads(tmp_path, command):
    output = ["-o", tmp_path / "out"] * (command in ("calibrate", "train"))
    said = refusal(tmp_path, BOTH, command, *output, "--cluster-name=north", "--timezone=UTC")
    assert (
        "no job of cluster 'north'; choose with --cluster-name among 'west' (2), 'east' (1)" in said
    )
    # Runs of no length leave nothing to replay, which keeps this quick.
    idle = HEADER + "".join(
        row(n, name, "eli", 0, 0) for n, name in enumerate(("up", "down", "up"))
    )
    warned = " ".join(invoke(tmp_path, idle, command, *output).stderr.split())
    assert "such as 'down' in place of 'up'" in warned


def test_with_no_choice_the_busiest_is_read(tmp_path):
    found = report(tmp_path, BOTH)
    assert (found["cluster"], waits(found)) == ("west", {"wyn": 2400})
    assert "Only the busiest of the dump's 2 clusters" in found["notes"][0]
    assert "west" not in str(report(tmp_path, BOTH, "--anonymize"))


def test_a_slurm_conf_of_neither_cluster_is_refused(tmp_path):
    (conf := tmp_path / "slurm.conf").write_text(CONF.format("north"))
    assert "no job of cluster 'north'" in refusal(tmp_path, BOTH, "replay", "--cluster", conf)


def test_the_flag_chooses(tmp_path):
    found = report(tmp_path, BOTH, "--cluster-name=East")
    assert (found["cluster"], waits(found)) == ("east", {"eli": 0})
    assert "Skipped 2 of the rows: a job of another cluster." in found["notes"]


def test_a_slurm_conf_chooses(tmp_path):
    (conf := tmp_path / "slurm.conf").write_text(CONF.format("East"))
    found = answer(tmp_path, BOTH, "replay", "--cluster", conf, "--policy=fcfs")
    assert (found["jobs"], found["skipped"]) == (1, 2)
    assert found["policies"]["fcfs"]["mean_wait_s"] == 0


def test_a_job_of_a_federation_waits_once(tmp_path):
    revoked = (row(2**27 + 3, name, "eli", 900, 0, "REVOKED") for name in ("east", "north"))
    text = HEADER + "".join(revoked) + row(2**27 + 3, "west", "eli", 900)
    assert waits(report(tmp_path, text)) == {"eli": 900}


def test_steps_sorted_away_from_their_jobs_keep_to_their_cluster(tmp_path):
    text = BOTH + row("7.0", "east", "", 0, used="10:00|1G") + row("7.0", "west", "", 300)
    found = answer(tmp_path, text, "classify", "--cluster-name=east")
    assert [job["job_id"] for job in found["jobs"]] == ["7"]


def test_the_flag_needs_the_column(tmp_path):
    text = f"JobID|Start|End\n1|{T}|{T + 9}\n"
    assert "column Cluster" in refusal(tmp_path, text, "report", "--cluster-name=east")
