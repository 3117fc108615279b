"""Every change to a job or node, recorded before Slurm is asked to make it.

A row is open for as long as it bears on what the job carries now.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple, cast

from slurm_advisor.cluster.store.identity import JobIdentity
from slurm_advisor.model.job import Job
from slurm_advisor.model.loans import own_qos

KEEP_S = 90 * 86_400

JobField = Literal["site_factor", "prefer", "qos"]
# A QOS is written down only while it is a loan QOS, from whose name the job's own follows.
UNSET: Mapping[JobField, str] = {"site_factor": "0", "prefer": "", "qos": ""}
UNKNOWN = "?"  # an old value that Slurm hid
WEIGHT = "weight"  # the field of a row on a node
NODE_PREFIX = "node:"  # and what stands before its name, in place of a job's id


class WriteOutcome(StrEnum):
    INTENDED = "intended"  # Slurm's answer is not known: the job has the old value or the new
    DONE = "done"
    GONE = "gone"  # the job ended, or started, before the write
    REFUSED = "refused"
    OVERRULED = "overruled"  # someone has set another value since
    CLEARED = "cleared"  # someone has emptied the field since


@dataclass(frozen=True, slots=True)
class Change:
    job: JobIdentity
    field: JobField
    old: str
    new: str
    reason: str


def as_in_slurm(field: str, old: str, new: str) -> tuple[str, str]:
    """Return a change's old and new value, with a job's own QOS spelled out."""
    return (old or own_qos(new), new or own_qos(old)) if field == "qos" else (old, new)


@dataclass(frozen=True, slots=True)
class Claim:
    """What the open rows say about one field of one job."""

    rows: tuple[int, ...] = ()
    values: tuple[str, ...] = ()  # ours that it may carry, the latest last; none once overruled
    certain: bool = True  # Slurm has answered each of the rows


Claims = Mapping[tuple[str, JobField], Claim]


class JournalRow(NamedTuple):
    """A row, as `log` shows it."""

    time_s: int
    cluster: str
    job_id: str
    user: str
    field: str
    old: str
    new: str
    reason: str
    outcome: str


def of_job(job_id: str | None) -> tuple[str, tuple[str, ...]]:
    """Return the SQL condition, and its values, for a job with its tasks. None is every job."""
    if job_id is None:
        return "1", ()
    return "job_id = ? OR job_id GLOB ?", (job_id, f"{job_id}[_+]*")


def latest_entries(database: sqlite3.Connection, job_id: str | None, most: int) -> list[JournalRow]:
    """Return them with the oldest first."""
    condition, values = of_job(job_id)
    rows = database.execute(
        f"SELECT {', '.join(JournalRow._fields)} FROM journal WHERE {condition}"
        " ORDER BY id DESC LIMIT ?",
        (*values, most),
    )
    return [JournalRow(*row) for row in rows][::-1]


@dataclass(frozen=True, slots=True)
class Journal:
    database: sqlite3.Connection
    cluster: str

    def has_set_anything(self) -> bool:
        """Say whether it tells of any value on a job."""
        query = "SELECT 1 FROM journal WHERE cluster = ? AND field != ? AND new NOT IN ('0', '')"
        return (
            self.database.execute(f"{query} LIMIT 1", (self.cluster, WEIGHT)).fetchone() is not None
        )

    def claims(self, jobs: Mapping[str, Job]) -> Claims:
        """Return the claims on those of `jobs` that are still the jobs we wrote to."""
        claims: dict[tuple[str, JobField], Claim] = {}
        for job_id, row, field, old, new, outcome in self._open_rows(jobs):
            if outcome == WriteOutcome.CLEARED:
                continue
            possible = {WriteOutcome.INTENDED: (old, new), WriteOutcome.DONE: (new,)}.get(
                outcome, ()
            )
            earlier = claims.get((job_id, field), Claim())
            claims[job_id, field] = Claim(
                (*earlier.rows, row),
                (*earlier.values, *(v for v in possible if v not in (UNSET[field], UNKNOWN))),
                earlier.certain and outcome != WriteOutcome.INTENDED,
            )
        return claims

    def last_factors(self, jobs: Mapping[str, Job], since_s: int) -> dict[str, Change]:
        """Return the last site factor that we have sent since then to each of `jobs`."""
        last = {}
        for *identity, old, new, reason in self.database.execute(
            "SELECT job_id, user, submit_s, restarts, old, new, reason FROM journal"
            " WHERE cluster = ? AND time_s >= ? AND field = 'site_factor' AND outcome != ?"
            " ORDER BY id",
            (self.cluster, since_s, WriteOutcome.REFUSED),
        ):
            job = JobIdentity(*identity)
            if job.job_id in jobs and job.is_still(jobs[job.job_id]):
                last[job.job_id] = Change(job, "site_factor", old, new, reason)
        return last

    def vetoed(self, jobs: Mapping[str, Job]) -> frozenset[str]:
        """Return those of `jobs` from which someone has cleared a value of ours."""
        rows = self._open_rows(jobs)
        return frozenset(job_id for job_id, *_, outcome in rows if outcome == WriteOutcome.CLEARED)

    def _open_rows(self, jobs: Mapping[str, Job]) -> Iterator[tuple[Any, ...]]:
        # By the index, since the rows of months of ended jobs are open too.
        for *identity, row, field, old, new, outcome in self.database.execute(
            "SELECT job_id, user, submit_s, restarts, id, field, old, new, outcome"
            " FROM journal INDEXED BY journal_open WHERE cluster = ? AND open"
            " AND job_id IN (SELECT value FROM json_each(?)) ORDER BY id",
            (self.cluster, json.dumps(list(jobs))),
        ):
            job = JobIdentity(*identity)
            if job.is_still(jobs[job.job_id]):
                yield job.job_id, row, field, old, new, outcome

    def intend(self, changes: Iterable[Change], now_s: int) -> list[int]:
        """Put the changes on disk, and return their rows."""
        return self.insert(((c.job, c.field, c.old, c.new, c.reason) for c in changes), now_s)

    def insert(
        self, changes: Iterable[tuple[JobIdentity, str, str, str, str]], now_s: int
    ) -> list[int]:
        """As `intend`, given each change's subject, field, old and new value, and reason."""
        rows = []
        with self.database:
            for subject, *what in changes:
                inserted = self.database.execute(
                    "INSERT INTO journal (time_s, cluster, job_id, user, submit_s, restarts, field,"
                    " old, new, reason, outcome, open) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)",
                    (now_s, self.cluster, *subject, *what, WriteOutcome.INTENDED),
                )
                rows.append(cast(int, inserted.lastrowid))
        return rows

    def settle(self, answers: Iterable[tuple[int, Change, WriteOutcome]]) -> None:
        """Record Slurm's answers. A change that was made supersedes those before it."""
        with self.database:
            for row, change, outcome in answers:
                if outcome is WriteOutcome.DONE:
                    self.database.execute(
                        "UPDATE journal SET open = 0"
                        " WHERE cluster = ? AND job_id = ? AND field = ? AND open AND id < ?",
                        (self.cluster, change.job.job_id, change.field, row),
                    )
                stands = outcome is WriteOutcome.DONE and change.new != UNSET[change.field]
                self.database.execute(
                    "UPDATE journal SET outcome = ?, open = ? WHERE id = ?", (outcome, stands, row)
                )

    def release(self, *, closed: Sequence[int], taken: Mapping[int, WriteOutcome]) -> None:
        """Give up the rows whose value is gone, noting those that someone else took from us."""
        with self.database:
            self.database.executemany(
                "UPDATE journal SET open = 0 WHERE id = ?", [(row,) for row in closed]
            )
            self.database.executemany(
                "UPDATE journal SET outcome = ? WHERE id = ?",
                [(outcome, row) for row, outcome in taken.items()],
            )

    def prune(self, now_s: int, claims: Claims) -> None:
        """Delete old rows, except those that still bear on a job in the queue."""
        needed = {row for claim in claims.values() for row in claim.rows}
        old = self.database.execute(
            "SELECT id FROM journal WHERE cluster = ? AND time_s < ?",
            (self.cluster, now_s - KEEP_S),
        ).fetchall()
        with self.database:
            self.database.executemany(
                "DELETE FROM journal WHERE id = ?", [row for row in old if row[0] not in needed]
            )
