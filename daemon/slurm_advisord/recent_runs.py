"""Keep the history up to date without reading it all again."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.measured import joined

OVERLAP_S = 600  # records reach slurmdbd late, and not in order
_SHORTEST_READ_S = 3600


class RecentRuns:
    """The runs that ended in the last `days`."""

    def __init__(self, days: int) -> None:
        self.days, self.history = days, History.of()
        self._keep_s = self._reach_s = days * 86_400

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
        ends_s = _ends_s(self.history)
        since_s = now_s - self._reach_s
        if len(ends_s):
            since_s = max(since_s, min(now_s, int(ends_s.max())) - OVERLAP_S)
        try:
            read = backend.history(since_s, ended_only=True)
        except SlurmError:
            # If it was too much for one answer, less is better than nothing.
            self._reach_s = max(_SHORTEST_READ_S, self._reach_s // 2)
            raise
        if len(read):
            self._reach_s = self._keep_s
        ended = read.where(read["finished"] & (read["start_s"] != UNKNOWN) & (read["run_s"] >= 0))
        earliest_s = _ends_s(ended).min(initial=since_s) - OVERLAP_S
        is_recent = ends_s >= earliest_s
        recent_keys, read_keys = _keys(self.history.where(is_recent)), _keys(ended)
        known, read_again = set(recent_keys), set(read_keys)
        new = ended.where(np.array([key not in known for key in read_keys], bool))
        kept = ends_s >= now_s - self._keep_s
        # A short job's end can reach slurmdbd before its owner and limit, so the later read wins.
        kept[is_recent] &= np.array([key not in read_again for key in recent_keys], bool)
        if len(ended) or not kept.all():
            self.history = joined(self.history.where(kept), measured(ended))
        return new


def _ends_s(history: History) -> NDArray[np.int64]:
    ends_s: NDArray[np.int64] = history["start_s"] + history["run_s"]
    return ends_s


def _keys(history: History) -> list[tuple[int, int]]:
    return list(zip(history["raw_id"].tolist(), history["start_s"].tolist(), strict=True))
