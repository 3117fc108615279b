"""Lend in a live queue, and say of each other job at a cap why it gets no loan."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from slurm_advisor.advise.answer import totals_of
from slurm_advisor.advise.lending.caps import Offer
from slurm_advisor.advise.lending.choice import REST_ROUNDS, Candidates, at_caps, lend
from slurm_advisor.advise.lending.idle import is_asleep
from slurm_advisor.advise.lending.rules import TOO_LONG, LoanRules
from slurm_advisor.advise.lift_rules import Owner
from slurm_advisor.advise.ordering.decision import Decision
from slurm_advisor.advise.ordering.selection import measure
from slurm_advisor.advise.queue_tables import QueuedJob, QueueTables
from slurm_advisor.advise.triage import Triage, owner_of
from slurm_advisor.compiled import Flags
from slurm_advisor.model.advice import Advice, Forecast, JobAdvice
from slurm_advisor.model.coverage.reasons import limit_named, reason_word, rule_for_reason
from slurm_advisor.model.coverage.table import AT_LIMIT
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.loans import Loan, closed_loans, loan_qos, own_qos
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tables import NEVER

NO_ROOM = "no idle room can be spared for it now"
RESTING = "a loan to its owner went back a short while ago"


def as_asked(snapshot: Snapshot) -> Snapshot:
    """A loan that has not started goes back, so its job is planned in its own QOS."""
    if not (loans := closed_loans(snapshot.qos_terms)):
        return snapshot
    jobs = (
        replace(job, qos=own_qos(job.qos)) if _waits_on_loan(job, loans) else job
        for job in snapshot.jobs
    )
    return replace(snapshot, jobs=tuple(jobs))


def with_loans(
    advice: Advice,
    snapshot: Snapshot,
    ledger: Ledger,
    tables: QueueTables,
    decision: Decision,
    settings: Settings,
) -> Advice:
    """`snapshot` is as Slurm shows it, and `tables` are of `as_asked`."""
    if not settings.lending.qos:
        return advice
    now_s, capped = snapshot.taken_s, at_caps(tables.queue, tables.at_limit)
    rests, resting = _rests(snapshot, ledger, settings)
    offer_for, offers, whys = _Offers(snapshot, tables, settings), {}, {}
    for rank in np.flatnonzero(capped).tolist():
        entry = tables.entries[rank]
        offer = offer_for(entry, int(tables.queue.pending["limit_s"][rank]))
        why = offer.why_not or RESTING * (entry.job.user in resting)
        whys[entry.job.job_id] = why or NO_ROOM
        if not why:
            offers[rank] = offer
    loans, lent = [], _lent(snapshot, tables, decision, capped, offers, settings)
    for rank in lent:
        entry, caps = tables.entries[rank], " and ".join(offers[rank].names)
        job, reason = entry.job, f"borrows idle room past its {caps}"
        loans.append(Loan(entry.job_id, job.user, job.request.cpus, loan_qos(job.qos), reason))
    if lent:
        advice = replace(advice, after=_totals_with(lent, decision))
    entries = dict(advice.ledger.entries)
    for job_id, until_s in rests.items():
        entries[job_id] = replace(entries.get(job_id, LedgerEntry()), rests_until_s=until_s)
    until_s = min(filter(None, (advice.until_s, *rests.values())), default=0)
    advice = replace(
        advice, ledger=replace(advice.ledger, entries=entries), until_s=until_s or None
    )
    return _told(advice, {loan.job_id: loan for loan in loans}, whys, now_s)


class _Offers:
    def __init__(self, snapshot: Snapshot, tables: QueueTables, settings: Settings) -> None:
        self._tables, self._lending = tables, settings.lending
        self._rules = LoanRules(snapshot.cluster, settings, snapshot.qos_terms)
        self._triage, self._of_request = Triage(snapshot, settings), cache(self._offer)

    def __call__(self, entry: QueuedJob, limit_s: int) -> Offer:
        job = entry.job
        if entry.is_stopped:
            return Offer(why_not=f"Slurm's reason is {reason_word(job.reason)}")
        if limit_s > self._lending.max_time_limit_s:
            return Offer(why_not=TOO_LONG)
        is_capped = rule_for_reason(job.reason).why == AT_LIMIT and limit_named(job.reason)
        why = self._triage.why_fixed(replace(job, reason="None") if is_capped else job)
        if why := why or "it is niced" * bool(job.nice):
            return Offer(why_not=why)
        owner = owner_of(job)._replace(partitions=self._partitions(entry))
        return self._of_request(owner, entry.candidates.first_candidate)

    def _partitions(self, entry: QueuedJob) -> tuple[str, ...]:
        """Put first the one in which the job is counted."""
        machine, names = self._tables.queue.machine, list(self._tables.builder.partition_index)
        best = names[machine.candidate_partitions["partition"][entry.candidates.first_candidate]]
        return tuple(dict.fromkeys((best, *entry.job.partitions)))

    def _offer(self, owner: Owner, candidate: int) -> Offer:
        tres = self._tables.builder.candidate_tres[candidate]
        return self._tables.counters.offer(owner, tres, self._rules, self._lending)


def _lent(
    snapshot: Snapshot,
    tables: QueueTables,
    decision: Decision,
    capped: Flags,
    offers: Mapping[int, Offer],
    settings: Settings,
) -> list[int]:
    if not offers:
        return []
    builder = tables.builder
    spans = [builder.uses(each.needs(tables.entries[rank].needs)) for rank, each in offers.items()]
    queue = tables.queue._replace(machine=builder.build(snapshot.taken_s))  # with the hard caps
    candidates = Candidates(np.array(list(offers)), np.array(spans))
    asleep = np.flatnonzero(list(map(is_asleep, snapshot.cluster.nodes)))
    ranks: list[int] = lend(queue, decision, capped, candidates, asleep, settings).tolist()
    return ranks


def _totals_with(lent: list[int], decision: Decision) -> Forecast:
    """Borrowers start now. The others start no later than was forecast without the loans."""
    advised, queue = decision.advised, decision.queue
    # A job with no start under Slurm's order is in neither total.
    borrows = np.isin(decision.ranks, lent) & (advised.starts_s < NEVER)
    starts_s = np.where(borrows, queue.now_s, advised.starts_s)
    measures = measure(decision.jobs, starts_s, queue.users, np.empty((len(queue.users), 2)))
    return totals_of(advised._replace(starts_s=starts_s, measures=measures), decision.jobs)


def _waits_on_loan(job: Job, loans: frozenset[str]) -> bool:
    return job.state is JobState.PENDING and job.qos in loans


def _rests(
    snapshot: Snapshot, ledger: Ledger, settings: Settings
) -> tuple[dict[str, int], set[str]]:
    """Return the jobs whose loan went back lately, with their rests' ends. Also their users."""
    now_s, loans, rests, users = snapshot.taken_s, closed_loans(snapshot.qos_terms), {}, set()
    latest_s = now_s + REST_ROUNDS * settings.interval_s
    for job in snapshot.jobs:
        known = ledger.entries.get(job.job_id)
        until_s = latest_s if _waits_on_loan(job, loans) else known and known.rests_until_s
        if until_s and now_s < until_s <= latest_s:
            rests[job.job_id] = until_s
            users.add(job.user)
    return rests, users


def _told(advice: Advice, loans: Mapping[str, Loan], whys: Mapping[str, str], now_s: int) -> Advice:
    def told(job: JobAdvice) -> JobAdvice:
        loan = loans.get(job.job_id)
        return replace(job, reason=loan.reason, start_after_s=now_s) if loan else job

    left_alone = (
        replace(each, reason=f"at a cap, with no loan: {whys[each.job_id]}")
        if each.job_id in whys
        else each
        for each in advice.left_alone
        if each.job_id not in loans
    )
    if loans:
        who = "1 job borrows" if len(loans) == 1 else f"{len(loans):,} jobs borrow"
        advice = replace(advice, verdict=f"{who} idle room past a cap. {advice.verdict}")
    jobs = tuple(map(told, advice.jobs))
    return replace(advice, loans=tuple(loans.values()), jobs=jobs, left_alone=tuple(left_alone))
