"""Backfill's bounds and thresholds. test_model.py gives the times of the passes."""

from dataclasses import replace

import pytest

from slurm_advisor.model.cluster import Association, Partition, Qos
from tests.support.replays import job, site, starts, under_slurm, workload_for

SHARED = Partition("a", ("n0",)), Partition("b", ("n0",))
# The second needs the whole node at 600 s. The third would delay it.
OVERTAKING = job(0, 600, 3), job(1, 100, 4, qos="low"), job(2, 900, user="bob")


@pytest.mark.parametrize(
    ("setting", "reached"),
    [
        ("bf_max_job_part", {("ann", "b"), ("bob", "b")}),
        ("bf_max_job_user_part", {("ann", "b"), ("bob", "a"), ("bob", "b")}),
        ("bf_max_job_assoc", {("bob", "a"), ("bob", "b")}),
    ],
)
def test_a_bound_skips_only_the_jobs_of_its_user_or_partition(setting, reached):
    cluster = site(4, partitions=SHARED, **{setting: 2})
    ahead = job(0, 600, 3, partition="a"), *[job(1, 100, 4, partition="a")] * 2
    assert reached == {
        (user, name)
        for user in ("ann", "bob")
        for name in "ab"
        if starts(cluster, *ahead, job(2, 50, user=user, partition=name))[-1] == 10
    }


def test_a_pass_starts_only_so_many():
    jobs = job(0, 600), job(1, 100, 4), *[job(2, 200)] * 3
    assert starts(site(4, bf_max_job_start=2), *jobs)[2:] == [10, 10, 40]


@pytest.mark.parametrize(("count", "overtakes"), [(1, True), (2, False)])
def test_a_partition_gets_only_so_many_reservations(count, overtakes):
    busy = job(0, 600, 4), job(0, 900, 3)
    waiting = job(1, 1000, 4), job(2, 1000, 4), job(3, 2000)
    found = starts(site(4, 4, bf_job_part_count_reserve=count), *busy, *waiting)
    assert (found[-1] == 10) == overtakes


def test_backfill_that_tests_no_job_leaves_all_to_the_main_scheduler():
    jobs = job(0, 600, 3), job(1, 100, 4), job(2, 50)
    assert starts(site(4, bf_max_job_test=0), *jobs) == [0, 600, 700]


@pytest.mark.parametrize(("at_s", "expected"), [(2, [0, 902, 2]), (302, [0, 600, 700])])
def test_a_young_job_reserves_nothing_and_holds_up_nobody(at_s, expected):
    assert starts(site(4, bf_min_age_reserve_s=300), *OVERTAKING[:2], job(at_s, 900)) == expected


@pytest.mark.parametrize(("least", "expected"), [(1000, [0, 600, 700]), (1001, [0, 902, 2])])
@pytest.mark.parametrize("where", ["scheduler", "qos", "association"])
def test_nor_does_one_below_a_priority_threshold(where, least, expected):
    cluster = site(
        4,
        qos=[Qos("low", 1, min_priority=least * (where == "qos"))],
        associations=[Association("", "ann", min_priority=least * (where == "association"))],
        bf_min_prio_reserve=least * (where == "scheduler"),
        weight_qos=1000,
        enforces_limits=True,
    )
    assert starts(cluster, *OVERTAKING) == expected


def test_no_reserve_lets_backfill_pass_a_job():
    assert starts(site(4, qos=[Qos("low", flags=("NoReserve",))]), *OVERTAKING) == [0, 910, 10]


@pytest.mark.parametrize(
    ("version", "least_s", "span_s"),
    [
        *((version, 300, (10, 310)) for version in ("", "24.11.7", "25.05.2")),
        *((version, 300, (10, 600)) for version in ("25.05", "25.05.3", "25.05.10", "26.05.0")),
        ("26.05.0", 591, (700, 1600)),
    ],
)
def test_time_min_cuts_a_job_to_its_minimum_or_to_the_gap(version, least_s, span_s):
    jobs = *OVERTAKING[:2], job(2, 900, time_min_s=least_s)
    state = under_slurm(workload_for(replace(site(4), slurm_version=version), jobs))
    assert (state.jobs["start_s"][2], state.facts["end_s"][2]) == span_s
    assert state.jobs["start_s"][1] == 600


@pytest.mark.parametrize(("version", "start_s"), [("23.11.4", 700), ("24.11.0", 10)])
def test_from_24_11_a_reservation_ends_on_the_next_step(version, start_s):
    """One job reserves n0 from 600 s to 700 s, so the next gets both nodes at 660 s or 720 s."""
    busy = job(0, 600, 4), job(0, 2000, 1)
    waiting = job(1, 100, 4), job(2, 100, 2, nodes=2), job(3, 690)
    found = starts(replace(site(4, 4), slurm_version=version), *busy, *waiting)
    assert found[-1] == start_s
