"""Make the jobs that still wait or run count, or a held-back job would pass for a gain."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.shadow.jobs import MOST_PENDING, MOST_TASKS
from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.scheduler.record import ends_of


class Closed(NamedTuple):
    history: History
    end_s: int  # of the record
    is_cut: bool  # the record ends while jobs wait or run
    waiting: Flags  # by row


def closed(history: History, now_s: int | None) -> Closed:
    """Start the waiting jobs at the end of the record, and give all a run time.

    Waits are counted only up to that end, so a guessed run time matters only where Slurm alone
    would have started its job sooner.
    """
    end_s = int(ends_of(history).max(initial=0)) if now_s is None else now_s
    has_unfinished = not history["finished"].all()
    history = _task_by_task(history) if has_unfinished else history
    unfinished, started = ~history["finished"], history["start_s"] != UNKNOWN
    # One that was never eligible has a time of leaving, though it is still there.
    waiting = unfinished & ~started & (history["cancelled_s"] == 0)
    waiting &= history["eligible_s"] <= end_s
    if not has_unfinished:
        return Closed(history, end_s, False, waiting)
    table, rows = history.table, np.flatnonzero(waiting | (unfinished & started))
    table["run_s"][rows] = np.maximum(table["run_s"][rows] + 1, _likely_runs_s(history, rows))
    table["start_s"][waiting], table["finished"] = end_s, True
    return Closed(history, end_s, bool(len(rows)), waiting)


def _task_by_task(history: History) -> History:
    """Return a copy in which an array's row of waiting tasks has a row for each of the first."""
    tasks = np.where(history["finished"], 1, history["tasks"].clip(1, MOST_TASKS))
    if (tasks - 1).sum() > MOST_PENDING:
        tasks = 1 + (tasks - 1) * MOST_PENDING // (tasks - 1).sum()
    return history.where(np.repeat(np.arange(len(history)), tasks))


def _likely_runs_s(history: History, rows: Ints) -> Ints:
    """Return the mean of the user's ended runs with the same limit, or else that limit."""
    kinds, names = codes_of(zip(history["user"], history["limit_s"].tolist(), strict=True))
    ended = history["finished"] & (history["run_s"] > 0)
    counts, totals_s = (
        np.bincount(kinds[ended], weights, len(names))[kinds[rows]]
        for weights in (None, history["run_s"][ended])
    )
    runs_s = np.where(counts, totals_s / counts.clip(1), history["limit_s"][rows])
    return runs_s.clip(1).astype(np.int64)
