"""The estimate: future jobs, our own advice and loans, and the range."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.analysis.explain.explain import explain
from slurm_advisor.analysis.explain.future.spread import Spread, stretch_of
from slurm_advisor.model.cluster import Association, Limits, Node, Partition, Qos, Scheduler
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import NodeAllocation
from slurm_advisor.model.loans import QosTerms
from slurm_advisor.model.settings import LendingSettings, Settings
from tests.support.queues import HOUR, NOW, busy_node, waiting

NONE = History.of()
FAIR_SHARE = Scheduler(accounting=True, weight_age=1000, weight_fair_share=10_000)


def ran(user, at_s, wait_s=0, run_s=HOUR, **fields):
    fields = {"cpus": 4, "partition": "main", "node_list": "n1", **fields}
    return Run(str(at_s), user, at_s, at_s, at_s + wait_s, run_s, True, run_s, **fields)


def waits_s(snapshot, history=NONE, job="1", settings=None):
    return [each - NOW for each in explain(snapshot, history, job, settings=settings).estimate]


def wait_beside_a_stream(scheduler, usage):
    """Each minute of the last three hours, bob has sent ten minutes of work."""
    stream = History.of(ran("bob", NOW - 3 * HOUR + 60 * at, run_s=600) for at in range(170))
    users = tuple(Association("", user, usage=each) for user, each in usage.items())
    share = 1.0 if usage["ann"] < usage["bob"] else 1 / 3
    job = waiting(1, priority=int(share * scheduler.weight_fair_share) + 1)
    return waits_s(busy_node(job, scheduler=scheduler, associations=users), stream)[0]


def test_jobs_still_to_come_pass_a_job_only_if_their_priority_is_higher():
    heavy, light = {"ann": 1e9, "bob": 1e3}, {"ann": 1.0, "bob": 1e9}
    assert wait_beside_a_stream(FAIR_SHARE, heavy) > 20 * HOUR
    assert wait_beside_a_stream(FAIR_SHARE, light) <= 600
    assert wait_beside_a_stream(replace(FAIR_SHARE, weight_fair_share=0), heavy) <= 600


def test_a_user_falls_behind_as_their_jobs_run():
    users = Association("", "ann", usage=9000.0), Association("", "bob", usage=8000.0)
    jobs = [waiting(number, "bob", priority=6700) for number in range(2, 12)]
    snapshot = busy_node(waiting(1, priority=3400), *jobs, scheduler=FAIR_SHARE, associations=users)
    by_age = replace(snapshot.cluster, scheduler=Scheduler())
    assert (
        waits_s(snapshot)[0] < 2 * HOUR < 3 * HOUR < waits_s(replace(snapshot, cluster=by_age))[0]
    )


def test_a_job_that_may_preempt_waits_only_for_those_that_it_may_not():
    spare = Partition("spare", ("n1",), tier=0, preempt_mode="cancel")
    fields = {"partitions": (Partition("main", ("n1",)), spare)}
    first = replace(busy_node().jobs[0], allocation=(NodeAllocation("n1", 2),))
    victim = replace(first, job_id="7", raw_id=7, partitions=("spare",), time_limit_s=100 * HOUR)
    for kind, waits_for_it in (("partition_prio", False), ("", True)):
        snapshot = busy_node(scheduler=Scheduler(preempt_type=kind), **fields)
        snapshot = replace(snapshot, jobs=(first, victim, waiting(1)))
        assert (waits_s(snapshot)[0] > HOUR) == waits_for_it


def test_our_advice_is_played_where_it_is_on():
    long = [waiting(number, "bob", limit_s=10 * HOUR) for number in (1, 2, 3)]
    snapshot = busy_node(*long, waiting(4, limit_s=600))
    assert waits_s(snapshot, job="4")[0] > 5 * HOUR
    assert waits_s(snapshot, job="4", settings=Settings(mode="apply"))[0] <= 600
    lifted = replace(long[0], priority=long[0].priority + 61, site_factor=61)
    assert waits_s(busy_node(lifted, *snapshot.jobs[2:]), job="4")[0] <= 600


def test_loans_are_played_where_they_are_on():
    nodes = tuple(Node(f"n{at}", 4) for at in range(1, 9))
    snapshot = busy_node(
        nodes=nodes,
        partitions=(Partition("main", tuple(each.name for each in nodes)),),
        scheduler=Scheduler(enforces_limits=True),
        qos=(Qos("normal", per_user=Limits(jobs=1)), Qos("normal_loan")),
    )
    own = replace(snapshot.jobs[0], user="ann", qos="normal", time_limit_s=50 * HOUR)
    terms = QosTerms("normal", True), QosTerms("normal_loan", False)
    snapshot = replace(snapshot, jobs=(own, waiting(1, qos="normal")), qos_terms=terms)
    lending = LendingSettings(qos=("normal",), caps=("MaxJobsPerUser",))
    assert waits_s(snapshot, settings=Settings(mode="apply"))[0] > 5 * HOUR
    assert waits_s(snapshot, settings=Settings(mode="apply", lending=lending))[0] < 300
    assert waits_s(snapshot, History.of([ran("bob", NOW - 9 * HOUR, qos="normal_loan")]))[0] < 300


def range_after(extra_wait_s):
    """Twice a day a job has waited behind zed's, and for so much longer than the model expects."""
    times_s = range(NOW - 14 * 24 * HOUR, NOW - 11 * HOUR, 12 * HOUR)
    runs = [ran("zed", at_s, run_s=600) for at_s in times_s]
    runs += [ran("ann", at_s + 1, 599 + extra_wait_s) for at_s in times_s]
    return waits_s(busy_node(waiting(1)), History.of(runs))


def test_the_range_is_as_wide_as_the_sites_past_jobs_needed():
    wait_s, least_s, most_s = range_after(0)
    assert least_s <= wait_s == 600 <= most_s < 800
    wait_s, least_s, most_s = range_after(HOUR)
    assert least_s < 300 < wait_s == 600
    assert 1500 < most_s < 2 * HOUR  # some twenty past jobs do not earn full trust


@pytest.mark.parametrize("draws", [3, 5, 9, 19])
def test_the_range_of_true_draws_holds_four_in_five(draws):
    waits = np.random.default_rng(0).lognormal(11, 1, (1500, 1 + draws))
    needed = [Spread.of(each[1:]).stretch_for(each[0]) for each in waits]
    assert np.mean(np.array(needed) <= 1) == pytest.approx(0.8, abs=0.04)
    assert stretch_of([3 * each for each in needed]) == pytest.approx(3, rel=0.15)
