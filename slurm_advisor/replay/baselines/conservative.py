"""Conservative backfill, owning the scheduler: each job holds a reservation from its arrival.

Reservations live in `ClusterState.booked` and stay on the timeline. The queue is in order of start.
"""

from slurm_advisor.compiled import Ints, Row, Table, leaf, variable
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, apply_slot, pick_allocations
from slurm_advisor.scheduler.fit import find_start
from slurm_advisor.scheduler.state import (
    ClusterState,
    begin,
    drop_started,
    finish_due,
    is_arrival_due,
    waiting_span,
)
from slurm_advisor.scheduler.tables import BEGINNING, NEVER
from slurm_advisor.scheduler.timeline import Timeline

MOST_PLANNED = 2000  # later arrivals wait in line for a place in the plan


@leaf
def advance_plan(state: ClusterState, totals: Table, until_finished: int, pauses: bool) -> bool:
    """Run until that many jobs have finished or nothing more can happen.

    With `pauses`, stop after each arrival that leaves an order to improve, and return True.
    A job's first reservation is kept as its `due_s`, and `totals` sums each user's ended jobs.
    """
    clock, jobs, slots = state.clock[0], state.jobs, state.booked.slots
    while clock.finished < until_finished:
        if clock.waiting < MOST_PLANNED and is_arrival_due(clock, jobs):
            _admit(state)
            if pauses and clock.waiting > 1:
                return True
            continue
        _start_due(state)
        next_s = slots[state.queue[clock.head]].start_s if clock.waiting else NEVER
        if clock.running:
            next_s = min(next_s, state.facts[state.running[0]].end_s)
        if clock.waiting < MOST_PLANNED and clock.arrived < len(jobs):
            next_s = min(next_s, jobs[clock.arrived].eligible_s)
        clock.now_s = max(clock.now_s, next_s)
        if next_s == NEVER:
            break
        if _finish(state, totals):
            queue = state.queue[waiting_span(state.clock)]
            _compress(state.timeline, state.booked, jobs, queue, clock.now_s)
    return False


@leaf
def _admit(state: ClusterState) -> None:
    clock = state.clock[0]
    job, slot = state.jobs[clock.arrived], state.booked.slots[clock.arrived]
    job.start_s = slot.start_s = NEVER
    _move_up(state.timeline, state.booked, slot, job, clock.now_s)
    job.due_s = slot.start_s
    state.queue[clock.head + clock.waiting] = clock.arrived
    clock.waiting, clock.arrived = clock.waiting + 1, clock.arrived + 1
    sort_by_start(state.queue[waiting_span(state.clock)], state.booked.slots)


@leaf
def _move_up(timeline: Timeline, booked: BackfillPlan, slot: Row, job: Row, now_s: int) -> None:
    """Give a job the earliest room there is, which is no later than what it holds."""
    apply_slot(timeline, booked.allocations, slot, variable(1))
    start_s, first, end = find_start(timeline, job, now_s, slot.start_s - 1, job.limit_s)
    if start_s < NEVER:
        slot.start_s, slot.from_s, slot.until_s = start_s, start_s, start_s + job.limit_s
        slot.end_allocation = slot.first_allocation
        pick_allocations(timeline, booked, slot, job, first, end)
    apply_slot(timeline, booked.allocations, slot, variable(-1))


@leaf
def _compress(
    timeline: Timeline, booked: BackfillPlan, jobs: Table, queue: Ints, now_s: int
) -> None:
    for index in queue:
        _move_up(timeline, booked, booked.slots[index], jobs[index], now_s)
    sort_by_start(queue, booked.slots)


@leaf
def sort_by_start(queue: Ints, slots: Table) -> None:
    """An insertion sort: stable, and quick on a queue that is nearly in order."""
    for position in range(1, len(queue)):
        index, hole = queue[position], position
        while hole and slots[queue[hole - 1]].start_s > slots[index].start_s:
            queue[hole], hole = queue[hole - 1], hole - 1
        queue[hole] = index


@leaf
def _start_due(state: ClusterState) -> None:
    clock, booked, started = state.clock[0], state.booked, 0
    for index in state.queue[waiting_span(state.clock)]:
        slot = booked.slots[index]
        if slot.start_s > clock.now_s:
            break
        # Booked from the beginning of time, it leaves no steps in the past to wade through.
        apply_slot(state.timeline, booked.allocations, slot, variable(1))
        slot.from_s = BEGINNING
        apply_slot(state.timeline, booked.allocations, slot, variable(-1))
        begin(state, index)
        started += 1
    drop_started(state, started)


@leaf
def _finish(state: ClusterState, totals: Table) -> bool:
    """End the jobs whose time has come, and return whether any ended before its limit."""
    clock, early = state.clock[0], False
    ended = finish_due(state)
    for index in state.finished[clock.finished - ended : clock.finished]:
        job = state.jobs[index]
        run_s = clock.now_s - job.start_s
        totals[job.user].waited_s += job.start_s - job.eligible_s
        totals[job.user].used_cpu_s += float(run_s) * job.cpus
        early |= run_s < job.limit_s
    return early
