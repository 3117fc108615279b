"""Partitions, the longest single waits, and the word on who waited longest."""

from slurm_advisor.cli.reports.fairness.findings import findings
from slurm_advisor.model.cluster import Cluster, Node, Partition
from tests.support.audits import HOUR, audit_of, pending, run, said_of

NODES = Node("a", 4), Node("b", 8, gpus=2)
CLUSTER = Cluster("c", NODES, (Partition("cpu", ("a",)), Partition("gpu", ("b",))))
RUNS = [
    run("ann", 0, 0, HOUR, 4, "1", partition="cpu"),
    *(run("bob", 0, HOUR + n, HOUR - n, 1, str(10 + n), partition="cpu") for n in range(4)),
    run("cat", 0, 60, HOUR, 2, "2", partition="gpu", gpus=2),
]


def test_each_partition_has_its_use_and_its_waits():
    cpu, gpu = audit_of(RUNS, cluster=CLUSTER).partitions
    assert (cpu.partition, cpu.jobs, round(cpu.utilization, 2)) == ("cpu", 5, 1)
    assert (cpu.max_wait_s, cpu.gpu_utilization) == (HOUR + 3, None)
    assert (round(gpu.utilization, 3), round(gpu.gpu_utilization, 3)) == (0.125, 0.5)


def test_one_user_cannot_fill_the_longest_waits():
    longest = audit_of(RUNS, cluster=CLUSTER).longest_waits
    assert [each.job_id for each in longest] == ["13", "12", "2"]
    assert longest[0].cause == "no_room"
    assert {each.user for each in audit_of(RUNS, user="cat").longest_waits} == {"cat"}


def test_who_waited_longest_gets_the_reason_for_having_no_verdict():
    said = " ".join(each.text for each in findings(audit_of(RUNS, cluster=CLUSTER), {}))
    assert "User bob waited longest, 1h00m on average, and gets no verdict: that takes 10" in said


def test_one_whose_jobs_are_all_stuck_is_told_what_to_do():
    said = said_of("dan", [*RUNS, pending("dan", 5, cpus=4, partition="cpu")], cluster=CLUSTER)
    assert "Ask for less time" in said[-1]
    assert "slurm-advisor explain --user dan" in said[-1]
