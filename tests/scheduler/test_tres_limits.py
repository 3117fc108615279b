"""Typed GPUs, shards, licences and limits on any TRES, in replays and in live advice."""

from dataclasses import replace

import pytest

from slurm_advisor.model.cluster import (
    Association,
    License,
    Limits,
    Node,
    Partition,
    Qos,
    Scheduler,
)
from slurm_advisor.model.coverage.table import AT_LIMIT
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from tests.support.asking import ask, lifts, waits
from tests.support.queues import HOUR, busy_node, waiting
from tests.support.replays import job, site, starts, workload_for

MIXED = Node("n0", 16, gpus=4, gpu_types=("a100", "t4"), gres=(("gpu:a100", 2), ("gpu:t4", 2)))
A100, T4 = {"gpus": 1, "gpu_type": "a100"}, {"gpus": 1, "gpu_type": "t4"}


def limited(limits, **settings):
    cluster = site(16, qos=[Qos("", per_user=limits)], enforces_limits=True, **settings)
    return replace(cluster, nodes=(MIXED,), licenses=(License("solver", 3),))


def test_each_type_of_gpu_is_counted_apart():
    jobs = *[job(0, 100, **A100)] * 2, job(0, 100, **T4), job(0, 100, **A100)
    assert starts(limited(Limits()), *jobs) == [0, 0, 0, 100]


def test_a_limit_on_one_type_spares_the_other():
    cluster = limited(Limits(tres=(("gres/gpu:a100", 1),)))
    assert starts(cluster, *[job(0, 100, **A100)] * 2, *[job(0, 100, **T4)] * 2) == [0, 100, 0, 0]


def test_shards_share_a_gpu_and_a_whole_gpu_takes_its_own():
    cluster = replace(site(16), nodes=(Node("n0", 16, gpus=2, gres=(("shard", 8),)),))
    assert starts(cluster, *[job(0, 100, shards=3)] * 3) == [0, 0, 100]
    assert starts(cluster, job(0, 100, gpus=1), *[job(0, 100, shards=3)] * 2) == [0, 0, 100]


def test_a_limit_on_billing_goes_by_the_weights():
    partitions = [Partition("all", ("n0",), billing_weights=(("cpu", 1.0), ("gres/gpu", 10.0)))]
    cluster = limited(Limits(tres=(("billing", 20),)), partitions=partitions)
    assert starts(cluster, *[job(0, 100, gpus=1)] * 2, job(0, 100, 9)) == [0, 100, 0]


def test_a_job_that_lacks_a_licence_holds_up_nobody():
    jobs = *[job(0, 100, licenses="solver:2")] * 2, job(0, 100, licenses="solver")
    assert starts(limited(Limits()), *jobs) == [0, 100, 0]
    assert starts(limited(Limits(tres=(("license/solver", 2),))), *jobs) == [0, 100, 200]


def test_run_minutes_come_free_as_a_job_runs():
    """Each takes 20 of 30 CPU-minutes. The first has 10 left at 300 s, and a pass is at 310 s."""
    jobs = [job(0, 600, 2)] * 2
    assert starts(limited(Limits(run_minutes=(("cpu", 30),))), *jobs) == [0, 310]


def test_easy_looks_at_run_minutes_only_when_a_job_arrives_or_ends():
    workload = workload_for(limited(Limits(run_minutes=(("cpu", 30),))), [job(0, 600, 2)] * 2)
    assert run_policy("easy", workload, Settings(), lambda _: None).starts_s.tolist() == [0, 600]


def test_a_job_that_alone_exceeds_a_limit_is_left_out():
    workload = workload_for(limited(Limits(run_minutes=(("cpu", 30),))), [job(0, 1000, 2)])
    assert workload.skipped == {"larger than a QOS or association limit": 1}


def zed_capped(limits, reason):
    """Zed runs four CPUs on n1 for ten minutes, and asks for the idle n2."""
    nodes = Node("n1", 4), Node("n2", 4)
    return busy_node(
        waiting(1, "zed", limit_s=600, reason=reason),
        nodes=nodes,
        partitions=(Partition("main", ("n1", "n2"), billing_weights=(("cpu", 2.0),)),),
        scheduler=Scheduler(enforces_limits=True),
        associations=(Association("", "zed", group=limits),),
    )


@pytest.mark.parametrize("reason", ["Priority", "AssocGrpBilling"])
def test_advice_forecasts_a_job_at_a_billing_limit_for_when_it_clears(reason):
    advice = ask(zed_capped(Limits(tres=(("billing", 15),)), reason))
    assert waits(advice) == {"1": 600}
    assert [each.reason for each in advice.left_alone] == [AT_LIMIT]
    assert waits(ask(zed_capped(Limits(tres=(("billing", 16),)), "Priority"))) == {"1": 0}


def test_advice_forecasts_when_run_minutes_come_free():
    assert waits(ask(zed_capped(Limits(run_minutes=(("cpu", 60),)), "Priority"))) == {"1": 300}


def test_advice_forecasts_a_job_with_no_reserve_behind_the_others_and_never_lifts_it():
    jobs = waiting(1, limit_s=600, qos="filler"), waiting(2, "bob")
    advice = ask(busy_node(*jobs, qos=(Qos("filler", flags=("NoReserve",)),)))
    assert waits(advice) == {"1": 600 + HOUR, "2": 600}
    assert "1" not in lifts(advice)
