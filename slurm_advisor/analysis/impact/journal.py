"""What the state says of a cluster's advice, on the clock of the history at hand."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.cluster.store.database import open_for_reading
from slurm_advisor.cluster.store.delays import JobDelay, delays_on
from slurm_advisor.cluster.store.effects import submitted_between
from slurm_advisor.cluster.store.periods import Period, load_periods
from slurm_advisor.model.history import History

_ZONE_STEP_S, _WIDEST_ZONE_S = 900, 14 * 3600


class Advised(NamedTuple):
    periods: Sequence[Period] = ()
    delays: Sequence[JobDelay] | None = None  # none where the state tells of no round


def advice_on(folder: Path, cluster: str) -> Advised:
    with open_for_reading(folder) as database:
        return _advised(database, cluster, 0)


def advice_in(folder: Path, history: History) -> Advised:
    """A dump names no cluster and no time zone, so look for its jobs in the state."""
    submits_s = history["submit_s"]
    with open_for_reading(folder) as database:
        if not len(history) or not load_periods(database):
            return Advised()
        span_s = int(submits_s.min()) - _WIDEST_ZONE_S, int(submits_s.max()) + _WIDEST_ZONE_S
        known = submitted_between(database, *span_s)
        clocks = Counter[tuple[str, int]]()
        for row, job in enumerate(zip(history["job_id"], history["user"], strict=True)):
            if found := known.get(job):
                ahead_s = int(submits_s[row]) - found[1]
                if ahead_s % _ZONE_STEP_S == 0 and abs(ahead_s) <= _WIDEST_ZONE_S:
                    clocks[found[0], ahead_s] += 1
        return _advised(database, *clocks.most_common(1)[0][0]) if clocks else Advised()


def _advised(database: sqlite3.Connection, cluster: str, ahead_s: int) -> Advised:
    periods = [
        each._replace(first_s=each.first_s + ahead_s, last_s=each.last_s + ahead_s)
        for each in load_periods(database)
        if each.cluster == cluster
    ]
    delays = [each.moved(ahead_s) for each in delays_on(database, cluster)]
    return Advised(periods, delays if periods else None)
