"""A part of a heterogeneous job waits for whatever stops any of its parts, or several together."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.het_numbers import het_numbers
from slurm_advisor.model.history import UNKNOWN, History


class HetParts:
    """`history` has a further row for the parts of a job that share a partition. It never ran."""

    def __init__(self, history: History, count: int, *, is_pool: bool) -> None:
        """Only the first `count` rows are jobs."""
        hets = het_numbers(history["job_id"][:count].tolist())
        sharing = defaultdict(list)
        for row in np.flatnonzero(hets).tolist():
            sharing[hets[row], history["partition"][row]].append(row)
        groups = [rows for rows in sharing.values() if len(rows) > 1]
        joint = [_joint(history.table[rows], is_pool) for rows in groups]
        self.history = History(np.concatenate((history.table, *joint))) if joint else history
        self._hets = np.zeros(len(self.history), np.int64)
        self._hets[:count], self._hets[len(history) :] = hets, hets[[rows[0] for rows in groups]]
        rows = np.flatnonzero(self._hets)
        self._rows = rows[self._hets[rows].argsort(kind="stable")]
        self._bounds = self._hets[self._rows].searchsorted(np.arange(hets.max(initial=0) + 2))

    def look(self, alone: Callable[[Ints, Ints], Table], rows: Ints, times_s: Ints) -> Table:
        """Widen `alone`, which gives a table of LOOK. The causes are numbered firmest first."""
        hets = self._hets[rows]
        counts = np.diff(self._bounds)[hets]
        asking = np.repeat(np.arange(len(rows)), counts)
        offsets = np.arange(len(asking)) - (counts.cumsum() - counts)[asking]
        others = self._rows[self._bounds[hets[asking]] + offsets]
        looks = alone(np.append(rows, others), np.append(times_s, times_s[asking]))
        looks, theirs = looks[: len(rows)], looks[len(rows) :]
        firmest = np.lexsort((theirs["cause"], asking))[offsets == 0]
        for field in ("cause", "counter"):
            looks[field][counts > 0] = theirs[field][firmest]
        return looks


def _joint(parts: Table, is_pool: bool) -> Table:
    """Ask for all their nodes, each with what the smallest part takes of one."""
    joint, nodes = parts[:1].copy(), parts["nodes"]
    for name in ("cpus", "memory_mib", "gpus", "shards"):
        amounts = parts[name].clip(0)
        is_spread = is_pool or not nodes.all()
        joint[name] = amounts.sum() if is_spread else (amounts // nodes).min() * nodes.sum()
    for name in ("constraint", "gpu_type", "exclusive"):
        if len(set(parts[name].tolist())) > 1:
            joint[name] = type(parts[name].tolist()[0])()
    joint["nodes"], joint["start_s"], joint["run_s"] = nodes.sum() * nodes.all(), UNKNOWN, UNKNOWN
    return joint
