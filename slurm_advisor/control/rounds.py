"""One round of `apply` or `revert`: lock, read, journal, write, and journal the answers."""

import sqlite3
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from slurm_advisor.advise.triage import owner_of
from slurm_advisor.cluster.slurm.backend import Backend, Refusal, Update
from slurm_advisor.cluster.store.database import open_for_writing, open_scratch
from slurm_advisor.cluster.store.effects import end_lifts, save_effects
from slurm_advisor.cluster.store.folder import StateError, state_folder
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.cluster.store.journal import UNKNOWN, UNSET, Change, Journal, WriteOutcome
from slurm_advisor.cluster.store.ledger import save_ledger
from slurm_advisor.control.feeds import publish, withdraw
from slurm_advisor.control.observe import observe
from slurm_advisor.control.reconcile import reconcile, restore, values_in_force
from slurm_advisor.control.weight_writes import (
    Reweighed,
    WeightPlan,
    plan_weights,
    plan_weights_revert,
    write_weights,
)
from slurm_advisor.control.write_plan import (
    LiveQueue,
    Skip,
    WritePlan,
    plan_apply,
    plan_revert,
    unknown_factors,
)
from slurm_advisor.errors import AdvisorError, SlurmError
from slurm_advisor.model.advice import Advice, JobAdvice
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

# An older view of the queue is read again before we write, lest we overwrite someone's change.
FRESH_S = 2.0
_HAS_ENDED = "Slurm cannot clear it on an ended job, and a requeue would bring it back"

Advisor = Callable[[Snapshot, History, Ledger, Settings], Advice]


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


def apply_round(backend: Backend, settings: Settings, advise: Advisor, wait_s: float = 0) -> Round:
    """Bring the queue to the advised state. The caller decides whether `mode` allows it."""
    with open_for_writing(state_folder(settings.state_dir), wait_s) as database:
        began = time.monotonic()
        snapshot, history, ledger = observe(backend, settings)
        check_rights(snapshot)
        advice = advise(snapshot, history, ledger, settings)
        done = give_advice(database, backend, settings, snapshot, advice, read_at=began)
        journal = Journal(database, snapshot.cluster.name)
        given = as_given(advice, done, by_plugin=settings.glue.uses_plugin(snapshot.cluster))
        save_effects(journal, given, jobs_by_id(snapshot.jobs), applied=True)
        publish(settings, snapshot, history, given)
    return done


def give_advice(
    database: sqlite3.Connection,
    backend: Backend,
    settings: Settings,
    snapshot: Snapshot,
    advice: Advice,
    *,
    read_at: float,
    heed_vetoes: bool = False,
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
    skips = (skip for skip in done.skips if skip.field == "prefer" or not by_plugin)
    stopped = {(skip.job_id, skip.field): skip.reason for skip in skips}
    for change, outcome, message in done.written:
        if outcome is not WriteOutcome.DONE and change.new != UNSET[change.field]:
            stopped[change.job.job_id, change.field] = message

    def given(job: JobAdvice) -> JobAdvice:
        if (job.job_id, "prefer") in stopped:
            job = replace(job, prefer="")
        if (why := stopped.get((job.job_id, "site_factor"))) is not None:
            job = replace(job, site_factor=0, reason=f"not lifted: {why}")
        return job

    return replace(advice, jobs=tuple(map(given, advice.jobs)))


def revert_round(
    backend: Backend,
    settings: Settings,
    *,
    all_hidden: bool = False,
    wait_s: float = 0,
    remembered: Sequence[Change] = (),
) -> Round:
    """Take back our values, even if the state is damaged or its disk full.

    `remembered` stands in for rows that the journal may have lost. The delays that jobs have
    borne stay in the ledger.
    """
    folder = state_folder(settings.state_dir)
    try:
        with open_for_writing(folder, wait_s) as database:
            return _take_back(database, backend, settings, all_hidden, remembered)
    except StateError as error:
        fault = error
    with open_scratch(folder, wait_s) as database:
        done = _take_back(database, backend, settings, all_hidden, remembered)
    warnings = (*done.warnings, f"this revert is in no journal: {str(fault).partition('; ')[0]}")
    return replace(done, warnings=warnings, fault=fault)


def _take_back(
    database: sqlite3.Connection,
    backend: Backend,
    settings: Settings,
    all_hidden: bool,
    remembered: Sequence[Change],
) -> Round:
    warnings: tuple[str, ...] = ()
    try:
        withdraw(settings)  # first, as it needs no answer from Slurm
    except AdvisorError as error:
        warnings = (str(error),)
    snapshot = backend.snapshot()
    check_rights(snapshot)
    restore(database, snapshot, remembered)
    # An empty field may be the work of an earlier revert that could not be journalled.
    journal, queue = reconcile(database, snapshot, note_vetoes=False)
    end_lifts(journal)
    plan = plan_revert(queue, all_hidden=all_hidden)
    warnings += snapshot.warnings
    if not journal.has_set_anything():
        if any(change.field == "site_factor" and change.old != UNKNOWN for change in plan.changes):
            warnings += (
                "no journal here tells of these values; if slurm-advisord set them, stop it,"
                " or it will lift other jobs",
            )
        if (unseen := len(unknown_factors(queue))) and not all_hidden:
            warnings += (
                f"Slurm hides the site factor of {unseen:,} running, held or deferred job(s), and"
                " no journal here tells of them; if apply ran elsewhere, revert there, or see"
                " --all-hidden",
            )
    written = carry_out(backend, journal, plan, snapshot.taken_s)
    weights = plan_weights_revert(journal, snapshot)
    reweighed = write_weights(backend, journal, weights, snapshot.taken_s)
    ended = left_on_ended(backend, journal)
    return Round(
        snapshot.cluster.name,
        written,
        (*plan.skips, *ended),
        warnings,
        weight_plan=weights,
        reweighed=reweighed,
        ended=frozenset(skip.job_id for skip in ended),
    )


def left_on_ended(backend: Backend, journal: Journal) -> list[Skip]:
    """List our values on ended jobs. Slurm lets nobody change those, yet keeps them for a while."""
    claims = journal.claims(jobs_by_id(backend.ended_jobs()))
    return [Skip(*key, _HAS_ENDED) for key, claim in claims.items() if claim.values]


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

    job_ids = (job.job_id for job in advice.jobs)
    return {job_id for job_id in job_ids if terms(then.get(job_id)) != terms(now.get(job_id))}


def _without(advice: Advice, job_ids: Collection[str]) -> Advice:
    return replace(advice, jobs=tuple(job for job in advice.jobs if job.job_id not in job_ids))


def carry_out(
    backend: Backend, journal: Journal, plan: WritePlan, now_s: int
) -> tuple[Written, ...]:
    if not plan.changes:
        return ()
    updates = [Update(change.job.job_id, change.field, change.new) for change in plan.changes]
    rows = journal.intend(plan.changes, now_s)
    try:
        refusals = {refusal.update: refusal for refusal in backend.write(updates)}
    except SlurmError as error:
        raise SlurmError(
            f"{error}; the journal has all that may be written: run this again, or revert"
        ) from None
    written = tuple(
        _answer(change, refusals.get(update))
        for change, update in zip(plan.changes, updates, strict=True)
    )
    journal.settle((row, w.change, w.outcome) for row, w in zip(rows, written, strict=True))
    return written


def _answer(change: Change, refusal: Refusal | None) -> Written:
    if refusal is None:
        return Written(change, WriteOutcome.DONE, "")
    return Written(
        change, WriteOutcome.GONE if refusal.job_gone else WriteOutcome.REFUSED, refusal.message
    )
