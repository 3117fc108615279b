"""Who borrows, on four nodes of ten CPUs where each user may run one job."""

from dataclasses import replace

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.advise.lending.idle import idle_room, in_words
from slurm_advisor.advise.lending.live import NO_ROOM, RESTING
from slurm_advisor.model.cluster import (
    Association,
    Cluster,
    License,
    Limits,
    Node,
    Partition,
    Qos,
    Reservation,
    Scheduler,
)
from slurm_advisor.model.history import History
from slurm_advisor.model.job import ArrayTasks, JobState, NodeAllocation, Request
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.loans import QosTerms
from slurm_advisor.model.settings import JobsOf, LendingSettings, Settings
from slurm_advisor.model.snapshot import Snapshot
from tests.support.queues import HOUR, NOW, waiting

NODES = tuple(Node(f"n{at}", 10) for at in range(4))
NAMES = tuple(node.name for node in NODES)
SITE = Cluster(
    "test",
    NODES,
    (Partition("main", NAMES),),
    Scheduler(accounting=True, enforces_limits=True),
    (Qos("normal", per_user=Limits(jobs=1)), Qos("normal_loan", per_user=Limits(jobs=30))),
    (Association("lab"), *(Association("lab", user) for user in ("ann", "bob", "cy"))),
)
TERMS = (QosTerms("normal", True), QosTerms("normal_loan", False))
LENDING = LendingSettings(("normal",), ("MaxJobsPerUser",))


def queued(number, user="ann", cpus=2, limit_s=HOUR, **fields):
    own = {"qos": "normal", "account": "lab", "reason": "QOSMaxJobsPerUserLimit"}
    return waiting(number, user, cpus, limit_s, **own | fields)


def runs(number, user, node="n0", cpus=2, limit_s=HOUR, **fields):
    started = {"state": JobState.RUNNING, "start_s": NOW, "reason": "None"}
    allocation = (NodeAllocation(node, cpus),)
    return queued(number, user, cpus, limit_s, allocation=allocation, **started, **fields)


def advised(*jobs, site=SITE, ledger=None, now_s=NOW, **lending):
    snapshot = Snapshot(now_s, site, (runs(900, "ann"), *jobs), qos_terms=TERMS)
    settings = Settings(lending=replace(LENDING, **lending))
    return advise(snapshot, History.of(), ledger or Ledger(), settings)


def lent(*jobs, **keywords):
    return [loan.job_id for loan in advised(*jobs, **keywords).loans]


def why_not(*jobs, **keywords):
    advice = advised(*jobs, **keywords)
    assert not advice.loans
    return advice.left_alone[-1].reason


def test_the_longer_a_loan_runs_the_more_it_leaves_idle():
    def cpus_lent(hours, **lending):
        return 2 * len(lent(*(queued(n, limit_s=hours * HOUR) for n in range(1, 25)), **lending))

    assert cpus_lent(1) == 38 - 4  # 5.3% of 40 CPUs
    assert cpus_lent(24) == 38 - 10  # 17%, and so one whole node
    assert cpus_lent(240) == 38 - 20
    assert cpus_lent(240, keep_idle=0) == 38
    assert cpus_lent(1, max_loans=3) == 6


def test_with_no_lending_table_the_idle_room_is_only_named():
    advice = advised(queued(1), queued(2), qos=())
    assert not advice.loans
    assert list(in_words(advice.idle)) == ["2 jobs wait at caps, while 38 of 40 CPUs are idle."]


def test_the_hard_cap_counts_those_that_already_run_on_loan():
    site = replace(SITE, qos=(SITE.qos[0], Qos("normal_loan", per_user=Limits(jobs=2))))
    assert len(lent(runs(901, "ann", qos="normal_loan"), queued(1), queued(2), site=site)) == 1


def test_a_job_borrows_ahead_of_a_wide_one_only_if_its_limit_ends_in_time():
    wide = queued(1, "bob", request=Request(cpus=40, nodes=4), reason="Resources")
    assert lent(wide, queued(2, limit_s=HOUR // 2)) == ["2"]
    assert NO_ROOM in why_not(wide, queued(2, limit_s=2 * HOUR))


def test_no_loan_where_slurm_would_give_it_the_node_that_another_waits_for():
    pinned = Request(cpus=10, required_nodes=("n0",))
    long = queued(2, limit_s=9 * HOUR)
    assert lent(queued(1, "bob", request=pinned, reason="Resources"), long) == ["2"]
    assert lent(long, queued(3, "bob", request=pinned, reason="Resources", nice=5)) == []


def test_users_take_turns():
    jobs = [queued(number, cpus=8) for number in range(1, 9)]
    loans = advised(runs(901, "bob"), *jobs, queued(9, "bob", cpus=9), max_loans=2).loans
    assert sorted(loan.user for loan in loans) == ["ann", "bob"]


def test_an_array_borrows_task_by_task_within_its_throttle():
    def array(throttle):
        tasks = ArrayTasks(7, tuple(range(64)), 1000, throttle)
        return queued(7, cpus=1, job_id="7_[0-999]", array=tasks)

    assert lent(array(0)) == [f"7_{task}" for task in range(16)]
    assert lent(array(3)) == ["7_0", "7_1", "7_2"]


def test_no_loan_passes_a_licence():
    licensed = [queued(n, request=Request(licenses=(("solver", 1),))) for n in (1, 2, 3)]
    assert len(lent(*licensed, site=replace(SITE, licenses=(License("solver", 2),)))) == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"nodes": (NODES[0], *(replace(n, flags=("powered_down",)) for n in NODES[1:]))},
        {"reservations": (Reservation("course", NOW - 1, NOW + 60, NAMES[1:]),)},
    ],
)
def test_powered_down_and_reserved_nodes_are_not_idle(changes):
    site = replace(SITE, **changes)
    assert NO_ROOM in why_not(queued(1, cpus=9), site=site)
    assert advised(queued(1), site=site).idle.idle_cpus == 8


@pytest.mark.parametrize(
    ("fields", "lending", "why"),
    [
        ({"limit_s": 2 * HOUR}, {"max_time_limit_s": HOUR}, "max_time_limit_s"),
        ({}, {"never": JobsOf(accounts=("lab",))}, "lending.never"),
        ({}, {"caps": ("GrpTRES",)}, "MaxJobsPerUser, which lending.caps does not name"),
        ({}, {"qos": ("other",)}, "lending.qos"),
        ({"nice": 3}, {}, "niced"),
        ({"reason": "AssocGrpCPUMinutesLimit"}, {}, "AssocGrpCPUMinutesLimit"),
    ],
)
def test_a_job_that_may_not_borrow_is_told_why(fields, lending, why):
    assert why in why_not(queued(1, **fields), **lending)


def test_a_shared_cap_is_passed_only_if_the_site_says_so():
    qos = (Qos("normal", group=Limits(jobs=1)), Qos("normal_loan"))
    site, caps = replace(SITE, qos=qos), ("GrpJobs",)
    job = queued(1, reason="QOSGrpJobsLimit")
    assert "several users share" in why_not(job, site=site, caps=caps)
    assert lent(job, site=site, caps=caps, shared_caps=True) == ["1"]


def test_a_borrower_still_counts_against_its_association_but_not_against_its_qos():
    def starts_now(site):
        jobs = runs(901, "bob", qos="normal_loan"), queued(1, "bob", reason="None")
        return advised(*jobs, site=site, qos=()).jobs[0].start_before_s == NOW

    capped = tuple(replace(each, max_jobs=1) for each in SITE.associations)
    assert starts_now(SITE)
    assert not starts_now(replace(SITE, qos=(Qos("normal"), SITE.qos[1]), associations=capped))


def test_after_a_loan_goes_back_its_owner_rests_for_some_rounds():
    first = advised(queued(1, qos="normal_loan", reason="None"), queued(2))
    assert (first.loans, first.until_s) == ((), NOW + 300)
    assert RESTING in why_not(queued(1), queued(2), ledger=first.ledger, now_s=NOW + 299)
    assert len(lent(queued(1), queued(2), ledger=first.ledger, now_s=NOW + 300)) == 2


def test_a_partition_that_sits_idle_while_others_queue_is_named():
    partitions = (
        Partition("main", NAMES[:1]),
        Partition("lab", NAMES[1:]),
        Partition("too", NAMES[:1]),
    )
    jobs = runs(900, "ann", cpus=4), queued(1, "bob", 8, reason="Resources")
    room = idle_room(Snapshot(NOW, replace(SITE, partitions=partitions), jobs))
    assert list(in_words(room)) == [
        "Partition lab has 30 of 30 CPUs idle, while 1 job queues in others."
    ]


def test_the_totals_and_the_verdict_count_the_loans():
    advice = advised(queued(1), queued(2, limit_s=2 * HOUR), max_time_limit_s=HOUR)
    lent, other = sorted(advice.jobs, key=lambda job: job.job_id)
    saved_s = lent.start_before_s - NOW
    assert (lent.start_after_s, other.start_after_s) == (NOW, other.start_before_s)
    assert advice.before.mean_wait_s - advice.after.mean_wait_s == saved_s / 2 > 0
    assert advice.verdict.startswith("1 job borrows idle room")
