"""One round after another, and what is remembered between them."""

import sqlite3
import time
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from slurm_advisor.advise import advise
from slurm_advisor.advise.placement.hits.gate import why_not_hits
from slurm_advisor.advise.placement.loaded_nodes import advise_weights
from slurm_advisor.cluster.load.monitor import LoadMonitor
from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.effects import save_effects
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.cluster.store.journal import Journal
from slurm_advisor.cluster.store.ledger import load_ledger
from slurm_advisor.cluster.store.usage import load_usage, records_of, save_usage, with_usage
from slurm_advisor.control.doctor.reins import unknown_names
from slurm_advisor.control.feeds import publish
from slurm_advisor.control.reconcile import prune, reconcile
from slurm_advisor.control.rounds import Round, as_given, check_rights, give_advice
from slurm_advisor.errors import AdvisorError, SlurmError
from slurm_advisor.model.advice import Advice
from slurm_advisor.model.coverage.site import settings_of, warnings_of
from slurm_advisor.model.daemon_settings import STALE_ADVICE_S
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisord.accuracy import Accuracy
from slurm_advisord.metrics import Metrics
from slurm_advisord.outline import outline
from slurm_advisord.recent_runs import RecentRuns

VETOED = "someone cleared what we had set"


class Result(NamedTuple):
    done: Round
    advice: Advice
    is_new: bool  # False where the queue was unchanged, and the advice stood


class _LastAdvice(NamedTuple):
    advice: Advice
    basis: object  # what it was worked out from
    made_at: float  # on the monotonic clock


class Worker:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._accuracy = Accuracy(metrics.run_time_error)
        self._runs = RecentRuns(0)
        self._monitor: LoadMonitor | None = None
        self._last_advice: _LastAdvice | None = None
        self._history_warnings: tuple[str, ...] = ()

    def forget_advice(self) -> None:
        self._last_advice = None

    def forget_history(self) -> None:
        self._runs = RecentRuns(0)

    def run(
        self, database: sqlite3.Connection, backend: Backend, settings: Settings, *, applying: bool
    ) -> Result:
        last_advice, self._last_advice = self._last_advice, None  # none stands after a failure
        snapshot, read_at = backend.snapshot(), time.monotonic()
        snapshot = self._with_load(database, settings, snapshot)
        journal, jobs = Journal(database, snapshot.cluster.name), jobs_by_id(snapshot.jobs)
        if applying:
            check_rights(snapshot)
            reconcile(database, snapshot)
        else:
            prune(journal, snapshot, journal.claims(jobs))
        vetoed = journal.vetoed(jobs)
        has_gap = settings.order.max_fair_share_gap < 1
        basis = (outline(snapshot, by_fair_share=has_gap), vetoed, applying, settings)

        if last_advice and _still_holds(last_advice, basis, read_at):
            advice, made_at, is_new = last_advice.advice, last_advice.made_at, False
            if not advice.withheld:  # loads change while the queue does not
                advice = replace(advice, weights=advise_weights(snapshot, settings))
        else:
            self._read_history(database, backend, settings, snapshot)
            seen = _with_fixed(snapshot, {jobs[job_id].raw_id for job_id in vetoed})
            advice = advise(seen, self._runs.history, load_ledger(journal, jobs), settings)
            advice, made_at, is_new = _with_vetoes_named(advice, vetoed), read_at, True
            self._accuracy.expect(advice, jobs)

        done = Round(journal.cluster, (), (), snapshot.warnings)
        if applying:
            done = give_advice(
                database, backend, settings, snapshot, advice, read_at=read_at, heed_vetoes=True
            )
            # What stands is what got through, so that a refused value is not sent again.
            advice = as_given(advice, done, by_plugin=settings.glue.uses_plugin(snapshot.cluster))
            done = replace(done, warnings=(*done.warnings, *self._feed(settings, snapshot, advice)))
        if is_new:
            save_effects(journal, advice, jobs, applied=applying)
        self._last_advice = _LastAdvice(advice, basis, made_at)
        warnings = (*done.warnings, *self._history_warnings, *unknown_names(snapshot, settings))
        warnings += (*warnings_of(settings_of(snapshot.cluster)), *why_not_hits(settings.placement))
        return Result(replace(done, warnings=warnings), advice, is_new)

    def _feed(self, settings: Settings, snapshot: Snapshot, advice: Advice) -> list[str]:
        """Return a warning on failure. The files expire by themselves, so the rest can go on."""
        try:
            publish(settings, snapshot, self._runs.history, advice)
        except AdvisorError as error:
            self._metrics.errors.labels("glue").inc()
            return [str(error)]
        return []

    def _with_load(
        self, database: sqlite3.Connection, settings: Settings, snapshot: Snapshot
    ) -> Snapshot:
        """Ask the nodes for their load, and keep what they have measured of their jobs."""
        if self._monitor is None or self._monitor.settings != settings.load:
            self._monitor = LoadMonitor(settings.load)
        reading, now_s = self._monitor.read(snapshot), snapshot.taken_s
        self._metrics.load_nodes.labels("fresh").set(len(reading.samples))
        self._metrics.load_nodes.labels("stale").set(len(reading.faults))
        oldest_s = now_s - settings.history_days * 86_400
        save_usage(database, snapshot.cluster.name, records_of(reading.usage, now_s), oldest_s)
        return reading.snapshot

    def _read_history(
        self, database: sqlite3.Connection, backend: Backend, settings: Settings, snapshot: Snapshot
    ) -> None:
        def measured(runs: History) -> History:
            return with_usage(runs, load_usage(database, snapshot.cluster.name, runs))

        if self._runs.days != settings.history_days:
            self._runs = RecentRuns(settings.history_days)
        self._history_warnings = ()
        try:
            self._accuracy.score(self._runs.update(backend, snapshot.taken_s, measured))
        except SlurmError as error:
            self._metrics.errors.labels("history").inc()
            self._history_warnings = (f"the history is not up to date: {error}",)
        self._metrics.history_runs.set(len(self._runs.history))


def _still_holds(last_advice: _LastAdvice, basis: object, now: float) -> bool:
    """A hint is good only while its node is about to have room, which time alone can end."""
    return (
        last_advice.basis == basis
        and now - last_advice.made_at < STALE_ADVICE_S
        and not any(job.prefer for job in last_advice.advice.jobs)
    )


def _with_fixed(snapshot: Snapshot, raw_ids: Collection[int]) -> Snapshot:
    """`advise` plans around a job whose factor it cannot see."""
    jobs = (replace(j, site_factor=None) if j.raw_id in raw_ids else j for j in snapshot.jobs)
    return replace(snapshot, jobs=tuple(jobs))


def _with_vetoes_named(advice: Advice, vetoed: Collection[str]) -> Advice:
    named = (replace(j, reason=VETOED) if j.job_id in vetoed else j for j in advice.left_alone)
    return replace(advice, left_alone=tuple(named))
