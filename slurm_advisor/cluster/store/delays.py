"""When Slurm alone would have started each job that waited while advice was applied."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

from slurm_advisor.cluster.store.journal import KEEP_S, Journal


class Delay(NamedTuple):
    """How much later than under Slurm alone a job started, or by now is. Negative is sooner."""

    delay_s: int
    slurm_alone_start_s: int
    basis: str  # one of the four below
    waiting: bool


SHADOW = "shadow"
AT_LEAST = "at_least"  # the shadow had not started it by `slurm_alone_start_s`
FORECAST = "forecast"
REPLAY = "replay"  # by `impact`, where the daemon kept none
NOTICED_S = 60


class Starts(NamedTuple):
    """A row of `delays`."""

    cluster: str
    job_id: str
    user: str
    submit_s: int
    due_s: int | None = None  # the earliest start that a forecast of Slurm's own order gave it
    shadow_s: int | None = None  # its start in the shadow
    unstarted_s: int | None = None  # when the shadow last had it waiting
    start_s: int | None = None
    left_s: int | None = None  # when it was first seen to wait no more

    @property
    def is_blank(self) -> bool:
        return self.due_s is self.shadow_s is self.unstarted_s is None

    def moved(self, ahead_s: int) -> "Starts":
        """Return it as a clock that is this far ahead would have it."""
        times_s: list[Any] = [each_s and each_s + ahead_s for each_s in self[3:]]
        return Starts(self.cluster, self.job_id, self.user, *times_s)

    def delay(self, now_s: int) -> Delay | None:
        """Return nothing for a job that left unstarted, or of which too little is known."""
        waiting = self.left_s is None
        real_s = now_s if waiting else self.start_s
        if real_s is None:
            return None
        if self.shadow_s is not None:
            return Delay(real_s - self.shadow_s, self.shadow_s, SHADOW, waiting)
        if self.unstarted_s is not None and self.unstarted_s >= real_s:
            return Delay(real_s - self.unstarted_s, self.unstarted_s, AT_LEAST, waiting)
        if self.due_s is None:
            return None
        due_s = max(self.due_s, self.unstarted_s or 0)
        is_early = waiting and real_s - due_s < NOTICED_S
        return None if is_early else Delay(real_s - due_s, due_s, FORECAST, waiting)


_SELECT = f"SELECT {', '.join(Starts._fields)} FROM delays WHERE"


def still_waiting(journal: Journal) -> list[Starts]:
    return _select(journal.database, "left_s IS NULL AND cluster = ?", (journal.cluster,))


def starts_of(database: sqlite3.Connection, job_ids: Iterable[str]) -> list[Starts]:
    listed = json.dumps(list(job_ids))
    return _select(database, "job_id IN (SELECT value FROM json_each(?))", (listed,))


def shadowed(database: sqlite3.Connection, cluster: str) -> list[Starts]:
    """Return the jobs that the shadow has started."""
    return _select(database, "cluster = ? AND shadow_s IS NOT NULL", (cluster,))


def _select(database: sqlite3.Connection, condition: str, values: tuple[str, ...]) -> list[Starts]:
    return [Starts(*row) for row in database.execute(f"{_SELECT} {condition}", values)]


def save_starts(
    journal: Journal,
    rows: Iterable[Starts],
    real_starts: Iterable[tuple[str, int, int]],
    shadow_starts: Iterable[tuple[str, int, int | None]],
    shadow_ran_s: int,
) -> None:
    """Replace `rows`. The starts, by id and submit time, are for jobs that wait no more."""
    gone = "job_id = ?1 AND submit_s = ?2 AND cluster = ?4 AND left_s IS NOT NULL"
    with journal.database as database:
        database.executemany(
            f"INSERT OR REPLACE INTO delays ({', '.join(Starts._fields)})"
            f" VALUES ({', '.join('?' * len(Starts._fields))})",
            rows,
        )
        database.executemany(
            f"UPDATE delays SET start_s = ?3 WHERE {gone} AND start_s IS NULL",
            ((*each, journal.cluster) for each in real_starts),
        )
        database.executemany(
            f"UPDATE delays SET shadow_s = ?3, unstarted_s = ?5 WHERE {gone}",
            (
                (*job, start_s, journal.cluster, shadow_ran_s if start_s is None else None)
                for *job, start_s in shadow_starts
            ),
        )


def prune_delays(journal: Journal, now_s: int) -> None:
    with journal.database as database:
        database.execute("DELETE FROM delays WHERE left_s < ?", (now_s - KEEP_S,))
