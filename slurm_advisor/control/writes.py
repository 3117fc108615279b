"""Write advice to Slurm: journal first, then write, then journal the answers."""

import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from slurm_advisor.advise.triage import owner_of
from slurm_advisor.cluster.slurm.backend import Backend, Refusal, Update
from slurm_advisor.cluster.store.folder import StateError
from slurm_advisor.cluster.store.journal import UNSET, Change, Journal, WriteOutcome, as_in_slurm
from slurm_advisor.cluster.store.ledger import save_ledger
from slurm_advisor.control.reconcile import reconcile, values_in_force
from slurm_advisor.control.weight_writes import (
    Reweighed,
    WeightPlan,
    plan_weights,
    write_weights,
)
from slurm_advisor.control.write_plan import (
    LiveQueue,
    Skip,
    WritePlan,
    plan_apply,
)
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.advice import Advice, JobAdvice
from slurm_advisor.model.job import Job
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

# An older view of the queue is read again before we write, lest we overwrite someone's change.
FRESH_S = 2.0


class Written(NamedTuple):
    change: Change
    outcome: WriteOutcome
    message: str  # Slurm's, where it did not make the change


@dataclass(frozen=True, slots=True)
class Round:
    cluster: str
    written: tuple[Written, ...]
    skips: tuple[Skip, ...]
    warnings: tuple[str, ...]
    advice: Advice | None = None  # None for a revert
    in_force: tuple[Change, ...] = ()  # our values in the queue after the round
    fault: StateError | None = None  # why a revert is in no journal
    weight_plan: WeightPlan = WeightPlan()
    reweighed: tuple[Reweighed, ...] = ()
    ended: frozenset[str] = frozenset()  # jobs that a requeue would bring back with our values
    borrowing: frozenset[str] = frozenset()  # and those that it would bring back on loan
    is_confirmed: bool = True  # no backfill pass can still undo a factor

    @property
    def to_watch(self) -> frozenset[str]:
        return self.ended | self.borrowing

    @property
    def tried(self) -> int:
        return len(self.written) + len(self.reweighed)

    def count(self, outcome: WriteOutcome) -> int:
        outcomes = [each.outcome for each in self.written] + [w.outcome for w in self.reweighed]
        return outcomes.count(outcome)

    def raise_if_refused(self) -> None:
        answers = [(f"node {w.change.node}", w.outcome, w.message) for w in self.reweighed]
        answers += [(f"job {w.change.job.job_id}", w.outcome, w.message) for w in self.written]
        for subject, outcome, message in answers:
            if outcome is WriteOutcome.REFUSED:
                raise SlurmError(
                    f"{self.count(outcome):,} of {self.tried:,} changes were refused;"
                    f" the first, for {subject}: {message}"
                )


def give_advice(
    database: sqlite3.Connection,
    backend: Backend,
    settings: Settings,
    snapshot: Snapshot,
    advice: Advice,
    read_at: float,
    heed_vetoes: bool,
) -> Round:
    """Write what differs. `read_at` is the monotonic time of `snapshot`.

    With `heed_vetoes`, a job from which someone has cleared a value of ours gets no other.
    """

    def plan_for(journal: Journal, queue: LiveQueue, advice: Advice) -> WritePlan:
        vetoed = journal.vetoed(queue.jobs) if heed_vetoes else ()
        return plan_apply(queue, _without(advice, vetoed), settings)

    check_rights(snapshot)
    journal, queue = reconcile(database, snapshot)
    if not advice.withheld:
        # Before the writes, so that no kill leaves a boost whose cost to others is forgotten.
        save_ledger(journal, advice.ledger, queue.jobs)
    plan = plan_for(journal, queue, advice)
    weights = plan_weights(journal, snapshot, advice, settings, unattended=heed_vetoes)
    if (plan.changes or weights.changes) and time.monotonic() - read_at > FRESH_S:
        advised_jobs, snapshot = queue.jobs, backend.snapshot()
        check_rights(snapshot)
        journal, queue = reconcile(database, snapshot)
        plan = plan_for(journal, queue, _without(advice, _edited(advice, advised_jobs, queue.jobs)))
        weights = plan_weights(journal, snapshot, advice, settings, unattended=heed_vetoes)
    # First, since a boost may start a job at once.
    reweighed = write_weights(backend, journal, weights, snapshot.taken_s)
    written = carry_out(backend, journal, plan, snapshot.taken_s)
    in_force = values_in_force(journal, queue)
    warnings = snapshot.warnings + weights.warnings
    return Round(
        journal.cluster,
        written,
        tuple(plan.skips),
        warnings,
        advice,
        in_force,
        weight_plan=weights,
        reweighed=reweighed,
    )


def as_given(advice: Advice, done: Round, *, by_plugin: bool) -> Advice:
    """Return the advice less the values that a safety rule or Slurm stopped."""
    # A factor that is left to our plugin is skipped, but not stopped.
    skips = (skip for skip in done.skips if skip.field != "site_factor" or not by_plugin)
    stopped = {(skip.job_id, skip.field): skip.reason for skip in skips}
    for change, outcome, message in done.written:
        if outcome is not WriteOutcome.DONE and change.new != UNSET[change.field]:
            stopped[change.job.job_id, change.field] = message

    def given(job: JobAdvice) -> JobAdvice:
        if (job.job_id, "prefer") in stopped:
            job = replace(job, prefer="")
        if (why := stopped.get((job.job_id, "qos"))) is not None:
            job = replace(job, start_after_s=job.start_before_s, reason=f"no loan: {why}")
        if (why := stopped.get((job.job_id, "site_factor"))) is not None:
            job = replace(job, site_factor=0, reason=f"not lifted: {why}")
        return job

    loans = (loan for loan in advice.loans if (loan.job_id, "qos") not in stopped)
    return replace(advice, jobs=tuple(map(given, advice.jobs)), loans=tuple(loans))


def check_rights(snapshot: Snapshot) -> None:
    if snapshot.partial_view:
        raise SlurmError(
            f"nothing was changed: part of the queue is hidden ({snapshot.partial_view});"
            " run this as a Slurm operator"
        )
    if not snapshot.can_write:
        raise SlurmError(
            "nothing was changed: this needs a Slurm operator's rights"
            " (sacctmgr modify user NAME set AdminLevel=Operator)"
        )


def _edited(advice: Advice, then: Mapping[str, Job], now: Mapping[str, Job]) -> set[str]:
    def terms(job: Job | None) -> object:
        return job and (job.submit_s, job.request, job.time_limit_s, owner_of(job))

    job_ids = [job.job_id for job in advice.jobs] + [loan.job_id for loan in advice.loans]
    return {job_id for job_id in job_ids if terms(then.get(job_id)) != terms(now.get(job_id))}


def _without(advice: Advice, job_ids: Collection[str]) -> Advice:
    jobs = tuple(job for job in advice.jobs if job.job_id not in job_ids)
    loans = tuple(loan for loan in advice.loans if loan.job_id not in job_ids)
    return replace(advice, jobs=jobs, loans=loans)


def carry_out(
    backend: Backend, journal: Journal, plan: WritePlan, now_s: int
) -> tuple[Written, ...]:
    if not plan.changes:
        return ()
    rows = journal.intend(plan.changes, now_s)
    try:
        written = send(backend, plan.changes)
    except SlurmError as error:
        raise SlurmError(
            f"{error}; the journal has all that may be written: run this again, or revert"
        ) from None
    journal.settle((row, w.change, w.outcome) for row, w in zip(rows, written, strict=True))
    return written


def send(backend: Backend, changes: Sequence[Change]) -> tuple[Written, ...]:
    updates = [
        Update(c.job.job_id, c.field, as_in_slurm(c.field, c.old, c.new)[1]) for c in changes
    ]
    refusals = {refusal.update: refusal for refusal in backend.write(updates)}
    return tuple(map(_answer, changes, map(refusals.get, updates)))


def _answer(change: Change, refusal: Refusal | None) -> Written:
    if refusal is None:
        return Written(change, WriteOutcome.DONE, "")
    return Written(
        change, WriteOutcome.GONE if refusal.job_gone else WriteOutcome.REFUSED, refusal.message
    )
