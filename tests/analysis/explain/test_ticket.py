"""Priority, preemption, partitions and reservations, in cases small enough for paper."""

from dataclasses import replace

import pytest

from slurm_advisor.analysis.explain.explain import explain
from slurm_advisor.model.admission import Admission, JobLimits
from slurm_advisor.model.cluster import Association, Node, Partition, Qos, Reservation, Scheduler
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import Request
from slurm_advisor.model.priority import PriorityParts
from tests.support.queues import HOUR, NOW, busy_node, random_snapshot, waiting

NONE, WEEK = History.of(), 7 * 86_400
FAIR = Scheduler(accounting=True, weight_fair_share=10_000, calc_period_s=0)
MAIN = Partition("main", ("n1",))


def test_the_part_that_decides_against_each_job_ahead():
    own = PriorityParts(9, 1300, for_age=300, for_fair_share=1000)
    parts = (
        PriorityParts(1, 5000, for_fair_share=5000),
        PriorityParts(2, 4100, for_age=100, for_fair_share=4000),
        PriorityParts(3, 3500, for_fair_share=1500, for_qos=2000),
        PriorityParts(4, 1361, for_fair_share=1000),
        replace(own, raw_id=5),
        PriorityParts(6, 10, for_age=10),
        own,
    )
    fields = {4: {"site_factor": 361}, 6: {"partitions": ("urgent",)}}
    jobs = [waiting(p.raw_id, priority=p.priority, **fields.get(p.raw_id, {})) for p in parts]
    snapshot = busy_node(*jobs, partitions=(MAIN, Partition("urgent", ("n1",), tier=2)))
    priority = explain(replace(snapshot, priority_parts=parts), NONE, "9").priority
    assert {p.name: (p.points, p.ahead_points, p.decides_against) for p in priority.parts} == {
        "fair_share": (1000, 1000, 2),
        "age": (300, 0, 0),
        "qos": (0, 0, 1),
        "advisor": (0, 0, 1),
        "tier": (None, None, 1),
        "submission": (None, None, 1),
    }
    assert (priority.points, priority.ahead_points, priority.decides) == (1300, 1361, "fair_share")
    assert priority.summary.startswith("Fair-share decides against 2 of the 6 jobs ahead")


def recovery(associations, scheduler=FAIR, runs_s=0):
    """Ann of physics waits behind Bob of biology."""
    ann = waiting(2, account="physics", priority=2500, fair_share=0.25)
    bob = waiting(1, "bob", account="biology", priority=10_000, fair_share=1.0)
    snapshot = busy_node(bob, ann, scheduler=scheduler, associations=associations)
    if runs_s:
        own = replace(snapshot.jobs[0], user="ann", account="physics", time_limit_s=runs_s)
        snapshot = replace(snapshot, jobs=(own, bob, ann))
    return explain(snapshot, NONE, "2").priority.recovery


def tree(physics, biology, **of_physics):
    return (
        Association("root"),
        Association("physics", parent="root", usage=physics, **of_physics),
        Association("biology", parent="root", usage=biology, shares=3),
        Association("physics", "ann", usage=physics, fair_share=0.25),
        Association("biology", "bob", usage=biology, fair_share=1.0),
    )


def test_twice_the_share_takes_one_half_life_and_running_jobs_add_to_it():
    found = recovery(tree(1e7, 1e7))
    assert found.at_s - NOW == pytest.approx(WEEK, rel=0.02)
    assert "Account physics has 50% of the recent usage of the cluster, for 25%" in found.text
    assert recovery(tree(1e7, 1e7), runs_s=WEEK).at_s - NOW > 1.3 * WEEK
    assert "User ann has 50%" in recovery(tree(1e7, 1e7, shares_of_parent=True)).text


@pytest.mark.parametrize(
    ("associations", "scheduler", "words"),
    [
        (tree(1e10, 1e10), replace(FAIR, decay_half_life_s=0), "does not decay"),
        (tree(1e7, 1e7, shares=0), FAIR, "has no shares"),
        (tree(1e6, 1e7), FAIR, "used less still"),
        (tree(1e7, 1e7)[:-1], FAIR, "could not be read"),
    ],
)
def test_where_no_recovery_can_be_dated(associations, scheduler, words):
    found = recovery(associations, scheduler)
    assert found.at_s is None
    assert words in found.text


def test_every_preemption_is_told_and_no_other_requeue_is_called_one():
    snapshot = busy_node(waiting(1, restarts=2))
    runs = [Run("1", "ann", 0, 0, NOW - ago_s, 600, state="PREEMPTED") for ago_s in (900, HOUR)]
    answer = explain(snapshot, History.of(runs), "1")
    assert [each.at_s for each in answer.preempted] == [NOW - 3000, NOW - 300]
    assert "preempted 2 times, last 5 min ago after running 10 min" in answer.summary
    failed = explain(snapshot, History.of(run._replace(state="NODE_FAIL") for run in runs), "1")
    assert failed.preempted == ()
    assert "requeued 2 times" in failed.summary


def moves(other, job=None, admission=None, gpus=0, **cluster_fields):
    """Suggestions for a job in a full partition, beside one that has an idle node."""
    nodes = (Node("n1", 4, 4000), Node("n2", 4, 4000, gpus=gpus))
    job = job or waiting(1, account="physics", qos="normal")
    snapshot = busy_node(job, nodes=nodes, partitions=(MAIN, other), **cluster_fields)
    return explain(snapshot, NONE, "1", admission=admission).suggestions


OTHER = Partition("other", ("n2",))


@pytest.mark.parametrize(
    "fields",
    [
        {"allow_accounts": ("biology",)},
        {"deny_qos": ("normal",)},
        {"min_nodes": 2},
        {"settings": (("AllowGroups", "staff"),)},
        {"settings": (("ReqResv", "YES"),)},
        {"settings": (("MaxMemPerCPU", "100"),)},
        {"qos": "brief"},
    ],
)
def test_a_partition_that_would_refuse_the_job_is_not_suggested(fields):
    job = waiting(1, account="physics", qos="normal", request=Request(4, memory_per_node_mib=800))
    admission = Admission(frozenset({"users"}), job_limits={"brief": JobLimits(wall_s=600)})
    site = {"scheduler": Scheduler(enforces_limits=True), "qos": (Qos("normal"), Qos("brief"))}
    assert moves(OTHER, job, admission, **site)[0].starts_now
    assert moves(replace(OTHER, **fields), job, admission, **site) == ()


def test_associations_by_partition_and_unread_limits():
    assert moves(OTHER, associations=(Association("physics", "ann", "main"),)) == ()
    assert "if the QOS brief allows" in moves(replace(OTHER, qos="brief"))[0].text


def test_gpu_nodes_are_for_gpu_jobs():
    assert moves(OTHER, gpus=1) == ()
    (move,) = moves(OTHER, waiting(1, request=Request(gpus=1)), gpus=1)
    assert move.command == "scontrol update JobId=1 Partition=other"


def test_a_qos_that_can_be_preempted_is_warned_of():
    scheduler = Scheduler(preempt_type="qos", preempt_mode="cancel")
    qos = (Qos("normal"), Qos("high", preempts=("normal",)))
    (move,) = moves(OTHER, scheduler=scheduler, qos=qos)
    assert move.warning == "There jobs of another QOS can preempt it: it would be cancelled."
    assert moves(OTHER, waiting(1, qos="high"), scheduler=scheduler, qos=qos)[0].warning == ""


REPAIR = Reservation("repair", NOW + 5 * HOUR, NOW + 20 * HOUR, ("n1",))


@pytest.mark.parametrize("begin_s", [NOW - 100, NOW + 2 * HOUR])
def test_the_range_begins_after_a_reservation_that_blocks_the_job(begin_s):
    job = waiting(1, limit_s=(8 if begin_s < NOW else 4) * HOUR, eligible_s=begin_s)
    found = explain(busy_node(job, reservations=(REPAIR,)), NONE, "1").estimate
    assert found.earliest_s == found.start_s == REPAIR.end_s


def test_a_busy_cluster_is_offered_the_limit_that_fits_before_the_reservation():
    runs = (
        Run(str(900 + n), "bob", 0, 0, NOW - WEEK, HOUR, limit_s=HOUR, cpus=4) for n in range(32)
    )
    elsewhere = Reservation("course", NOW + HOUR, NOW + 2 * HOUR)
    jobs = waiting(1, "bob"), waiting(2, limit_s=8 * HOUR)
    snapshot = busy_node(*jobs, reservations=(elsewhere, REPAIR))
    (offer,) = explain(snapshot, History.of(runs), "2").suggestions
    # It would start within 70 minutes, which leaves under four hours.
    assert offer.command == "scontrol update JobId=2 TimeLimit=210"
    assert "fits before reservation repair" in offer.text
    assert offer.estimate.start_s <= NOW + 70 * 60


def test_where_no_limit_would_fit_it_says_so():
    soon = replace(REPAIR, start_s=NOW + 100)
    answer = explain(busy_node(waiting(1), reservations=(soon,)), NONE, "1")
    assert answer.suggestions == ()
    assert "Only a limit under 2 min could fit before reservation repair" in answer.notes[-1]


@pytest.mark.parametrize("seed", range(6))
def test_no_range_begins_inside_a_reservation_of_all_nodes(seed):
    snapshot = random_snapshot(seed, 6)
    shut = replace(REPAIR, nodes=tuple(node.name for node in snapshot.cluster.nodes))
    snapshot = replace(snapshot, cluster=replace(snapshot.cluster, reservations=(shut,)))
    answers = [(j, explain(snapshot, NONE, j.job_id)) for j in snapshot.jobs[-6:]]
    starts = [(job, time_s) for job, answer in answers for time_s in answer.estimate or ()]
    assert starts
    for job, time_s in starts:
        assert not shut.start_s - job.time_limit_s < time_s < shut.end_s
