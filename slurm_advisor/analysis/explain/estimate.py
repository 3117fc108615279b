"""When a pending job should start. `explain` and its benchmark both ask `estimate_start`."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.factors import order_under
from slurm_advisor.advise.prediction.interface import Predictor
from slurm_advisor.analysis.explain.draws import draw_runs
from slurm_advisor.analysis.explain.playout import UNDECIDED, play
from slurm_advisor.compiled import Ints
from slurm_advisor.scheduler.forecast import forecast, make_forecaster
from slurm_advisor.scheduler.tables import NEVER, Queue

MOST_AHEAD = 5000
_BEHIND = 100  # later jobs that are played too, since they take gaps
DRAWS = 15
_WORK = 10_000_000  # for one draw, in jobs tested times nodes
# The draws know neither the jobs still to come nor runs unlike any before, so we widen their
# range: its near end by a factor, and its far end part of the way to the plan by time limits.
_NEAR_FACTOR = 0.7
_TOWARD_LIMITS = 0.25  # on a log scale
_OVERTAKEN = 0.5  # more for the far end, where fair-share lets every newcomer pass the job
_PASS_LAG_S = 60  # Slurm's passes do not follow each end at once


class Estimate(NamedTuple):
    """The true start should lie in the range four times in five."""

    start_s: int
    earliest_s: int
    latest_s: int


def estimate_start(
    queue: Queue, predictor: Predictor, index: int, seed: int = 0, draws: int = DRAWS
) -> Estimate | None:
    """Estimate the start of `queue.pending[index]`. None if it lies too deep, or finds no room."""
    line, target = in_line(queue, index, _BEHIND)
    if target > MOST_AHEAD:
        return None
    drawn_s = _drawn_starts(line, predictor, target, seed, draws).tolist()
    waits_s = (
        np.array([clear_of_reservations(queue, index, each) for each in drawn_s]) - queue.now_s
    )
    if waits_s.max() >= NEVER - queue.now_s:
        return None
    low_s, middle_s, high_s = np.quantile(waits_s, (0.1, 0.5, 0.9))
    if queue.now_s + high_s < (by_limits_s := start_by_limits(queue, index)) < NEVER:
        high_s = high_s ** (1 - _TOWARD_LIMITS) * (by_limits_s - queue.now_s) ** _TOWARD_LIMITS
    high_s *= 1 + _OVERTAKEN * queue.fair_share_part * (1 - queue.pending["fair_share"][index])
    spans_s = (middle_s, low_s * _NEAR_FACTOR, high_s + _PASS_LAG_S)
    times_s = (queue.now_s + round(span_s) for span_s in spans_s)
    return Estimate(*(clear_of_reservations(queue, index, time_s) for time_s in times_s))


def clear_of_reservations(queue: Queue, index: int, time_s: int, limit_s: int = 0) -> int:
    """Return the first time from then at which reservations let it start on an empty cluster."""
    closures = queue.machine.closures
    if not (closures["end_s"] > time_s).any():
        return time_s
    job = queue.pending.take([index])
    job["limit_s"] = job["run_s"] = limit_s or job["time_min_s"][0] or job["limit_s"][0]
    nothing = {"running": queue.running[:0], "held": queue.held[:0]}
    start_s = _planned_start(queue._replace(now_s=time_s, pending=job, **nothing), 0)
    return start_s if start_s < NEVER else time_s


def start_by_limits(queue: Queue, index: int) -> int:
    """Return the start, or NEVER, in Slurm's own kind of plan: every job runs to its limit."""
    line, target = in_line(queue, index)
    line.pending["run_s"] = line.pending["limit_s"]
    running = line.running
    running["run_s"] = np.maximum(running["limit_s"], queue.now_s + 1 - running["start_s"])
    return _planned_start(line, target)


def in_line(queue: Queue, index: int, behind: int = 0) -> tuple[Queue, int]:
    """Copy the queue in the order that our factors give it, up to a job, and find that job."""
    order = order_under(queue.pending, queue.pending["factor"].copy())
    target = int(np.flatnonzero(order == index)[0])
    pending = queue.pending.take(order[: target + 1 + behind])
    running = queue.running.take(np.arange(len(queue.running)))
    return queue._replace(pending=pending, running=running), target


def _drawn_starts(line: Queue, predictor: Predictor, target: int, seed: int, draws: int) -> Ints:
    pending, running = line.pending, line.running
    # One user's jobs run long or short together, and each user's draws cover the whole range.
    rng, shape = np.random.default_rng(seed), (draws, len(line.users))
    luck = (rng.random(shape).argsort(axis=0) + rng.random(shape)) / draws
    none_s, elapsed_s = np.zeros(len(pending), np.int64), line.now_s - running["start_s"]
    pending_s = draw_runs(predictor, pending, none_s, luck[:, pending["user"]])
    running_s = draw_runs(predictor, running, elapsed_s, luck[:, running["user"]])
    passes = _WORK // (min(len(pending), max(1, line.rules.depth)) * len(line.machine.lanes))
    starts_s = np.empty(draws, np.int64)
    for draw in range(draws):
        pending["run_s"], running["run_s"] = pending_s[draw], running_s[draw]
        start_s = play(line, target, passes) if passes else UNDECIDED
        if start_s == UNDECIDED:  # too much to play out: one plan by these run times must do
            start_s, passes = _planned_start(line, target), passes // 2
        starts_s[draw] = start_s
    return starts_s


def _planned_start(line: Queue, target: int) -> int:
    jobs = line.pending[: target + 1]
    order = np.arange(len(jobs))
    return int(forecast(make_forecaster(line, jobs), jobs, order, line.rules, line.now_s)[target])
