"""Preemption by cancel and in backfill, and the runs that a record shows to have been lost."""

import pytest

from slurm_advisor.model.cluster import Partition, Qos
from tests.scheduler.test_model import by_partition, by_qos
from tests.support.replays import job, site, starts, under_slurm, workload_for


@pytest.mark.parametrize("make", [by_partition, by_qos])
class TestEitherPlugin:
    def test_a_cancelled_victim_ends_for_good(self, make):
        cluster, low, high = make(4, mode="cancel")
        jobs = job(0, 1000, 4, **low), job(50, 100, 4, **high), job(60, 10, **low)
        state = under_slurm(workload_for(cluster, jobs))
        assert state.jobs["start_s"].tolist() == [0, 50, 150]
        assert state.facts["end_s"].tolist() == [50, 150, 160]
        assert state.facts["preemptions"].tolist() == [1, 0, 0]

    def test_backfill_preempts_for_a_job_that_the_main_scheduler_does_not_reach(self, make):
        cluster, low, high = make(4, mode="cancel")
        running = job(0, 600, 2, **high), job(0, 1000, 2, **low)
        waiting = job(1, 100, 4, **high), job(2, 100, 2, **high)
        state = under_slurm(workload_for(cluster, [*running, *waiting]))
        assert state.jobs["start_s"].tolist() == [0, 0, 600, 10]

    def test_a_requeued_victim_waits_out_its_delay_without_backfill_too(self, make):
        cluster, low, high = make(4, backfill=False)
        assert starts(cluster, job(0, 1000, 4, **low), job(50, 10, 4, **high)) == [200, 50]


def test_a_job_that_got_its_lower_partition_can_be_preempted_there():
    partitions = (
        Partition("own", ("n0",), tier=2),
        Partition("spare", ("n1",), preempt_mode="cancel"),
        Partition("other", ("n1",), tier=2),
    )
    cluster = site(1, 1, partitions=partitions, preempt_type="partition_prio")
    lists = job(0, 1000, asked_partitions="own,spare")
    state = under_slurm(workload_for(cluster, [lists, lists, job(50, 10, partition="other")]))
    assert state.facts["end_s"].tolist() == [1000, 50, 60]


@pytest.mark.parametrize("state", ["PREEMPTED", "REQUEUED"])
def test_the_runs_of_a_preempted_job_are_one_job_that_dates_from_the_first(state):
    cluster, low, _ = by_partition(4)
    lost = job(0, 50, limit_s=1000, start_s=0, state=state, **low)._replace(job_id="7")
    again = job(50, 1000, start_s=190, **low)._replace(job_id="7", eligible_s=171)
    workload = workload_for(cluster, [lost, again])
    assert workload.jobs["eligible_s"].tolist() == [0]
    assert workload.true_runs_s.tolist() == [1000]
    assert workload.recorded_waits_s.tolist() == [190]
    assert len(workload_for(by_partition(4, mode="off")[0], [lost, again]).jobs) == 2


@pytest.mark.parametrize(
    ("asked", "job_requeue", "end_s"),
    [
        ({"requeue": "no"}, True, 50),
        ({}, False, 50),
        ({"requeue": "yes"}, False, 1190),
        ({"state": "PREEMPTED"}, True, 50),  # and the record has no further run of it
    ],
)
def test_a_victim_that_cannot_be_requeued_is_killed(asked, job_requeue, end_s):
    cluster, low, high = by_partition(4, job_requeue=job_requeue)
    jobs = job(0, 1000, 4, **low, **asked), job(50, 100, 4, user="bob", **high)
    assert under_slurm(workload_for(cluster, jobs)).facts["end_s"].tolist() == [end_s, 150]


def test_a_qos_queues_ahead_of_its_victims_even_if_it_is_a_victim_itself():
    qos = Qos("low"), Qos("mid", preempts=("low",)), Qos("top", preempts=("low", "mid"))
    cluster = site(1, qos=qos, preempt_type="qos", preempt_mode="cancel")
    jobs = job(0, 1000, qos="top"), job(1, 100, qos="low"), job(2, 100, qos="mid")
    state = under_slurm(workload_for(cluster, jobs))
    assert state.jobs["start_s"].tolist() == [0, 1100, 1000]
    assert not state.facts["preemptions"].any()
