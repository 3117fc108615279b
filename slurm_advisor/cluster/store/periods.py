"""When rounds were applied, and when they were only observed."""

import sqlite3
from typing import NamedTuple

from slurm_advisor.cluster.store.journal import Journal

GAP_S = 3600  # a shorter pause, as for a restart, does not end a period


class Period(NamedTuple):
    cluster: str
    applied: bool
    first_s: int  # the times of its first and last rounds
    last_s: int


def note_round(journal: Journal, now_s: int, interval_s: int, *, applied: bool) -> None:
    with journal.database as database:
        extended = database.execute(
            "UPDATE periods SET last_s = ?1"
            " WHERE id = (SELECT max(id) FROM periods WHERE cluster = ?2)"
            " AND applied = ?3 AND last_s BETWEEN ?1 - ?4 AND ?1",
            (now_s, journal.cluster, applied, GAP_S + interval_s),
        )
        if not extended.rowcount:
            database.execute(
                "INSERT INTO periods (cluster, applied, first_s, last_s) VALUES (?1, ?2, ?3, ?3)",
                (journal.cluster, applied, now_s),
            )


def last_rounds_s(database: sqlite3.Connection) -> dict[str, int]:
    """Return when each cluster's last round was. A clock that jumped leaves later times."""
    return dict(database.execute("SELECT cluster, last_s FROM periods ORDER BY id"))


def load_periods(database: sqlite3.Connection) -> list[Period]:
    """Return them with the earliest first."""
    rows = database.execute(f"SELECT {', '.join(Period._fields)} FROM periods ORDER BY first_s")
    return [Period(cluster, bool(applied), *times) for cluster, applied, *times in rows]
