"""Play Slurm forward from a live queue until one job starts. Jobs end when told."""

import numpy as np

from slurm_advisor.compiled import Table
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.event_loop import EVENTS, EventLoop, Hook, Timing, controller_for
from slurm_advisor.scheduler.line import places_of
from slurm_advisor.scheduler.outages import Reopenings
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.state import make_state
from slurm_advisor.scheduler.tables import NEVER, Queue

UNDECIDED = -1
_OVERRUN_S = 60  # how much longer we expect of a job that is past its limit


def starts_now(queue: Queue, target: int) -> bool:
    """Say whether Slurm's next pass over `queue.pending`, in that order, starts this row."""
    line = queue._replace(pending=queue.pending[: target + 1])
    loop = _loop(line, target, main_runs=not queue.rules.depth)
    loop.advance(1)
    return _start_of_watched(loop) == queue.now_s


def play(queue: Queue, target: int, ends: int) -> int:
    """Return a row's start if each job runs its `run_s`; NEVER; or UNDECIDED after so many ends."""
    loop = _loop(queue, target, main_runs=True)
    loop.advance(ends)
    start_s, now_s = _start_of_watched(loop), loop.state.clock["now_s"][0]
    return UNDECIDED if start_s == NEVER and now_s < NEVER else start_s


def _start_of_watched(loop: EventLoop) -> int:
    clock = loop.state.clock[0]
    has_arrived = clock["watched"] < clock["arrived"]
    return int(loop.state.jobs["start_s"][clock["watched"]]) if has_arrived else NEVER


def _loop(queue: Queue, target: int, *, main_runs: bool) -> EventLoop:
    """Both schedulers run at every end, over the queue in its given order."""
    now_s, held = queue.now_s, queue.held
    running = queue.running[: held["job"][-1] + 1 if len(held) else 0]
    jobs = np.concatenate((running, queue.pending), dtype=running.dtype)
    active, waiting = jobs[: len(running)], jobs[len(running) :]
    elapsed_s = now_s - active["start_s"]
    active["limit_s"] = np.where(
        active["limit_s"] > elapsed_s, active["limit_s"], elapsed_s + _OVERRUN_S
    )
    active["run_s"] = np.where(active["run_s"] > elapsed_s, active["run_s"], active["limit_s"])
    active["run_s"] = np.minimum(active["run_s"], active["limit_s"])
    # The loop keeps the given order by giving all the same priority, so thresholds are settled now.
    is_low = waiting["priority"] + waiting["factor"] < waiting["threshold"]
    waiting["threshold"] = np.where(is_low, NEVER, 0)
    waiting["eligible_s"], jobs["tier"] = now_s, 0
    weights, rules = weights_of(Scheduler()), queue.rules
    reservations = min(rules.reservations, places_of(waiting))
    state = make_state(queue.machine, jobs, jobs["run_s"], weights, reservations, held=held)
    state.clock["watched"] = len(running) + target
    timing = Timing(0, places_of(waiting) * main_runs, 0, 1, 0, 0)
    controller = controller_for(state, queue.machine, timing, rules)
    hooks: list[Hook] = [Reopenings(state, queue.machine)]
    if rules.reserves_after_s:
        hooks.append(_Ages(state.jobs[len(running) :], queue.pending))
    return EventLoop(state, controller, hooks)


class _Ages(Hook):
    """All arrive now. Give them back the time that they have waited, for bf_min_age_reserve."""

    steps = EVENTS

    def __init__(self, waiting: Table, pending: Table) -> None:
        self._waiting, self._eligible_s = waiting, pending["eligible_s"]

    def at(self, step: int) -> None:
        self._waiting["eligible_s"], self.steps = self._eligible_s, 0
