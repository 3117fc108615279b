"""When Slurm alone would have started each job that waited while advice was applied."""

import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from slurm_advisor.cluster.store.journal import KEEP_S, Journal
from slurm_advisor.cluster.store.periods import last_rounds_s


class Delay(NamedTuple):
    """How much later than under Slurm alone a job started, or by now is. Negative is sooner."""

    delay_s: int
    slurm_alone_start_s: int
    basis: str  # one of the three below
    waiting: bool  # then `delay_s` is as of the last round

    def with_start(self, start_s: int) -> "Delay":
        """Return the final figure of a job that is known to have started since the last round."""
        if not self.waiting or self.basis != SHADOW:
            return self
        return self._replace(delay_s=start_s - self.slurm_alone_start_s, waiting=False)


SHADOW = "shadow"
AT_LEAST = "at_least"  # the shadow had not started it by `slurm_alone_start_s`
REPLAY = "replay"  # by `impact`, of a record that the state knows nothing of
NOTICED_S = 60


class Starts(NamedTuple):
    """A row of `delays`."""

    cluster: str
    job_id: str
    user: str
    submit_s: int
    shadow_s: int | None = None  # its start in the shadow
    unstarted_s: int | None = None  # when the shadow last had it waiting
    start_s: int | None = None
    left_s: int | None = None  # when it was first seen to wait no more

    def delay(self, last_round_s: int | None) -> Delay | None:
        """Return nothing for a job that left unstarted, or of which too little is known."""
        waiting = self.left_s is None
        real_s = last_round_s if waiting else self.start_s
        if real_s is None:
            return None
        if self.shadow_s is not None:
            return Delay(real_s - self.shadow_s, self.shadow_s, SHADOW, waiting)
        if self.unstarted_s is not None and self.unstarted_s >= real_s:
            return Delay(real_s - self.unstarted_s, self.unstarted_s, AT_LEAST, waiting)
        return None


class JobDelay(NamedTuple):
    """The one figure that every command gives for a job."""

    cluster: str
    job_id: str
    user: str
    submit_s: int
    delay: Delay

    def moved(self, ahead_s: int) -> "JobDelay":
        """Return it as a clock that is this far ahead would have it."""
        delay = self.delay._replace(slurm_alone_start_s=self.delay.slurm_alone_start_s + ahead_s)
        return self._replace(submit_s=self.submit_s + ahead_s, delay=delay)


_SELECT = f"SELECT {', '.join(Starts._fields)} FROM delays WHERE"


def still_waiting(journal: Journal) -> list[Starts]:
    return _select(journal.database, "left_s IS NULL AND cluster = ?", (journal.cluster,))


def delays_of(database: sqlite3.Connection, job_ids: Iterable[str]) -> list[JobDelay]:
    listed = json.dumps(list(job_ids))
    return _delays(database, "job_id IN (SELECT value FROM json_each(?))", listed)


def delays_on(database: sqlite3.Connection, cluster: str) -> list[JobDelay]:
    """Return those of the jobs that the shadow has started. No other can be late."""
    return _delays(database, "cluster = ? AND shadow_s IS NOT NULL", cluster)


def _delays(database: sqlite3.Connection, condition: str, value: str) -> list[JobDelay]:
    last_s = last_rounds_s(database)
    return [
        JobDelay(row.cluster, row.job_id, row.user, row.submit_s, delay)
        for row in _select(database, condition, (value,))
        if (delay := row.delay(last_s.get(row.cluster)))
    ]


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


def forget_starts(journal: Journal, jobs: Iterable[tuple[str, int]]) -> None:
    """Take the ids and submit times."""
    with journal.database as database:
        database.executemany(
            "DELETE FROM delays WHERE job_id = ? AND submit_s = ? AND cluster = ?",
            ((*job, journal.cluster) for job in jobs),
        )


def prune_delays(journal: Journal, now_s: int) -> None:
    with journal.database as database:
        database.execute("DELETE FROM delays WHERE left_s < ?", (now_s - KEEP_S,))
