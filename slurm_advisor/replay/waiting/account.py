"""Split waits by their causes. No model of the scheduler takes part.

Each owner's waits are laid end to end and looked at in even intervals. A look stands for the
waiting around it, so the parts add up, and the number of looks does not grow with the record.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints, Table
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import History
from slurm_advisor.replay.waiting.record import RecordedCluster
from slurm_advisor.replay.waiting.sweep import CAUSES, FOR_LARGER_JOB, NO_ROOM

_LOOKS = 100_000  # are shared out by the waiting, and as many again equally among the owners
_GOLDEN = (5**0.5 - 1) / 2


class WaitSpans(NamedTuple):
    rows: Ints  # in the history
    from_s: Ints
    to_s: Ints
    tasks: Ints  # that each stands for


class Waiting(NamedTuple):
    recorded: RecordedCluster
    looks: Table
    waited_s: Floats  # that each look stands for

    @property
    def is_behind_jobs(self) -> Flags:
        return np.isin(self.looks["cause"], (NO_ROOM, FOR_LARGER_JOB))

    def by_cause(self, chosen: Flags | bool = True) -> dict[str, float]:
        """Return the seconds of waiting, of all looks or of some."""
        totals_s = np.bincount(self.looks["cause"], self.waited_s * chosen, len(CAUSES))
        return dict(zip(CAUSES, map(float, totals_s), strict=True))


def account_for(history: History, recorded: RecordedCluster, waits: WaitSpans) -> Waiting:
    rows, times_s, waited_s = _looks(history, waits)
    return Waiting(recorded, recorded.look(rows, times_s), waited_s)


def _looks(history: History, waits: WaitSpans) -> tuple[Ints, Ints, Floats]:
    """An owner is a user in an account and a partition, so that every filter's total is exact."""
    kept = np.flatnonzero(waits.to_s > waits.from_s)
    kept = kept[waits.rows[kept].argsort(kind="stable")]
    columns = (history[name][waits.rows[kept]] for name in ("user", "account", "partition"))
    owners, _ = codes_of(zip(*columns, waits.tasks[kept].tolist(), strict=True))
    kept, owners = kept[owners.argsort(kind="stable")], np.sort(owners)
    lengths_s = (waits.to_s - waits.from_s)[kept]
    own_s, ends_s = np.bincount(owners, lengths_s), lengths_s.cumsum()
    all_s = np.bincount(owners, lengths_s * waits.tasks[kept].astype(float))
    wanted = np.ceil(_LOOKS * (all_s / max(1, all_s.sum()) + 1 / max(1, len(all_s))))
    counts = np.minimum(wanted, own_s).astype(np.int64)
    whose = np.repeat(np.arange(len(counts)), counts)
    numbers = np.arange(len(whose)) - (counts.cumsum() - counts)[whose]
    each_s = (own_s / counts)[whose]
    # A fixed place in each interval could keep time with an array's equal waits.
    into_s = ((numbers + (numbers * _GOLDEN + 0.5) % 1) * each_s).astype(np.int64)
    offsets_s = (own_s.cumsum() - own_s).astype(np.int64)[whose] + into_s
    places = ends_s.searchsorted(offsets_s, "right")
    chosen = kept[places]
    times_s = waits.to_s[chosen] - (ends_s[places] - offsets_s)
    return waits.rows[chosen], times_s, each_s * waits.tasks[chosen]
