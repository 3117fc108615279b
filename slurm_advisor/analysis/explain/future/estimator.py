"""Estimate the starts of a job and of its edits, within one budget of work."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from slurm_advisor.advise.queue_tables import QueueTables
from slurm_advisor.analysis.explain.estimate import DRAWS
from slurm_advisor.analysis.explain.future.advice import Advisor, is_advised
from slurm_advisor.analysis.explain.future.futures import Asked, Futures
from slurm_advisor.analysis.explain.future.known_jobs import known_jobs
from slurm_advisor.analysis.explain.future.moments import Moments
from slurm_advisor.analysis.explain.future.play import Played
from slurm_advisor.analysis.explain.future.spread import FEWEST_DRAWS, Spread, stretch_of
from slurm_advisor.compiled import Ints
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tables import UNLIMITED_S

ASKED_AFTER_S = 60  # a past job is asked about so long after it became eligible
_JOB_WORK, _EDIT_WORK, _PAST_WORK = 150_000, 30_000, 200_000
_MOST_PAST_JOBS, _MOST_TASKS = 30, 5000
_MOMENT_WORK = 1000
_BURST_S = 6 * 3600


class Estimator:
    """Jobs are named by their ranks in `tables.queue.pending`. The asked job has those in `own`."""

    def __init__(
        self,
        snapshot: Snapshot,
        history: History,
        tables: QueueTables,
        own: Iterable[int],
        settings: Settings,
    ) -> None:
        known, self._seed = known_jobs(snapshot, history, tables), settings.seed
        self._advisor = None
        if is_advised(snapshot, known, settings):
            self._advisor = Advisor(known, tables, snapshot, settings)
            known = self._advisor.known
        self._known, self._now_s = known, snapshot.taken_s
        self._moments = Moments(known, tables.queue, settings.order.predictor)
        self._others = _with_later_tasks(tables, list(own))
        rows = np.append(np.arange(known.first_pending), known.first_pending + self._others)
        rows = rows[known.contends[rows]]
        self._submitted = rows[known.workload.jobs["eligible_s"][rows].argsort(kind="stable")]
        now = self._moments.now(np.arange(len(tables.entries)))
        self._futures = Futures(known, now, self._submitted, self._advisor, self._seed, DRAWS)
        self._first: Spread | None = None

    def drawn_waits_s(self, rank: int, limit_s: int | None = None, draws: int = DRAWS) -> Ints:
        """Return as many as the budget allows. One in which it finds no room is a year."""
        work, fewest = (_EDIT_WORK, 1) if self._first else (_JOB_WORK, 3)
        plays: list[Played] = []
        for played in self._futures.starts(Asked(rank, self._others, limit_s)):
            plays.append(played)
            work -= played.work
            if len(plays) == draws or (work < 0 and len(plays) >= fewest):
                break
        starts_s = np.array([played.start_s for played in plays])
        waits_s: Ints = np.minimum(starts_s - self._now_s, UNLIMITED_S)
        return waits_s

    def waits_s(
        self, rank: int, limit_s: int | None = None, draws: int = DRAWS
    ) -> list[int] | None:
        """Return the likeliest wait, the least and the most. None if it finds no room."""
        waits_s = self.drawn_waits_s(rank, limit_s, draws)
        if np.median(waits_s) >= UNLIMITED_S:
            return None
        spread = Spread.of(waits_s)
        self._first = self._first or spread
        if len(waits_s) < 3:  # which tell nothing of their spread
            spread = self._first._replace(middle=spread.middle)
        return spread.waits_s(self.stretch)

    @cached_property
    def stretch(self) -> float:
        return stretch_of(self.past_stretches())

    def past_stretches(self) -> list[float]:
        """Estimate past jobs from what was known then, and return the stretch that each needed."""
        known, rows = self._known, self._submitted
        asked_s = known.workload.jobs["eligible_s"][rows] + ASKED_AFTER_S
        # The first had little history to draw from.
        is_fit = asked_s > known.since_s + (self._now_s - known.since_s) // 4
        is_fit &= asked_s < known.starts_s[rows].clip(max=self._now_s)
        order = np.random.default_rng(self._seed).permutation(np.flatnonzero(is_fit))
        # The jobs of one user's burst share their errors, so one stands for them all.
        bursts = np.stack((known.workload.jobs["user"][rows[order]], asked_s[order] // _BURST_S))
        order = order[np.sort(np.unique(bursts, axis=1, return_index=True)[1])]
        work, needed = _PAST_WORK, list[float]()
        for at in order[:_MOST_PAST_JOBS].tolist():
            if work < 0:
                break
            row, moment = rows[at], self._moments.earlier(int(asked_s[at]))
            place = int(np.flatnonzero(moment.pending == row)[0])
            others = np.flatnonzero(np.isin(moment.pending, rows) & (moment.pending != row))
            # Of a job that still waits we know only that, so no play goes further than now.
            asked = Asked(place, others, until_s=self._now_s)
            futures = Futures(known, moment, rows, self._advisor, self._seed + at, FEWEST_DRAWS)
            starts_s = [known.starts_s[row]]
            work -= _MOMENT_WORK + len(rows) // 4
            for played in futures.starts(asked):
                starts_s.append(played.start_s)
                if (work := work - played.work) < -_PAST_WORK // 4:
                    return needed
            waits_s = np.minimum(starts_s, self._now_s) - moment.now_s
            needed.append(Spread.of(waits_s[1:]).stretch_for(waits_s[0]))
        return needed


def _with_later_tasks(tables: QueueTables, own: list[int]) -> Ints:
    """List the other ranks. Only an array's first tasks have one, so its last comes many times."""
    counts = np.ones(len(tables.entries), np.int64)
    counts[own] = 0
    pending, later = tables.queue.pending, np.zeros_like(counts)
    ranks = np.flatnonzero((pending["array"] > 0) & ~pending["split"] & (counts > 0))[::-1]
    _, lasts, listed = np.unique(pending["array"][ranks], return_index=True, return_counts=True)
    for rank, rows in zip(ranks[lasts].tolist(), listed.tolist(), strict=True):
        array = tables.entries[rank].job.array
        later[rank] = max(0, array.count - rows) if array else 0
    counts += np.diff(later.cumsum().clip(max=_MOST_TASKS), prepend=0)
    return np.arange(len(counts)).repeat(counts)
