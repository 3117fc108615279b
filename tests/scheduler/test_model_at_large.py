"""Every policy on random clusters, and EASY against published simulations."""

from dataclasses import replace

import pytest

from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.cluster import Outage
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.baselines.reference_schedulers import run_reference
from slurm_advisor.replay.names import IN_ORDER, REFERENCE_SCHEDULERS
from slurm_advisor.replay.policies import at_every_event, slurm_model
from slurm_advisor.scheduler.workload import workload_of
from tests.support.replays import array, check, random_case, under_slurm, workload_for


def replay(name, workload):
    if name in REFERENCE_SCHEDULERS:
        return run_reference(name, workload, 0, lambda _: None)
    if name in IN_ORDER:
        return at_every_event(name, workload, Settings()).run(lambda _: None)
    return slurm_model(name, workload, Settings()).run(lambda _: None)


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("fcfs", 20),
        ("easy", 20),
        ("slurm", 150),
        ("advisor", 6),
        *((name, 20) for name in REFERENCE_SCHEDULERS),
    ],
)
def test_no_policy_overfills_a_node_or_loses_a_job(name, cases):
    for seed in range(cases):
        cluster, runs = random_case(seed)
        workload = workload_for(cluster, runs)
        assert len(workload.jobs) == len(runs)
        state = replay(name, workload)
        check(workload, runs, state)
        resources = state.timeline.resources
        assert (resources["end_interval"] - resources["first_interval"] == 1).all(), (
            "a booking was left behind"
        )


@pytest.mark.parametrize("seed", [1, 2])
def test_the_random_cases_preempt_and_the_checker_sees_an_overfilled_node(seed):
    cluster, runs = random_case(seed)
    workload = workload_for(cluster, runs)
    state = under_slurm(workload)
    assert state.facts["preemptions"].sum() > 0
    state.facts["end_s"] -= state.jobs["start_s"] - state.jobs["eligible_s"]
    state.jobs["start_s"] = state.jobs["eligible_s"]
    with pytest.raises(AssertionError, match="overfilled"):
        check(workload, runs, state)


@pytest.mark.parametrize(
    ("name", "wait_s"), [("kth-sp2", 6837), ("ctc-sp2-easy-simulated", 14_273)]
)
def test_easy_matches_the_published_mean_wait(shared_data, name, wait_s):
    trace = read_trace(shared_data / "swf" / f"{name}.swf.gz")
    jobs = replay("easy", workload_of(trace.history, trace.cluster)).jobs
    assert (jobs["start_s"] - jobs["eligible_s"]).mean() == pytest.approx(wait_s, rel=0.03)


@pytest.mark.parametrize("name", ["easy", "slurm"])
def test_nor_do_arrays_lists_of_partitions_and_outages(name):
    outages = Outage(("n0",), 300, 900), Outage(("n1", "n2"), 1200, 1800, "repair")
    for seed in range(60):
        cluster, runs = random_case(seed, count=30)
        for at in range(0, 30, 3):
            runs[at] = runs[at]._replace(partition="", asked_partitions="low,high")
        for at in range(5):
            runs += array(at, 8, runs[at]._replace(throttle=at % 3))
        workload = workload_for(replace(cluster, outages=outages), runs)
        state = replay(name, workload)
        check(workload, runs, state)
