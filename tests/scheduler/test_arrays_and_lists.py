"""Arrays, and jobs that name several partitions. test_model.py gives the times of the passes."""

from dataclasses import replace

import pytest

from slurm_advisor.model.cluster import Limits, Partition, Qos
from tests.support.replays import array, job, site, starts, under_slurm, workload_for

APART = Partition("a", ("n0",)), Partition("b", ("n1",))
A, B, BOTH = {"partition": "a"}, {"partition": "b"}, {"asked_partitions": "a,b"}


def test_the_main_scheduler_starts_task_after_task_up_to_its_depth():
    cluster = site(8, default_queue_depth=3, backfill=False)
    assert starts(cluster, *array(7, 5, job(0, 100))) == [0, 0, 0, 20, 20]


@pytest.mark.parametrize(("is_array", "start_s"), [(True, 0), (False, 20)])
def test_a_blocked_array_takes_one_place_of_the_queue_depth(is_array, start_s):
    task = job(0, 100, **A)
    rest = array(7, 9, task) if is_array else [task] * 9
    cluster = site(1, 1, partitions=APART, default_queue_depth=3, backfill=False)
    assert starts(cluster, *rest, job(0, 100, **B))[-1] == start_s


def test_backfill_starts_as_many_tasks_as_fit():
    jobs = job(0, 600, 1), job(1, 100, 4), *array(7, 5, job(2, 50))
    assert starts(site(4), *jobs) == [0, 600, 10, 10, 10, 70, 70]


@pytest.mark.parametrize(("reservations", "is_reached"), [(3, True), (4, False)])
def test_backfill_reserves_for_some_tasks_and_moves_on(reservations, is_reached):
    cluster = site(4, bf_max_job_test=4, bf_max_job_array_resv=reservations)
    jobs = job(0, 600, 3), *array(7, 30, job(1, 100, 4)), job(2, 50)
    assert (starts(cluster, *jobs)[-1] == 10) == is_reached


def test_a_task_with_a_shorter_limit_than_its_siblings_gets_only_what_it_asked_for():
    long, short = array(7, 2, job(2, 900))
    jobs = job(0, 600, 2), job(1, 100, 4), long, short._replace(limit_s=50, run_s=50), job(3, 50)
    assert starts(site(4), *jobs) == [0, 600, 700, 10, 10]


@pytest.mark.parametrize("settings", [{"backfill": False}, {"sched_interval_s": -1}])
def test_a_throttle_holds_its_own_tasks_and_no_other_job(settings):
    found = starts(site(8, **settings), *array(7, 5, job(10, 90, throttle=2)), job(10, 90))
    assert found == [10, 10, 100, 100, 190, 10]


def test_a_full_throttle_costs_backfill_no_test():
    jobs = *array(7, 9, job(0, 600, throttle=1)), job(1, 100, 4), job(2, 50)
    assert starts(site(4, bf_max_job_test=2), *jobs)[-1] == 10


def test_jitter_moves_an_array_as_one():
    workload = workload_for(site(4), [*array(7, 6, job(100, 10)), *array(8, 6, job(100, 10))])
    jobs = workload.jittered(1).jobs
    assert len(set(jobs[["array", "eligible_s"]].tolist())) == 2
    assert len(set(jobs["eligible_s"].tolist())) == 2


def test_a_job_starts_once_in_the_first_of_its_partitions_with_room():
    jobs = job(0, 100, **A), job(1, 500, **BOTH), job(2, 10, **A)
    assert starts(site(1, 1, partitions=APART), *jobs) == [0, 1, 100]


@pytest.mark.parametrize("better", [{"tier": 2}, {"job_factor": 10}])
def test_a_job_has_a_lower_place_in_its_lower_partition(better):
    partitions = replace(APART[0], **better), APART[1]
    cluster = site(1, 1, partitions=partitions, weight_partition=1000, weight_qos=100)
    cluster = replace(cluster, qos=(Qos("vip", 1),))
    busy = job(0, 1000, **A), job(0, 100, **B)
    assert starts(cluster, *busy, job(1, 50, **BOTH), job(2, 50, qos="vip", **B))[2:] == [150, 100]


@pytest.mark.parametrize(("depth", "start_s"), [(3, 10), (2, 600)])
def test_each_place_costs_backfill_a_test(depth, start_s):
    busy = job(0, 600, 3, **A), job(0, 600, 3, **B)
    cluster = site(4, 4, partitions=APART, bf_max_job_test=depth)
    found = starts(cluster, *busy, job(1, 100, 4, **BOTH), job(2, 50, **B))
    assert found[-1] == start_s


def test_backfill_reserves_in_each_partition():
    busy = job(0, 600, 3, **A), job(0, 900, 3, **B)
    found = starts(site(4, 4, partitions=APART), *busy, job(1, 100, 4, **BOTH), job(2, 2000, **B))
    assert found[2:] == [600, 600]


def test_a_job_is_billed_by_the_partition_that_it_starts_in():
    partitions = APART[0], replace(APART[1], billing_weights=(("cpu", 3.0),))
    jobs = job(0, 100, **A), job(0, 100, user="bob", **BOTH)
    state = under_slurm(workload_for(site(1, 1, partitions=partitions, decay_half_life_s=0), jobs))
    assert state.users["usage"] == pytest.approx([100, 300])


def test_a_job_counts_against_the_qos_of_its_first_partition():
    partitions = replace(APART[0], qos="one"), APART[1]
    qos = [Qos("one", group=Limits(jobs=1))]
    cluster = site(4, 4, partitions=partitions, qos=qos, enforces_limits=True)
    assert starts(cluster, *[job(0, 100, **BOTH)] * 2) == [0, 100]
