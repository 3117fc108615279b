"""What we do not know, or could not read, never counts as harmless."""

from dataclasses import replace

import pytest

from slurm_advisor.model.cluster import Association, Limits, Partition, Qos, Scheduler
from slurm_advisor.model.coverage.table import TABLE, Treatment
from slurm_advisor.model.job import ArrayTasks
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.shadow_state import DISTRUSTED
from tests.support.asking import LONG, SHORT, ask, lifts, waits
from tests.support.queues import HOUR, NOW, busy_node, waiting

MAIN = Partition("main", ("n1",))
BY_QOS = Scheduler(accounting=True, preempt_type="qos", preempt_mode="requeue")
LIMITED = Scheduler(accounting=True, enforces_limits=True)


def in_qos(name, *others, **cluster):
    return busy_node(replace(LONG, qos=name), replace(SHORT, qos=name), *others, **cluster)


def test_every_withheld_entry_says_why_and_no_other_does():
    for rules in TABLE.values():
        for rule in rules.values():
            assert bool(rule.why) == (rule.treatment is Treatment.WITHHELD)


@pytest.mark.parametrize(
    ("qos", "is_lifted"),
    [
        (Qos("q", preempt_mode="cancel"), True),
        (Qos("q", preempt_mode="cancel,within"), False),
        (Qos("q", preempt_mode="priority"), True),  # it may preempt nobody
        (Qos("q", preempt_mode="priority", preempts=("other",)), False),
        (Qos("q", preempt_mode="evaporate"), False),
        (Qos("q", flags=("DenyOnLimit",)), True),
        (Qos("q", flags=("NoReserve",)), False),
        (Qos("q", flags=("FromALaterRelease",)), False),
    ],
)
def test_a_qos_withholds_advice_from_its_own_jobs(qos, is_lifted):
    cluster = {"scheduler": BY_QOS, "qos": (qos, Qos("other"), Qos("apart"))}
    assert bool(lifts(ask(in_qos("q", **cluster)))) == is_lifted
    assert lifts(ask(in_qos("apart", **cluster)))


def test_the_victims_of_a_preemption_by_priority_are_not_shielded():
    qos = (Qos("high", preempt_mode="priority", preempts=("low",)), Qos("low"))
    advice = ask(in_qos("low", scheduler=BY_QOS, qos=qos))
    assert not lifts(advice)
    assert "PreemptMode=PRIORITY" in advice.notes[0]


@pytest.mark.parametrize(
    "cluster",
    [
        {"config": (("PriorityFlags", "MAX_TRES,INCR_ONLY"),)},
        {"scheduler": replace(BY_QOS, preempt_mode="requeue,within")},
        {"scheduler": replace(BY_QOS, preempt_mode="evaporate")},
        {"scheduler": replace(BY_QOS, preempt_type="lottery")},
    ],
)
def test_some_settings_withhold_all_advice(cluster):
    assert ask(busy_node(LONG, SHORT, **cluster)).withheld


def test_a_job_is_not_lifted_while_it_could_preempt_one():
    cluster = {"scheduler": BY_QOS, "qos": (Qos("paid", preempts=("free",)), Qos("free"))}
    victim = waiting(3, "cy", limit_s=20 * HOUR, qos="free")
    assert "2" in lifts(ask(in_qos("paid", **cluster)))
    assert not lifts(ask(in_qos("paid", victim, **cluster)))
    assert "2" in lifts(ask(in_qos("paid", victim, **cluster), lift_preemptors=True))


def test_an_unknown_option_is_named_and_advice_goes_on():
    config = (("SchedulerParameters", "bf_continue,bf_novelty=3"), ("PriorityNovelty", "yes"))
    advice = ask(busy_node(LONG, SHORT, config=config))
    assert lifts(advice)
    assert [note.split()[0] for note in advice.notes if not note.startswith(DISTRUSTED)] == [
        "SchedulerParameters=bf_novelty=3",
        "PriorityNovelty=yes",
    ]


@pytest.mark.parametrize("fields", [{"reason": "Novelty"}, {"qos": "unread"}, {"cron": True}])
def test_such_a_job_is_not_lifted(fields):
    assert not lifts(ask(busy_node(LONG, replace(SHORT, **fields), scheduler=LIMITED)))


@pytest.mark.parametrize(
    "fields", [{"reason": "Novelty"}, {"qos": "unread"}, {"deadline_s": NOW + 11 * HOUR}]
)
def test_such_a_job_is_not_passed(fields):
    assert not lifts(ask(busy_node(replace(LONG, **fields), SHORT, scheduler=LIMITED)))


@pytest.mark.parametrize(
    ("days", "ahead", "is_passed"), [(300, 0, True), (4, 0, True), (4, 8, False), (1.8, 0, False)]
)
def test_a_deadline_guards_a_job_only_where_our_delay_could_miss_it(days, ahead, is_passed):
    others = [waiting(-1 - n, "cy", limit_s=10 * HOUR) for n in range(ahead)]
    due = replace(LONG, deadline_s=NOW + int(days * 24 * HOUR))
    assert (SHORT.job_id in lifts(ask(busy_node(*others, due, SHORT)))) == is_passed


@pytest.mark.parametrize(
    ("reason", "limits", "is_lifted"),
    [
        ("QOSMaxJobsPerUserLimit", {"per_user": Limits(jobs=1)}, True),
        ("QOSGrpCpuLimit", {"group": Limits(cpus=8)}, True),
        ("QOSGrpCpuLimit", {"group": Limits(cpus=7)}, False),  # still full
        ("QOSGrpCpuLimit", {"per_user": Limits(cpus=8)}, False),  # we see no such cap
        ("AssocMaxJobsLimit", {"per_user": Limits(jobs=1)}, False),
        ("QOSGrpCPUMinutesLimit", {"group": Limits(cpus=8)}, False),
    ],
)
def test_our_count_outranks_an_old_reason_that_names_its_limit(reason, limits, is_lifted):
    scheduler = Scheduler(accounting=True, enforces_limits=True)
    snapshot = busy_node(
        LONG, replace(SHORT, reason=reason), scheduler=scheduler, qos=(Qos("q", **limits),)
    )
    jobs = tuple(job if job is LONG else replace(job, qos="q") for job in snapshot.jobs)
    assert (SHORT.job_id in lifts(ask(replace(snapshot, jobs=jobs)))) == is_lifted


def test_a_job_with_several_qos_has_the_rank_of_the_best():
    cluster = {"scheduler": LIMITED, "qos": (Qos("normal"), Qos("high", 100))}
    short = replace(SHORT, qos="normal")
    assert not lifts(ask(busy_node(replace(LONG, qos="normal,high"), short, **cluster)))
    assert lifts(ask(busy_node(replace(LONG, qos="normal"), short, **cluster)))


def test_an_array_at_its_throttle_is_not_passed_by_a_lower_qos():
    cluster = {"scheduler": LIMITED, "qos": (Qos("normal"), Qos("high", 100))}
    rest = replace(LONG, job_id="1_[2-9%1]", qos="high", array=ArrayTasks(1, (2, 3), 8, 1))
    normal = [waiting(3, limit_s=9 * HOUR, qos="normal"), waiting(4, limit_s=60, qos="normal")]
    snapshot = busy_node(rest, *normal, **cluster)
    task = replace(snapshot.jobs[0], array=ArrayTasks(1, (1,), 1, 1, split=True))
    snapshot = replace(snapshot, jobs=(task, *snapshot.jobs[1:]))
    assert not lifts(ask(snapshot))
    assert lifts(ask(snapshot, pass_higher_qos=True))


def test_missing_facts_withhold_advice_and_keep_the_ledger():
    ledger = Ledger({"1": LedgerEntry(due_s=NOW)})
    advice = ask(replace(busy_node(LONG, SHORT), missing="slurmdbd is down"), ledger)
    assert advice.withheld
    assert advice.ledger == ledger


@pytest.mark.parametrize("others", [(), (replace(SHORT, partitions=("open",)),)])
def test_a_job_that_sits_a_round_out_keeps_its_ledger_entry(others):
    partitions = (replace(MAIN, up=False), Partition("open", ("n1",)))
    ledger = Ledger({"1": LedgerEntry(due_s=NOW - 5), "77": LedgerEntry(due_s=NOW)})
    entries = ask(busy_node(LONG, *others, partitions=partitions), ledger).ledger.entries
    assert entries["1"].due_s == NOW - 5
    assert "77" not in entries


@pytest.mark.parametrize(
    "cluster",
    [
        {"config": (("SchedulerParameters", "bf_min_prio_reserve=9999"),), "qos": (Qos("q"),)},
        {"qos": (Qos("q", min_priority=9999),)},
        {"qos": (Qos("q"),), "associations": (Association("", "bob", min_priority=9999),)},
    ],
)
def test_no_lift_crosses_a_reservation_threshold(cluster):
    snapshot = in_qos("q", scheduler=LIMITED, **cluster)
    assert not lifts(ask(snapshot))
    above = tuple(replace(job, priority=job.priority + 1) for job in snapshot.jobs)
    assert lifts(ask(replace(snapshot, jobs=above)))


@pytest.mark.parametrize("reason", ["AssocGrpCPURunMinutesLimit", "QOSMaxGRESPerUser"])
def test_a_job_at_a_limit_that_we_do_not_count_takes_no_nodes(reason):
    advice = ask(busy_node(replace(LONG, reason=reason), SHORT))
    assert waits(advice) == {"1": None, "2": 600}


def test_a_job_at_a_limit_that_we_count_starts_when_that_allows():
    qos = (Qos("", per_user=Limits(jobs=1)),)
    stopped = replace(LONG, user="zed", reason="QOSMaxJobsPerUserLimit")
    assert waits(ask(busy_node(stopped, scheduler=LIMITED, qos=qos))) == {"1": 600}


def test_a_rate_limit_bounds_the_lifts():
    shorts = [waiting(number, f"u{number}", limit_s=60 * number) for number in range(2, 9)]
    snapshot = busy_node(LONG, *shorts)
    assert len(lifts(ask(snapshot))) == 7
    assert 0 < len(lifts(ask(replace(snapshot, max_writes=10)))) <= 5
