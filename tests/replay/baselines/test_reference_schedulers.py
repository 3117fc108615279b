"""Conservative backfill, CONS-Tabu and ROA-CONS."""

import numpy as np
import pytest

from slurm_advisor.replay.baselines.conservative import MOST_PLANNED
from slurm_advisor.replay.baselines.reference_schedulers import MAX_SLIP_S, run_reference
from tests.support.replays import job, random_case, site, starts, workload_for

SEARCHES = ["tabu", "roa-cons"]


def owner(name, seed=0):
    return lambda workload: run_reference(name, workload, seed, lambda _: None)


def test_conservative_backfills_only_where_it_delays_no_reservation():
    # EASY would start the fourth job at once, and so delay the third.
    jobs = job(0, 100, 3), job(1, 100, 3), job(2, 100, 4), job(3, 250), job(4, 150)
    assert starts(site(4), *jobs, policy=owner("conservative")) == [0, 100, 200, 300, 4]


def test_conservative_closes_up_after_an_early_end():
    jobs = job(0, 30, limit_s=100), job(1, 100), job(2, 100)
    assert starts(site(1), *jobs, policy=owner("conservative")) == [0, 30, 130]


def test_no_job_starts_later_than_conservative_promised():
    for seed in range(20):
        jobs = owner("conservative")(workload_for(*random_case(seed))).jobs
        assert (jobs["start_s"] <= jobs["due_s"]).all()
        assert (jobs["start_s"] < jobs["due_s"]).any()


def test_jobs_beyond_the_plan_wait_their_turn():
    count = MOST_PLANNED + 50
    found = starts(site(1), *[job(0, 10)] * count, policy=owner("conservative"))
    assert found == list(range(0, 10 * count, 10))


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_puts_the_short_job_first(name):
    jobs = job(0, 100), job(1, 1000), job(2, 10)
    assert starts(site(1), *jobs, policy=owner(name)) == [0, 110, 100]


@pytest.mark.parametrize("name", SEARCHES)
def test_selection_refuses_a_small_gain_at_a_large_cost_in_fairness(name):
    # Ann and Bob each wait about as long per CPU-second in the fixed order; swapped, they do not.
    jobs = (
        job(0, 100_000, user="cy"),
        job(92_000, 8000, user="ann"),
        job(100_000 - 1, 7900, user="bob"),
    )
    assert starts(site(1), *jobs, policy=owner(name)) == [0, 100_000, 108_000]


@pytest.mark.parametrize("name", SEARCHES)
def test_a_stream_of_short_jobs_delays_a_long_one_only_up_to_the_bound(name):
    stream = [job(3600 * hour + 2, 3600) for hour in range(60)]
    found = starts(site(1), job(0, 3600), job(1, 50_000), *stream, policy=owner(name))
    assert found[1] == 3600 + MAX_SLIP_S


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_follows_its_seed_and_never_sees_true_run_times(name):
    workload = workload_for(*random_case(3))
    first = owner(name)(workload)
    starts_s = first.jobs["start_s"]
    assert (owner(name)(workload).jobs["start_s"] == starts_s).all()
    assert (owner(name, seed=1)(workload).jobs["start_s"] != starts_s).any()

    cut_s = np.median(starts_s)
    later = first.facts["end_s"] > cut_s
    workload.true_runs_s[later] = workload.jobs["limit_s"][later]
    early = starts_s <= cut_s
    assert (owner(name)(workload).jobs["start_s"][early] == starts_s[early]).all()
