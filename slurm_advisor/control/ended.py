"""Finish a revert: watch borrowers and ended jobs with our values, and clear any that is requeued.

A state folder has one watcher at most. Every revert adds its jobs to that watcher's list.
"""

import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import NamedTuple

from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.database import even_unjournalled
from slurm_advisor.cluster.store.folder import (
    BusyError,
    Flag,
    StateError,
    daemon_runs,
    state_folder,
    watcher_lock,
)
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.cluster.store.watched import WatchedJobs
from slurm_advisor.control.backfill import confirm_factors
from slurm_advisor.control.reconcile import reconcile
from slurm_advisor.control.revert import borrowers, left_on_ended
from slurm_advisor.control.write_plan import WritePlan, plan_revert
from slurm_advisor.control.writes import Round, Written, carry_out, check_rights
from slurm_advisor.errors import AdvisorError
from slurm_advisor.model.settings import Settings

LONGEST_WATCH_S = 3600  # of one ended job; MinJobAge is five minutes by default
_POLL_S = 2  # a requeued job cannot start for two minutes
LOAN_POLL_S = 45  # a borrower may run for days
_LONGEST_FAULT_S = 120
_LOCK_WAIT_S = 30


class _Look(NamedTuple):
    written: tuple[Written, ...]
    ended: set[str]
    borrowing: frozenset[str]


def watched_in_words(done: Round) -> str:
    counts = {"ended job": len(done.ended), "borrower": len(done.borrowing - done.ended)}
    return " and ".join(f"{n:,} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)


def watch_in_background(settings: Settings, done: Round, options: Sequence[str]) -> str:
    """Leave the jobs to the watcher, starting `revert` with these options if there is none.

    Return what to tell.
    """
    watched = WatchedJobs(state_folder(settings.state_dir), done.cluster)
    jobs = watched_in_words(done)
    command = [sys.executable, "-P", "-m", "slurm_advisor", "revert", *options]
    try:
        watched.add(done.to_watch)
        with watcher_lock(watched.folder) as lock:
            # It holds the lock from its first instant, as its standard input.
            pid = subprocess.Popen(
                [*command, f"--watch={done.cluster}"],
                stdin=lock,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            ).pid
        who = f"process {pid}"
    except BusyError:
        who = "the watcher of an earlier revert"
    except StateError:
        return f"{jobs} could be requeued with our values; revert again if one is"
    return f"{who} watches {jobs} until Slurm forgets them, and clears any requeued"


def be_the_watcher(backend: Backend, settings: Settings, cluster: str) -> None:
    """Run in the process that `watch_in_background` started."""
    watched = WatchedJobs(state_folder(settings.state_dir), cluster)
    with os.fdopen(sys.stdin.fileno(), "rb"):
        _watch(backend, watched)
    _watch_latecomers(backend, watched)


def watch_here(backend: Backend, settings: Settings, done: Round) -> list[Written]:
    """Return once Slurm has forgotten the jobs, or they have come back and been cleared."""
    watched = WatchedJobs(state_folder(settings.state_dir), done.cluster)
    watched.add(done.to_watch)
    with watcher_lock(watched.folder, inf):
        written = _watch(backend, watched)
    return written + _watch_latecomers(backend, watched)


def _watch_latecomers(backend: Backend, watched: WatchedJobs) -> list[Written]:
    """A revert that found the lock held, just as we finished, counts on us."""
    written = []
    with suppress(BusyError):
        while watched.job_ids():
            with watcher_lock(watched.folder):
                written += _watch(backend, watched)
    return written


def _watch(backend: Backend, watched: WatchedJobs) -> list[Written]:
    """The caller holds the watcher's lock."""
    written, given_up, since = list[Written](), set[str](), dict[str, float]()
    answered, lent, looked = time.monotonic(), set[str](), -inf
    while job_ids := watched.job_ids():
        since = {job_id: since.get(job_id, time.monotonic()) for job_id in job_ids}
        time.sleep(_POLL_S)
        is_due = time.monotonic() - looked > LOAN_POLL_S and not lent.isdisjoint(job_ids)
        if job_ids <= lent and not is_due:
            continue
        finished = {job for job in job_ids if time.monotonic() - since[job] > LONGEST_WATCH_S}
        given_up |= finished
        try:
            is_due = is_due or bool(job_ids - lent - jobs_by_id(backend.ended_jobs()).keys())
            if is_due and watched.folder.exists():
                looked, clear = time.monotonic(), partial(_clear, backend, job_ids)
                look, _ = even_unjournalled(watched.folder, _LOCK_WAIT_S, clear)
                borrowing = frozenset() if _has_rounds(watched) else look.borrowing
                written += look.written
                finished |= job_ids - look.ended - borrowing
                lent = (lent | borrowing) & (job_ids - finished)
                since |= dict.fromkeys(borrowing, looked)
            answered = time.monotonic()
        except AdvisorError:
            if time.monotonic() - answered > _LONGEST_FAULT_S:
                raise
        watched.remove(finished)
    if given_up:
        raise AdvisorError(
            f"Slurm still keeps the ended job {min(given_up)}; revert again if it is requeued"
        )
    return written


def _has_rounds(watched: WatchedJobs) -> bool:
    """A daemon that applies again takes loans back itself, and leaves us its own when it stops."""
    folder = watched.folder
    return Flag.APPLYING.is_up(folder) and not Flag.PAUSED.is_up(folder) and daemon_runs(folder)


def _clear(backend: Backend, job_ids: Collection[str], database: sqlite3.Connection) -> _Look:
    """Clear those that are back in the queue."""
    before = jobs_by_id(backend.ended_jobs()).keys()
    snapshot = backend.snapshot()
    check_rights(snapshot)
    journal, queue = reconcile(database, snapshot, note_vetoes=False)
    changes = plan_revert(queue, all_hidden=False).changes
    plan = WritePlan([change for change in changes if change.job.job_id in job_ids], [])
    done = Round(journal.cluster, carry_out(backend, journal, plan, snapshot.taken_s), (), ())
    done = confirm_factors(backend, journal, snapshot, done, snapshot.taken_s)
    # One that is requeued during these reads is in neither, and is left for the next poll.
    ended = before | {skip.job_id for skip in left_on_ended(backend, journal)}
    return _Look(done.written, ended, borrowers(queue))
