"""Play Slurm's next pass over a live queue."""

import numpy as np

from slurm_advisor.compiled import Table
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.event_loop import EVENTS, EventLoop, Hook, Timing, controller_for
from slurm_advisor.scheduler.pass_queue import places_of
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.state import make_state
from slurm_advisor.scheduler.tables import NEVER, Queue

_OVERRUN_S = 60  # how much longer we expect of a job that is past its limit


def starts_now(queue: Queue, target: int) -> bool:
    """Say whether Slurm's next pass over `queue.pending`, in that order, starts this row."""
    line = queue._replace(pending=queue.pending[: target + 1])
    loop = _loop(line, target)
    loop.advance(1, queue.now_s + 1)
    return bool(loop.state.jobs["start_s"][loop.state.clock["watched"][0]] == queue.now_s)


def _loop(queue: Queue, target: int) -> EventLoop:
    """Backfill walks the queue in its given order, or else the main scheduler does."""
    now_s, allocated = queue.now_s, queue.allocated
    running = queue.running[: allocated["job"][-1] + 1 if len(allocated) else 0]
    jobs = np.concatenate((running, queue.pending), dtype=running.dtype)
    active, waiting = jobs[: len(running)], jobs[len(running) :]
    elapsed_s = now_s - active["start_s"]
    active["limit_s"] = np.where(
        active["limit_s"] > elapsed_s, active["limit_s"], elapsed_s + _OVERRUN_S
    )
    # The loop keeps the given order by giving all the same priority, so thresholds are settled now.
    is_low = waiting["priority"] + waiting["factor"] < waiting["threshold"]
    waiting["threshold"] = np.where(is_low, NEVER, 0)
    waiting["eligible_s"], jobs["tier"] = now_s, 0
    weights, rules = weights_of(Scheduler()), queue.rules
    reservations = min(rules.reservations, places_of(waiting))
    state = make_state(
        queue.machine, jobs, jobs["limit_s"], weights, reservations, allocated=allocated
    )
    state.clock["watched"] = len(running) + target
    timing = Timing(0, places_of(waiting) * (not rules.depth), 0, 1, 0, 0)
    controller = controller_for(state, queue.machine, timing, rules)
    ages = _Ages(state.jobs[len(running) :], queue.pending)
    return EventLoop(state, controller, [ages] if rules.reserves_after_s else [])


class _Ages(Hook):
    """All arrive now. Give them back the time that they have waited, for bf_min_age_reserve."""

    phases = EVENTS

    def __init__(self, waiting: Table, pending: Table) -> None:
        self._waiting, self._eligible_s = waiting, pending["eligible_s"]

    def at(self, phase: int) -> None:
        self._waiting["eligible_s"], self.phases = self._eligible_s, 0
