"""Keep the history up to date without reading it all again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.measured import MeasuredHistory

OVERLAP_S = 600  # records reach slurmdbd late, and not in order
_SHORTEST_READ_S = 3600
_SPARE_ROWS = 1000


class RecentRuns:
    """The runs that ended in the last `days`, in a table that has room to grow at its end."""

    def __init__(self, days: int) -> None:
        self.days, self._whole = days, History.of()
        self._keep_s = self._reach_s = days * 86_400
        self._first = self._end = 0
        self._last_end_s = -1
        self._rows: dict[tuple[int, int], int] = {}  # by raw id and start

    @property
    def history(self) -> History:
        return type(self._whole)(self._whole.table[self._first : self._end])

    def update(
        self,
        backend: Backend,
        now_s: int,
        measured: Callable[[History], History] = lambda runs: runs,
    ) -> History:
        """Read what has ended since the last end that we know of, and return the new runs.

        Going by that end, not by our last read, leaves no gap after an outage of slurmdbd.
        `measured` adds what the agents know of the runs.
        """
        if not self._keep_s:
            return History.of()
        since_s = max(now_s - self._reach_s, min(now_s, self._last_end_s) - OVERLAP_S)
        try:
            read = backend.history(since_s, ended_only=True)
        except SlurmError:
            # If it was too much for one answer, less is better than nothing.
            self._reach_s = max(_SHORTEST_READ_S, self._reach_s // 2)
            raise
        if len(read):
            self._reach_s = self._keep_s
        ended = read.where(read["finished"] & (read["start_s"] != UNKNOWN) & (read["run_s"] >= 0))
        new = self._add(measured(ended.where(_ends_s(ended).argsort(kind="stable"))))
        # The table is nearly in order of end, so a run that came late goes a little late.
        table, oldest_s = self._whole.table, now_s - self._keep_s
        while self._first < self._end and _ends_s(table[self._first]) < oldest_s:
            self._first += 1
        return new

    def _add(self, ended: History) -> History:
        if not len(ended):
            return ended
        if isinstance(ended, MeasuredHistory) != isinstance(self._whole, MeasuredHistory):
            ended = MeasuredHistory.widened(ended)
        self._make_room(ended)
        keys = list(zip(ended["raw_id"].tolist(), ended["start_s"].tolist(), strict=True))
        rows = np.array([self._rows.get(key, -1) for key in keys])
        is_new = rows < 0
        rows[is_new] = np.arange(self._end, self._end + is_new.sum())
        # A short job's end can reach slurmdbd before its owner and limit, so the later read wins.
        self._whole.table[rows] = ended.table
        self._end += int(is_new.sum())
        self._last_end_s = max(self._last_end_s, int(_ends_s(ended).max()))
        self._rows.update(zip(keys, rows.tolist(), strict=True))
        return ended.where(is_new)

    def _make_room(self, more: History) -> None:
        """Copy the table only when it is full, or first needs the agents' columns."""
        if type(more) is type(self._whole) and self._end + len(more) <= len(self._whole):
            return
        kept = (
            self.history
            if type(more) is type(self._whole)
            else MeasuredHistory.widened(self.history)
        )
        table = np.zeros((len(kept) + len(more)) * 5 // 4 + _SPARE_ROWS, more.table.dtype)
        table[: len(kept)] = kept.table
        self._rows = {
            key: row - self._first for key, row in self._rows.items() if row >= self._first
        }
        self._whole, self._first, self._end = type(more)(table), 0, len(kept)


def _ends_s(runs: Any) -> Any:
    return runs["start_s"] + runs["run_s"] + runs["suspended_s"]
