"""A history with the columns that only the agent can fill."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from slurm_advisor.model.history import RUN, History, Run

# Totals over a run, NaN where unknown. `cpu_wait_s` is time spent ready to run, with no CPU free.
AGENT_COLUMNS = ("cpu_wait_s", "page_faults", "cache_misses")
_MEASURED_RUN = np.dtype(RUN.descr + [(name, np.float64) for name in AGENT_COLUMNS])


@dataclass(frozen=True, slots=True, eq=False)
class MeasuredHistory(History):
    @classmethod
    def widened(cls, history: History) -> Self:
        """Return a copy that has the agent's columns."""
        table = np.empty(len(history), _MEASURED_RUN)
        for name in AGENT_COLUMNS:
            table[name] = np.nan
        for name in history.table.dtype.names or ():
            table[name] = history[name]
        return cls(table)

    def __iter__(self) -> Iterator[Run]:
        return map(Run._make, self.table[list(Run._fields)].tolist())
