"""Heterogeneous jobs. Backfill ticks at 10, 40, 70... s."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.advise.queue_tables import lay_out
from slurm_advisor.model.cluster import Association, Limits, Node, Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.waiting_causes import modelled_causes, waiting_causes
from slurm_advisor.scheduler.forecast import forecast, make_forecaster
from tests.support.queues import NOW, busy_node, waiting
from tests.support.replays import check, job, random_case, site, starts, under_slurm, workload_for

TWO = Partition("a", ("n0",)), Partition("b", ("n1",))


def het(*parts, job_id=7):
    return [part._replace(job_id=f"{job_id}+{at}") for at, part in enumerate(parts)]


def across(at_s, run_s, cpus, order="ab", **fields):
    return het(*(job(at_s, run_s, cpus, partition=name) for name in order), **fields)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_the_parts_start_together_and_only_by_backfill(order):
    jobs = job(0, 500, 4, partition="b"), *across(1, 100, 4, order)
    assert starts(site(4, 4, partitions=TWO), *jobs) == [0, 520, 520]


def test_it_closes_its_partition_in_the_main_pass():
    assert starts(site(4, 4), *het(job(1, 100), job(1, 100)), job(2, 100)) == [10, 10, 10]


def test_the_parts_take_different_nodes():
    jobs = job(0, 500, 4), *het(job(1, 100), job(1, 100))
    assert starts(site(4, 4), *jobs) == [0, 520, 520]


@pytest.mark.parametrize(("order", "start_s"), [("ab", 620), ("ba", 10)])
def test_a_part_keeps_its_nodes_from_when_it_and_those_before_it_fit(order, start_s):
    jobs = job(0, 500, 4, partition="b"), *across(1, 100, 4, order), job(2, 50, 4, partition="a")
    assert starts(site(4, 4, partitions=TWO), *jobs)[-1] == start_s


def test_two_of_them_do_not_block_each_other_for_good():
    jobs = *across(1, 100, 4, "ab"), *across(1, 100, 4, "ba", job_id=9)
    assert starts(site(4, 4, partitions=TWO), *jobs) == [10, 10, 130, 130]


@pytest.mark.parametrize(
    "cluster",
    [site(1), site(1, 1, associations=[Association("", "ann", max_jobs=1)], enforces_limits=True)],
)
def test_parts_that_could_never_start_together_start_singly_and_are_counted(cluster):
    parts = het(job(0, 100), job(0, 100))
    assert starts(cluster, *parts) == [0, 100]
    assert list(workload_for(cluster, parts).adjusted.values()) == [2]


def test_jitter_and_advice_keep_the_parts_together():
    jobs = [job(0, 500, 4, partition="b"), *across(100, 100, 4), *across(900, 50, 1, job_id=9)]
    for seed in range(3):
        workload = workload_for(site(4, 4, partitions=TWO), jobs).jittered(seed)
        found = run_policy("advisor", workload, Settings(), lambda _: None).starts_s
        assert found[1] == found[2] < found[3] == found[4]


def test_the_parts_are_neither_preempted_nor_preempt():
    partitions = (
        Partition("a", ("n0", "n1"), preempt_mode="requeue"),
        Partition("b", ("n1",), tier=2),
    )
    cluster = site(4, 4, partitions=partitions, preempt_type="partition_prio")
    jobs = *across(0, 100, 4, "aa"), job(50, 10, 4, partition="b")
    assert under_slurm(workload_for(cluster, jobs)).jobs["start_s"].tolist() == [10, 10, 110]


@pytest.mark.parametrize("partitions", [TWO, None])
def test_a_part_waits_for_the_room_of_the_others(partitions):
    a, b = ("a", "b") if partitions else ("all", "all")
    history = History.of(
        [
            job(0, 3010, 4, partition=b, start_s=0, node_list="n1"),
            *het(
                job(10, 100, 4, partition=a, start_s=3010, node_list="n0"),
                job(10, 100, 4, partition=b, start_s=3010, node_list="n1"),
            ),
        ]
    )
    workload = workload_for(site(4, 4, partitions=partitions), history)
    schedule = run_policy("slurm", workload, Settings(), lambda _: None)
    for causes in (waiting_causes(history, workload), modelled_causes(history, workload, schedule)):
        assert causes.mean_wait_s["no_room"] == pytest.approx(2000)
        assert causes.mean_wait_s["unexplained"] == 0


def test_the_live_forecast_starts_the_parts_together():
    parts = [
        waiting(at + 1, job_id=f"1+{at}", partitions=(name,), heterogeneous=True)
        for at, name in enumerate(("idle", "main"))
    ]
    partitions = Partition("main", ("n1",)), Partition("idle", ("n2",))
    snapshot = busy_node(*parts, nodes=(Node("n1", 4), Node("n2", 4)), partitions=partitions)
    queue = lay_out(snapshot, History.of(), Ledger(), Settings()).queue
    queue.running["run_s"], queue.pending["run_s"] = 600, 100
    forecaster = make_forecaster(queue, queue.pending)
    found = forecast(forecaster, queue.pending, np.arange(2), queue.rules, NOW)
    assert found.tolist() == [NOW + 600] * 2


@pytest.mark.parametrize("seed", range(12))
def test_on_a_random_cluster_all_jobs_run_and_tied_parts_start_together(seed):
    cluster, runs = random_case(seed, 60)
    qos = tuple(replace(each, per_user=Limits(jobs_accrue=2)) for each in cluster.qos)
    for at in range(0, 18, 3):
        who = {name: getattr(runs[at], name) for name in ("user", "submit_s", "eligible_s", "qos")}
        runs[at : at + 2] = het(runs[at], runs[at + 1]._replace(**who), job_id=at + 1)
    workload = workload_for(replace(cluster, qos=qos), runs)
    state = under_slurm(workload)
    check(workload, runs, state)
    tied = state.jobs[state.jobs["het"] > 0]
    assert len(set(tied[["het", "start_s"]].tolist())) == len(tied) / 2
    assert not state.accrual.caps["count"].any()
