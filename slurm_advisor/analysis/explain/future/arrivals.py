"""The jobs still to come: those of the recent past, shifted in time."""

import numpy as np

from slurm_advisor.analysis.explain.future.known_jobs import KnownJobs
from slurm_advisor.compiled import Ints

_DAY_S = 86_400


class Arrivals:
    """They reach as far ahead as the history reaches back."""

    def __init__(self, known: KnownJobs, rows: Ints, now_s: int) -> None:
        """Draw from those of `rows`, which are in order of eligibility, that came before now."""
        span_s = max(0, now_s - known.since_s)
        self._step_s = _DAY_S if span_s >= 2 * _DAY_S else 1  # to keep the time of day
        self._now_s, self._span_s = now_s, span_s - span_s % self._step_s
        times_s = known.workload.jobs["eligible_s"][rows]
        kept = slice(*times_s.searchsorted((now_s - self._span_s, now_s)))
        self._rows, self._times_s = rows[kept], times_s[kept]

    def __len__(self) -> int:
        return len(self._rows)

    def drawn(self, luck: float, most: int) -> tuple[Ints, Ints]:
        """Return the first rows, and when they arrive. `luck`, from 0 to 1, picks the first."""
        back_s = (1 + int(luck * self._span_s) // self._step_s) * self._step_s
        first = self._times_s.searchsorted(self._now_s - back_s)
        chosen = (first + np.arange(min(most, len(self)))) % max(1, len(self))
        ahead_s = (self._times_s[chosen] + back_s - self._now_s) % max(1, self._span_s)
        return self._rows[chosen], self._now_s + 1 + ahead_s
