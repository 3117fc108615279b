"""One round of advice, for `apply` and the daemon alike, and what the next one remembers of it."""

import sqlite3
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from math import inf
from typing import NamedTuple

from slurm_advisor.advise.placement.hits.gate import why_not_hits
from slurm_advisor.advise.placement.loaded_nodes import advise_weights
from slurm_advisor.cluster.load.monitor import LoadMonitor, Reading
from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.database import open_for_writing
from slurm_advisor.cluster.store.effects import save_effects
from slurm_advisor.cluster.store.folder import state_folder
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.cluster.store.journal import Journal
from slurm_advisor.cluster.store.ledger import load_ledger
from slurm_advisor.cluster.store.periods import note_round
from slurm_advisor.cluster.store.shadow import save_shadow
from slurm_advisor.cluster.store.usage import load_usage, records_of, save_usage, with_usage
from slurm_advisor.control.backfill import LOOK_BACK_S, confirm_factors
from slurm_advisor.control.delays import follow_delays
from slurm_advisor.control.doctor.site_limits import unknown_names
from slurm_advisor.control.feeds import publish
from slurm_advisor.control.queue_digest import lifted_order, queue_digest
from slurm_advisor.control.recent_runs import RecentRuns
from slurm_advisor.control.reconcile import prune, reconcile
from slurm_advisor.control.writes import Round, as_given, check_rights, give_advice
from slurm_advisor.errors import AdvisorError, SlurmError
from slurm_advisor.model.advice import Advice
from slurm_advisor.model.coverage.site import settings_of, warnings_of
from slurm_advisor.model.daemon_settings import STALE_ADVICE_S
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.shadow_state import DISTRUSTED
from slurm_advisor.model.snapshot import Snapshot

VETOED = "someone cleared what we had set"

Advisor = Callable[[Snapshot, History, Ledger, Settings], Advice]


class RoundResult(NamedTuple):
    done: Round
    advice: Advice
    is_new: bool  # False where the queue was unchanged, and the advice stood
    load: Reading
    queued: Collection[str]  # the ids in the queue
    new_runs: History
    faults: dict[str, str]  # that did not stop the round: "history" and "glue"


class _LastAdvice(NamedTuple):
    advice: Advice
    basis: object  # what it was worked out from
    made_at: float  # on the monotonic clock
    order: int  # of the queue under its lifts


def apply_round(backend: Backend, settings: Settings, advise: Advisor, wait_s: float = 0) -> Round:
    """Bring the queue to the advised state. The caller decides whether `mode` allows it."""
    with open_for_writing(state_folder(settings.state_dir), wait_s) as database:
        result = Rounds(advise, unattended=False).run(database, backend, settings, applying=True)
    if "glue" in result.faults:
        raise AdvisorError(result.faults["glue"])
    return result.done


class Rounds:
    """Running `unattended`, it gives no other value to a job from which someone has cleared one."""

    def __init__(self, advise: Advisor, *, unattended: bool) -> None:
        self._advise, self._unattended = advise, unattended
        self.runs = RecentRuns(0)
        self._monitor: LoadMonitor | None = None
        self._last: _LastAdvice | None = None
        self._is_confirmed = False  # the last round left no factor that backfill could undo

    def forget_advice(self) -> None:
        self._last = None

    def forget_history(self) -> None:
        self.runs = RecentRuns(0)

    def run(
        self, database: sqlite3.Connection, backend: Backend, settings: Settings, *, applying: bool
    ) -> RoundResult:
        last, self._last = self._last, None  # none stands after a failure
        was_confirmed, self._is_confirmed = self._is_confirmed, False
        snapshot, read_at = backend.snapshot(), time.monotonic()
        load = self._read_load(database, settings, snapshot)
        snapshot, faults, new_runs = load.snapshot, dict[str, str](), History.of()
        journal, jobs = Journal(database, snapshot.cluster.name), jobs_by_id(snapshot.jobs)
        if applying:
            check_rights(snapshot)
            reconcile(database, snapshot)
        else:
            prune(journal, snapshot, journal.claims(jobs))
        vetoed = journal.vetoed(jobs) if self._unattended else frozenset()
        has_gap = settings.order.max_fair_share_gap < 1
        basis = (queue_digest(snapshot, by_fair_share=has_gap), vetoed, applying, settings)

        if last and _still_holds(last, basis, read_at, snapshot):
            advice, made_at, is_new = last.advice, last.made_at, False
            if not advice.withheld:  # loads change while the queue does not
                advice = replace(advice, weights=advise_weights(snapshot, settings))
        else:
            try:
                new_runs = self._read_history(database, backend, settings, snapshot)
            except SlurmError as error:
                faults["history"] = f"the history is not up to date: {error}"
            seen = _with_fixed(snapshot, {jobs[job_id].raw_id for job_id in vetoed})
            ledger = load_ledger(journal, jobs)
            advice = self._advise(seen, self.runs.history, ledger, settings)
            if has_advanced := advice.ledger.shadow is not ledger.shadow:
                save_shadow(database, journal.cluster, advice.ledger.shadow)
            advice, made_at, is_new = _with_vetoes_named(advice, vetoed), read_at, True

        done = Round(journal.cluster, (), (), snapshot.warnings)
        if applying:
            done = give_advice(
                database, backend, settings, snapshot, advice, read_at, self._unattended
            )
            # What stands is what got through, so that a refused value is not sent again.
            advice = as_given(advice, done, by_plugin=settings.glue.uses_plugin(snapshot.cluster))
            try:
                publish(settings, snapshot, self.runs.history, advice)
            except AdvisorError as error:  # the files expire by themselves, so the rest can go on
                faults["glue"] = str(error)
        if is_new:
            save_effects(journal, advice, jobs, applied=applying)
            follow_delays(
                journal, advice, jobs, new_runs, applying=applying, has_advanced=has_advanced
            )
        if not advice.withheld:
            note_round(journal, snapshot.taken_s, settings.interval_s, applied=applying)
        if applying:  # last, since it may wait
            since_s = snapshot.taken_s - (0 if was_confirmed else LOOK_BACK_S)
            wait_s = settings.interval_s if self._unattended else inf
            done = confirm_factors(backend, journal, snapshot, done, since_s, wait_s)
            self._is_confirmed = done.is_confirmed
        self._last = _LastAdvice(advice, basis, made_at, lifted_order(snapshot, advice))
        warnings = (*done.warnings, *faults.values(), *unknown_names(snapshot, settings))
        warnings += (*warnings_of(settings_of(snapshot.cluster)), *why_not_hits(settings.placement))
        warnings += tuple(note for note in advice.notes if note.startswith(DISTRUSTED))
        done = replace(done, warnings=warnings)
        return RoundResult(done, advice, is_new, load, jobs, new_runs, faults)

    def _read_load(
        self, database: sqlite3.Connection, settings: Settings, snapshot: Snapshot
    ) -> Reading:
        """Ask the nodes for their load, and keep what they have measured of their jobs."""
        if self._monitor is None or self._monitor.settings != settings.load:
            self._monitor = LoadMonitor(settings.load)
        reading, now_s = self._monitor.read(snapshot), snapshot.taken_s
        oldest_s = now_s - settings.history_days * 86_400
        save_usage(database, snapshot.cluster.name, records_of(reading.usage, now_s), oldest_s)
        return reading

    def _read_history(
        self, database: sqlite3.Connection, backend: Backend, settings: Settings, snapshot: Snapshot
    ) -> History:
        def measured(runs: History) -> History:
            return with_usage(runs, load_usage(database, snapshot.cluster.name, runs))

        if self.runs.days != settings.history_days:
            self.runs = RecentRuns(settings.history_days)
        return self.runs.update(backend, snapshot.taken_s, measured)


def _still_holds(last: _LastAdvice, basis: object, now: float, snapshot: Snapshot) -> bool:
    """A hint is good only while its node is about to have room, which time alone can end."""
    return (
        last.basis == basis
        and now - last.made_at < STALE_ADVICE_S
        and (last.advice.until_s is None or snapshot.taken_s < last.advice.until_s)
        and not any(job.prefer for job in last.advice.jobs)
        and not last.advice.loans
        and last.order == lifted_order(snapshot, last.advice)
    )


def _with_fixed(snapshot: Snapshot, raw_ids: Collection[int]) -> Snapshot:
    """`advise` plans around a job whose factor it cannot see."""
    jobs = (replace(j, site_factor=None) if j.raw_id in raw_ids else j for j in snapshot.jobs)
    return replace(snapshot, jobs=tuple(jobs))


def _with_vetoes_named(advice: Advice, vetoed: Collection[str]) -> Advice:
    named = (replace(j, reason=VETOED) if j.job_id in vetoed else j for j in advice.left_alone)
    return replace(advice, left_alone=tuple(named))
