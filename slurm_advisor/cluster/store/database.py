"""One private SQLite file in the state folder."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from slurm_advisor.cluster.store.folder import StateError, open_private, writer_lock
from slurm_advisor.cluster.store.folder import state_folder as state_folder
from slurm_advisor.errors import InputError

DATABASE_NAME = "state.sqlite"
DAMAGED_NAME = "state.sqlite.damaged"

_Result = TypeVar("_Result")

# The file itself may well be sound after these.
_PASSING_FAULTS = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM),
)

# By the version that each leads to from the one before. A released entry never changes.
MIGRATIONS = {
    2: """
    CREATE TABLE journal (
        id INTEGER PRIMARY KEY,
        time_s INTEGER NOT NULL,
        cluster TEXT NOT NULL,
        job_id TEXT NOT NULL,
        user TEXT NOT NULL,
        submit_s INTEGER NOT NULL,
        restarts INTEGER NOT NULL,
        field TEXT NOT NULL,
        old TEXT NOT NULL,
        new TEXT NOT NULL,
        reason TEXT NOT NULL,
        outcome TEXT NOT NULL,
        open INTEGER NOT NULL
    );
    CREATE INDEX journal_open ON journal (cluster, job_id, field) WHERE open;
    CREATE INDEX journal_age ON journal (cluster, time_s);
    CREATE TABLE ledger (
        cluster TEXT NOT NULL,
        job_id TEXT NOT NULL,
        user TEXT NOT NULL,
        submit_s INTEGER NOT NULL,
        restarts INTEGER NOT NULL,
        entry TEXT NOT NULL,
        PRIMARY KEY (cluster, job_id)
    );
    CREATE TABLE effects (
        cluster TEXT NOT NULL,
        job_id TEXT NOT NULL,
        user TEXT NOT NULL,
        submit_s INTEGER NOT NULL,
        applied INTEGER NOT NULL,
        first_s INTEGER NOT NULL,
        last_s INTEGER NOT NULL,
        reason TEXT NOT NULL,
        left_alone INTEGER NOT NULL,
        site_factor INTEGER NOT NULL,
        prefer TEXT NOT NULL,
        start_before_s INTEGER,
        start_after_s INTEGER,
        lifts INTEGER NOT NULL,
        gain_s INTEGER NOT NULL,
        loss_s INTEGER NOT NULL,
        lost_before_s INTEGER,
        lost_after_s INTEGER,
        PRIMARY KEY (job_id, cluster, submit_s, applied)
    );
    CREATE INDEX effects_age ON effects (last_s);
    CREATE INDEX effects_unmoved ON effects (last_s) WHERE lifts + gain_s + loss_s = 0;
    CREATE TABLE usage (
        cluster TEXT NOT NULL,
        raw_id INTEGER NOT NULL,
        node TEXT NOT NULL,
        seen_s REAL NOT NULL,
        span_s REAL NOT NULL,
        cpu_time_s REAL NOT NULL,
        used_memory_mib REAL NOT NULL,
        io_bytes REAL,
        cpu_wait_s REAL,
        page_faults REAL,
        cache_misses REAL,
        PRIMARY KEY (cluster, raw_id, node)
    );
    CREATE INDEX usage_age ON usage (seen_s);
    """,
    4: """
    CREATE TABLE shadow (
        cluster TEXT PRIMARY KEY,
        version INTEGER NOT NULL,
        record BLOB NOT NULL
    );
    CREATE TABLE periods (
        id INTEGER PRIMARY KEY,
        cluster TEXT NOT NULL,
        applied INTEGER NOT NULL,
        first_s INTEGER NOT NULL,
        last_s INTEGER NOT NULL
    );
    INSERT INTO periods (cluster, applied, first_s, last_s)
        SELECT cluster, applied, min(first_s), max(last_s) FROM (
            SELECT cluster, applied, first_s, last_s FROM effects
            UNION ALL
            SELECT cluster, 1, time_s, time_s FROM journal
            WHERE field != 'weight' AND new NOT IN ('0', '')
        ) GROUP BY cluster, applied, first_s / 86400 ORDER BY max(last_s);
    CREATE TABLE delays (
        cluster TEXT NOT NULL,
        job_id TEXT NOT NULL,
        user TEXT NOT NULL,
        submit_s INTEGER NOT NULL,
        due_s INTEGER,
        shadow_s INTEGER,
        unstarted_s INTEGER,
        start_s INTEGER,
        left_s INTEGER,
        PRIMARY KEY (job_id, cluster, submit_s)
    );
    CREATE INDEX delays_age ON delays (left_s);
    """,
}


class DamagedStateError(StateError, InputError):
    pass


@contextmanager
def open_for_writing(folder: Path, wait_s: float = 0) -> Iterator[sqlite3.Connection]:
    """Hold the writer's lock, creating or upgrading the state as needed."""
    path = folder / DATABASE_NAME
    with writer_lock(folder, wait_s), _explained(path):
        if not path.exists():
            # SQLite says why, if this fails.
            with suppress(OSError):
                os.close(open_private(path))
        with closing(sqlite3.connect(path)) as database:
            _migrate(database, path)
            yield database


def even_unjournalled(
    folder: Path, wait_s: float, work: Callable[[sqlite3.Connection], _Result]
) -> tuple[_Result, StateError | None]:
    """Do the work on the state, or else on a copy that is thrown away. Then also return why."""
    try:
        with open_for_writing(folder, wait_s) as database:
            return work(database), None
    except StateError as error:
        fault = error
    with _open_scratch(folder, wait_s) as database:
        return work(database), fault


@contextmanager
def _open_scratch(folder: Path, wait_s: float) -> Iterator[sqlite3.Connection]:
    """Stand in for state that cannot be written, with the open rows if they can be read."""
    with ExitStack() as stack:
        with suppress(StateError):
            stack.enter_context(writer_lock(folder, wait_s))
        scratch = stack.enter_context(closing(sqlite3.connect(":memory:")))
        _migrate(scratch, folder)
        with suppress(StateError, OSError), open_for_reading(folder) as database, scratch:
            for row in database.execute("SELECT * FROM journal WHERE open"):
                scratch.execute(f"INSERT INTO journal VALUES ({', '.join('?' * len(row))})", row)
        yield scratch


def check_writable(folder: Path) -> None:
    """Raise StateError unless a write gets through."""
    with open_for_writing(folder) as database:
        database.execute(f"PRAGMA user_version = {max(MIGRATIONS)}")


def set_aside(folder: Path) -> Path:
    """Make way for a new state file, keeping the damaged one."""
    with writer_lock(folder):
        (folder / f"{DATABASE_NAME}-journal").unlink(missing_ok=True)
        return (folder / DATABASE_NAME).replace(folder / DAMAGED_NAME)


@contextmanager
def open_for_reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """Open the state without creating or upgrading any file. Missing state reads as empty."""
    path = folder / DATABASE_NAME
    with _explained(path), closing(sqlite3.connect(":memory:")) as copy:
        if path.exists():
            # Not mode=ro, which could not roll back the transaction of a killed writer.
            uri = f"{path.absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(uri, uri=True)) as database:
                if _version(database, path) == max(MIGRATIONS):
                    yield database
                    return
                database.backup(copy)
        _migrate(copy, path)
        yield copy


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING_FAULTS:
            raise StateError(f"{path}: {error}") from None
        raise DamagedStateError(
            f"{path}: the state file is damaged ({error}); move it away: revert works without it"
        ) from None


def _version(database: sqlite3.Connection, path: Path) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > max(MIGRATIONS):
        raise InputError(
            f"{path}: state version {version} is newer than this release reads"
            f" ({max(MIGRATIONS)}); upgrade slurm-advisor"
        )
    if version and version not in MIGRATIONS:
        raise InputError(
            f"{path}: no release wrote state version {version}; move it away: revert works"
            " without it"
        )
    return version


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    found = _version(database, path)
    for version, script in MIGRATIONS.items():
        if version > found:
            database.executescript(f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT;")
