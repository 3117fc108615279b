"""An estimate of a pending job's start, and plans by time limits. future/ makes the estimate."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.factors import order_under
from slurm_advisor.scheduler.forecast import forecast, make_forecaster
from slurm_advisor.scheduler.tables import NEVER, Queue

MOST_AHEAD = 20_000
DRAWS = 19


class Estimate(NamedTuple):
    """The true start should lie in the range four times in five."""

    start_s: int
    earliest_s: int
    latest_s: int


def clear_of_reservations(queue: Queue, index: int, time_s: int, limit_s: int = 0) -> int:
    """Return the first time from then at which reservations let it start on an empty cluster."""
    closures = queue.machine.closures
    if not (closures["end_s"] > time_s).any():
        return time_s
    job = queue.pending.take([index])
    job["limit_s"] = job["run_s"] = limit_s or job["time_min_s"][0] or job["limit_s"][0]
    nothing = {"running": queue.running[:0], "allocated": queue.allocated[:0]}
    start_s = _planned_start(queue._replace(now_s=time_s, pending=job, **nothing), 0)
    return start_s if start_s < NEVER else time_s


def start_by_limits(queue: Queue, index: int) -> int:
    """Return the start, or NEVER, in Slurm's own kind of plan: every job runs to its limit."""
    line, target = in_line(queue, index)
    line.pending["run_s"] = line.pending["limit_s"]
    running = line.running
    running["run_s"] = np.maximum(running["limit_s"], queue.now_s + 1 - running["start_s"])
    return _planned_start(line, target)


def in_line(queue: Queue, index: int) -> tuple[Queue, int]:
    """Copy the queue in the order that our factors give it, up to a job, and find that job."""
    order = order_under(queue.pending, queue.pending["factor"].copy())
    target = int(np.flatnonzero(order == index)[0])
    pending = queue.pending.take(order[: target + 1])
    running = queue.running.take(np.arange(len(queue.running)))
    return queue._replace(pending=pending, running=running), target


def _planned_start(line: Queue, target: int) -> int:
    jobs = line.pending[: target + 1]
    order = np.arange(len(jobs))
    return int(forecast(make_forecaster(line, jobs), jobs, order, line.rules, line.now_s)[target])
