"""What the advice meant for each job: who was lifted, who lost, and who was left alone."""

import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from slurm_advisor.cluster.store.identity import record_id
from slurm_advisor.cluster.store.journal import KEEP_S, Journal, of_job
from slurm_advisor.model.advice import Advice, JobAdvice
from slurm_advisor.model.job import Job

KEEP_UNMOVED_S = 7 * 86_400
_MOST_SUBMITTED = 100_000


@dataclass(frozen=True, slots=True)
class Effect:
    """One job over all rounds. Starts are forecasts, in Slurm's own order and in ours."""

    cluster: str
    job_id: str  # 12, 12_3, or 12_[] for an array's remainder
    user: str
    submit_s: int
    applied: bool  # False for what an observing daemon would have done
    first_s: int
    last_s: int  # the fields down to `start_after_s` are as of this round
    reason: str
    left_alone: bool = False
    site_factor: int = 0
    prefer: str = ""
    start_before_s: int | None = None
    start_after_s: int | None = None
    lifts: int = 0  # how often it went from no factor to one
    gain_s: int = 0  # the most that one round brought it forward
    loss_s: int = 0  # the most that one round put it back
    lost_before_s: int | None = None  # its starts in that round
    lost_after_s: int | None = None


_COLUMNS = [field.name for field in fields(Effect)]
_LATEST = _COLUMNS[_COLUMNS.index("last_s") : _COLUMNS.index("lifts")]
_UPSERT = f"""
    INSERT INTO effects ({", ".join(_COLUMNS)}) VALUES ({", ".join("?" * len(_COLUMNS))})
    ON CONFLICT (job_id, cluster, submit_s, applied) DO UPDATE SET
        {", ".join(f"{name} = excluded.{name}" for name in _LATEST)},
        lifts = lifts + (excluded.lifts AND site_factor = 0),
        gain_s = max(gain_s, excluded.gain_s),
        loss_s = max(loss_s, excluded.loss_s),
        lost_before_s = CASE WHEN excluded.loss_s > loss_s
            THEN excluded.lost_before_s ELSE lost_before_s END,
        lost_after_s = CASE WHEN excluded.loss_s > loss_s
            THEN excluded.lost_after_s ELSE lost_after_s END
    WHERE NOT (left_alone AND excluded.left_alone AND reason = excluded.reason
        AND excluded.start_after_s IS NULL)
"""


def save_effects(
    journal: Journal, advice: Advice, jobs: Mapping[str, Job], *, applied: bool
) -> None:
    """Add one round. A job that stays left alone for the same reason costs no write."""
    effects = _effects(journal.cluster, advice, jobs, applied)
    with journal.database as database:
        database.executemany(_UPSERT, ([getattr(e, name) for name in _COLUMNS] for e in effects))


def end_lifts(journal: Journal) -> None:
    """Note that our values are taken back, so that the next lift counts as one."""
    with journal.database as database:
        database.execute(
            "UPDATE effects SET site_factor = 0 WHERE cluster = ?1 AND applied AND site_factor AND"
            " last_s = (SELECT max(last_s) FROM effects WHERE cluster = ?1 AND applied AND lifts)",
            (journal.cluster,),
        )


def prune_effects(journal: Journal, now_s: int) -> None:
    with journal.database as database:
        database.execute("DELETE FROM effects WHERE last_s < ?", (now_s - KEEP_S,))
        database.execute(
            "DELETE FROM effects WHERE last_s < ? AND lifts + gain_s + loss_s = 0",
            (now_s - KEEP_UNMOVED_S,),
        )


def effects_of_job(database: sqlite3.Connection, job_id: str) -> list[Effect]:
    """An array brings its tasks. A task with no record of its own gets the remainder's."""
    return _select(database, *of_job(job_id)) or _select(
        database, "job_id = ?", (_remainder(job_id),)
    )


def latest_moved(database: sqlite3.Connection, most: int) -> list[Effect]:
    return _select(database, "lifts + gain_s + loss_s > 0 OR prefer != ''", (), most)


def submitted_between(
    database: sqlite3.Connection, since_s: int, until_s: int
) -> dict[tuple[str, str], tuple[str, int]]:
    """Map the id and user of some such jobs to their cluster and submit time."""
    rows = database.execute(
        "SELECT job_id, user, cluster, submit_s FROM effects WHERE submit_s BETWEEN ? AND ?"
        " ORDER BY submit_s LIMIT ?",
        (since_s, until_s, _MOST_SUBMITTED),
    )
    return {(job_id, user): (cluster, submit_s) for job_id, user, cluster, submit_s in rows}


def _select(
    database: sqlite3.Connection, condition: str, values: tuple[str, ...], most: int = -1
) -> list[Effect]:
    """Return the latest, with the oldest of them first."""
    rows = database.execute(
        f"SELECT {', '.join(_COLUMNS)} FROM effects WHERE {condition}"
        " ORDER BY last_s DESC, rowid DESC LIMIT ?",
        (*values, most),
    )
    found = [Effect(*row) for row in rows][::-1]
    return [replace(e, applied=bool(e.applied), left_alone=bool(e.left_alone)) for e in found]


def _effects(
    cluster: str, advice: Advice, jobs: Mapping[str, Job], applied: bool
) -> Iterator[Effect]:
    def effect(job_id: str, job: Job, reason: str, **rest: Any) -> Effect:
        when = (advice.taken_s, advice.taken_s)
        return Effect(cluster, job_id, job.user, job.submit_s, applied, *when, reason, **rest)

    as_listed = {job.job_id: job for job in jobs.values()}
    left = {
        record_id(as_listed[each.job_id]): each.reason
        for each in advice.left_alone
        if each.job_id in as_listed
    }
    for advised in advice.jobs:
        if job := jobs.get(advised.job_id):
            why_left = left.pop(advised.job_id, "")
            reason, forecast = why_left or advised.reason, _forecast(advised)
            yield effect(advised.job_id, job, reason, left_alone=bool(why_left), **forecast)
    planned = {advised.job_id for advised in advice.jobs}
    for loan in advice.loans:
        if loan.job_id in jobs and loan.job_id not in planned:
            yield effect(loan.job_id, jobs[loan.job_id], loan.reason)
    for job_id, reason in left.items():
        name = _remainder(job_id) if "[" in job_id else job_id
        yield effect(name, jobs[job_id], reason, left_alone=True)


def _forecast(job: JobAdvice) -> dict[str, object]:
    before_s, after_s = job.start_before_s, job.start_after_s
    later_s = 0 if before_s is None or after_s is None else after_s - before_s
    return {
        "site_factor": job.site_factor,
        "prefer": job.prefer,
        "start_before_s": before_s,
        "start_after_s": after_s,
        "lifts": int(job.site_factor > 0),
        "gain_s": max(0, -later_s),
        "loss_s": max(0, later_s),
        "lost_before_s": before_s if later_s > 0 else None,
        "lost_after_s": after_s if later_s > 0 else None,
    }


def _remainder(job_id: str) -> str:
    """Slurm's name for it changes with every task that starts."""
    return f"{job_id.partition('_')[0]}_[]"
