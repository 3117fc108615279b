"""The papers' schedulers, which own a plan by time limits. See docs/evidence/papers.md."""

from collections.abc import Callable
from math import factorial

import numpy as np

from slurm_advisor.advise.ordering.cost import Goal
from slurm_advisor.advise.ordering.raccoon import Raccoon, search
from slurm_advisor.advise.ordering.selection import measure, selection_weight
from slurm_advisor.compiled import Ints, Table, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.replay.baselines.conservative import MOST_PLANNED, advance_plan, sort_by_start
from slurm_advisor.replay.baselines.tabu import read_starts, tabu_search
from slurm_advisor.replay.names import REFERENCE_SCHEDULERS
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, apply_slot, unbook
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.state import ClusterState, copy_slot, make_state, waiting_span
from slurm_advisor.scheduler.tables import NEVER, USER
from slurm_advisor.scheduler.timeline import Timeline
from slurm_advisor.scheduler.workload import Workload

MAX_SLIP_S = 24 * 3600  # behind a job's first reservation
# The paper stops a search by a count and by the clock. Bookings stand in for the clock.
_MOST_EVALUATIONS = 100
_MOST_BOOKINGS = 2000
_NO_FADE_S, _SLIP_CURVE = 1e15, 1000.0
_REPORT_EVERY = 500


def run_reference(
    name: str, workload: Workload, seed: int, progress: Callable[[int], None]
) -> ClusterState:
    """Replay a workload under one of OWNERS. `progress` is told how many jobs have finished."""
    improves = bool(REFERENCE_SCHEDULERS.index(name))
    count = len(workload.jobs)
    state = make_state(
        workload.machine,
        workload.jobs,
        workload.true_runs_s,
        weights_of(Scheduler()),
        min(count, MOST_PLANNED),
    )
    state.jobs["run_s"], state.jobs["weight"], state.jobs["barrier"] = state.jobs["limit_s"], 1, -1
    state.jobs["size"] = state.jobs["cpus"]  # as in the papers
    clock, users = state.clock[0], np.zeros(len(workload.users), USER)
    seeds = np.random.default_rng(seed).integers(2**31, size=count + 1).tolist()
    for milestone in (*range(_REPORT_EVERY, count, _REPORT_EVERY), count):
        while advance_plan(state, users, milestone, improves):
            _improve(name, state, users, seeds[clock["arrived"]])
        progress(int(clock["finished"]))
    return state


def evaluations_for(waiting: int) -> int:
    """Return the budget of either search at one arrival."""
    return min(_MOST_EVALUATIONS, _MOST_BOOKINGS // waiting, 10 * factorial(min(waiting, 4)))


def _improve(name: str, state: ClusterState, users: Table, seed: int) -> None:
    """Search for a flexible order, and let it replace the fixed one if equation 8 prefers it."""
    timeline, trial, booked, clock = state.timeline, state.trial, state.booked, state.clock[0]
    now_s, queue = int(clock["now_s"]), state.queue[waiting_span(state.clock)]
    starts_s = booked.slots["start_s"][queue]
    if starts_s[-1] in (now_s, NEVER):
        return
    jobs, totals = state.jobs.take(queue), np.empty((len(users), 2))
    jobs["due_s"] += MAX_SLIP_S
    fixed, evaluations = measure(jobs, starts_s, users, totals), evaluations_for(len(queue))
    _apply_all(timeline, booked, queue, 1)
    if name == "tabu":
        tabu_search(timeline, trial, jobs, users, fixed, evaluations, now_s, seed)
    else:
        order, raccoon = np.arange(len(queue)), Raccoon(evaluations, 3, 1, patience=5)
        goal = Goal(now_s, _NO_FADE_S, _SLIP_CURVE)
        search(timeline, trial, jobs, np.ones_like(order), order, goal, raccoon, now_s, seed)
    in_time = read_starts(trial, jobs, starts_s)
    if in_time and selection_weight(fixed, measure(jobs, starts_s, users, totals)) > 0:
        _adopt(trial, booked, queue)
    else:
        unbook(timeline, trial, 0)
        _apply_all(timeline, booked, queue, -1)


@leaf
def _apply_all(timeline: Timeline, booked: BackfillPlan, queue: Ints, sign: int) -> None:
    for index in queue:
        apply_slot(timeline, booked.allocations, booked.slots[index], variable(sign))


@leaf
def _adopt(trial: BackfillPlan, booked: BackfillPlan, queue: Ints) -> None:
    """Make the trial's bookings the reservations. Its slots name jobs by position in the queue."""
    for slot in trial.slots[: len(queue)]:
        slot.job = queue[slot.job]
        copy_slot(trial, slot, booked)
    trial.size[0] = 0
    sort_by_start(queue, booked.slots)
