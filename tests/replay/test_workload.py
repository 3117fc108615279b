"""No job of a history is dropped needlessly, or without a reason."""

from dataclasses import replace

import pytest

from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.formats.history.machines import pool
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.cluster import (
    Association,
    Cluster,
    Limits,
    Node,
    Outage,
    Partition,
    Qos,
    Reservation,
    Scheduler,
)
from slurm_advisor.model.history import UNKNOWN
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.unmodelled import unmodelled_settings
from slurm_advisor.scheduler.tables import UNLIMITED_S
from slurm_advisor.scheduler.workload import JITTER_S
from tests.support.replays import job, workload_for

CLUSTER = Cluster(
    "test",
    (Node("a", 4, 4000, features=("old",)), Node("b", 8, 8000, gpus=1, features=("new",))),
    (
        Partition("quick", ("a",), tier=9),
        Partition("main", ("a", "b"), default=True, max_time_s=500),
    ),
)


@pytest.mark.parametrize(
    ("run", "why"),
    [
        (job(0, 10, finished=False), "still pending or running"),
        (job(0, UNKNOWN), "never started"),
        (job(0, 0), "ran for no time"),
        (job(0, 10, 13, nodes=0), "more CPUs than the cluster has"),
        (job(0, 10, 9), "more CPUs than a node or a partition has"),
        (job(0, 10, memory_mib=8001), "more memory than the nodes have"),
        (job(0, 10, gpus=2), "more GPUs than the nodes have"),
    ],
)
def test_a_skipped_job_has_its_reason(run, why):
    workload = workload_for(CLUSTER, [run, job(5, 10)])
    assert (workload.skipped, workload.rows.tolist()) == ({why: 1}, [1])


@pytest.mark.parametrize(
    ("run", "assumed"),
    [
        (job(0, 10, constraint="retired"), "constraint"),
        (job(0, 10, 8, constraint="old"), "constraint"),
        (job(0, 10, partition="gone"), "the cluster lacks"),
        (job(0, 10, 8, partition="quick"), "do not fit their partition"),
        (job(0, 10, 2, nodes=2, gpus=1), "more GPUs on some of their nodes"),
        (job(0, 10, limit_s=5), "cut"),
        (job(0, 10, limit_s=UNKNOWN), "no time limit"),
        (job(0, 10, state="REQUEUED"), "requeue"),
    ],
)
def test_a_job_kept_on_an_assumption_is_counted(run, assumed):
    workload = workload_for(CLUSTER, [run, job(5, 10, constraint="new", partition="main")])
    [(text, count)] = workload.adjusted.items()
    assert (assumed in text, count, len(workload.jobs)) == (True, 1, 2)


def test_a_job_of_unknown_partition_does_not_get_the_best_tier():
    workload = workload_for(CLUSTER, [job(0, 10, partition="gone"), job(1, 10, partition="quick")])
    assert workload.jobs["tier"].tolist() == [1, 9]


def test_a_run_is_cut_at_its_own_limit_but_never_at_a_guessed_one():
    runs = [job(0, 900, limit_s=600), job(1, 400, limit_s=UNKNOWN), job(2, 900, limit_s=UNKNOWN)]
    workload = workload_for(CLUSTER, runs)
    assert workload.true_runs_s.tolist() == [600, 400, 900]
    assert workload.jobs["limit_s"].tolist() == [600, 500, UNLIMITED_S]


def test_a_job_over_a_limit_is_skipped_since_it_would_wait_for_ever():
    qos = (Qos("small", per_user=Limits(cpus=2)),)
    cluster = replace(CLUSTER, qos=qos, scheduler=Scheduler(enforces_limits=True))
    workload = workload_for(cluster, [job(0, 10, 3, qos="small"), job(1, 10, 2, qos="small")])
    assert workload.skipped == {"larger than a QOS or association limit": 1}
    assert workload.rows.tolist() == [1]


def test_jitter_moves_submissions_a_little_and_keeps_each_job_whole():
    workload = workload_for(CLUSTER, [job(10 * at, 100 + at, 1 + at % 4) for at in range(200)])
    moved = workload.jittered(7)
    shifts_s = moved.jobs["eligible_s"] - 10 * moved.rows
    assert JITTER_S / 2 < abs(shifts_s).max() <= JITTER_S
    assert (moved.true_runs_s == 100 + moved.rows).all()
    assert (moved.jobs["cpus"] == 1 + moved.rows % 4).all()
    assert sorted(moved.jobs["eligible_s"]) == moved.jobs["eligible_s"].tolist()
    assert moved.rows.tolist() == workload.jittered(7).rows.tolist()
    assert moved.rows.tolist() != workload.jittered(8).rows.tolist()


@pytest.mark.parametrize(
    ("limits_s", "window_s"),
    [
        ([600], 86_400),
        ([600, 300_000], 300_000),
        ([UNKNOWN, 300_000], 300_000),
        ([UNKNOWN], 86_400),
    ],
)
def test_with_no_settings_the_window_covers_the_longest_limit(limits_s, window_s):
    workload = workload_for(pool("p", 4), [job(0, 10, limit_s=limit_s) for limit_s in limits_s])
    scheduler = site_scheduler(workload)
    assert (scheduler.bf_window_s, scheduler.weight_age > 0) == (window_s, True)


def conf_cluster(tmp_path, text):
    path = tmp_path / "slurm.conf"
    path.write_text(text + "\nNodeName=a CPUs=8 Weight=1\nNodeName=b CPUs=4 Weight=5\n")
    return read_cluster(path)


def test_a_site_keeps_its_own_window_and_node_weights(tmp_path):
    runs = [job(0, 10, limit_s=300_000)]
    own = workload_for(conf_cluster(tmp_path, "SelectType=select/cons_tres"), runs)
    assert site_scheduler(own).bf_window_s == 86_400
    bare = workload_for(conf_cluster(tmp_path, ""), runs)
    assert [node.weight for node in bare.cluster.nodes] == [1, 5]


def test_settings_that_the_model_leaves_out_are_listed_and_no_others(tmp_path):
    cluster = conf_cluster(
        tmp_path,
        "SchedulerParameters=bf_window=60,bf_max_job_part=5,bf_busy_nodes,from_a_later_release\n"
        "PriorityWeightAge=10\nPriorityWeightAssoc=0\nPriorityWeightTRES=CPU=1,Mem=2\n"
        "PriorityNovelty=3\nTopologyPlugin=topology/none\nLicenses=matlab:2\n"
        "PreemptType=preempt/qos\nPreemptMode=SUSPEND,GANG\nGresTypes=gpu,shard,fpga\n"
        "DownNodes=b\nPartitionName=p Nodes=a,b OverSubscribe=FORCE",
    )
    cluster = replace(cluster, reservations=(Reservation("course", 0, 9),))
    assert {omission.setting for omission in unmodelled_settings(cluster)} == {
        "SchedulerParameters=bf_busy_nodes",
        "SchedulerParameters=from_a_later_release",
        "PriorityNovelty=3",
        "GresTypes=fpga",
        "PreemptMode=GANG",
        "Licenses (matlab)",
        "OverSubscribe on (p)",
        "Nodes out of service (b)",
        "Reservations (course)",
    }
    assert unmodelled_settings(pool("p", 4)) == []
    recorded = replace(cluster, outages=(Outage(("b",), 0, 9), Outage(("a",), 0, 9, "course")))
    assert set(unmodelled_settings(cluster)) - set(unmodelled_settings(recorded)) == {
        ("Nodes out of service (b)", "they are up throughout"),
        ("Reservations (course)", "their nodes are free"),
    }


def test_what_accounting_cannot_give_is_listed(tmp_path):
    cluster = conf_cluster(tmp_path, "AccountingStorageType=accounting_storage/slurmdbd")
    assert "QOS, limits and shares" in dict(unmodelled_settings(cluster))
    nested = replace(cluster, associations=(Association("lab", parent="faculty"),))
    assert unmodelled_settings(nested) == []


@pytest.mark.parametrize(
    "name",
    ["xdmod-phillips.sacct.gz", "fox-2025-05-03-usage.sacct.gz", "sonar-2024-finished.sacct"],
)
def test_every_job_that_ran_in_a_real_dump_is_kept(shared_data, name):
    history = read_trace(shared_data / "sacct" / name).history
    other_site = read_cluster(shared_data / "conf/ubhpc-production/slurm.conf")
    for cluster in (infer_cluster(history)[0], other_site):
        workload = workload_for(cluster, history)
        assert len(workload.jobs) == (history["finished"] & (history["run_s"] > 0)).sum()
        assert len(workload.jobs) + sum(workload.skipped.values()) == len(history)
