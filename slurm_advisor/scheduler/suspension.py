"""Preemption by suspension: the victim keeps all that it has, but lends its CPUs and stands still.

It stays booked on the timeline, so only a job that may preempt it can use those CPUs.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Table, inner, variable
from slurm_advisor.scheduler.backfill_plan import apply_slot
from slurm_advisor.scheduler.state import ClusterState, charge, reorder_running
from slurm_advisor.scheduler.tables import ALLOCATION, CPUS, NEVER
from slurm_advisor.scheduler.timeline import adjust, least_free


class Suspended(NamedTuple):
    jobs: Ints  # the first `clock.suspended`, in the order in which they may resume
    loan: Table  # scratch: one allocation, of CPUs alone


def room_to_suspend(jobs: int) -> Suspended:
    return Suspended(np.zeros(jobs, np.int64), np.zeros(1, ALLOCATION))


@inner
def lend_cpus(state: ClusterState, suspended: Suspended, index: int, sign: int) -> None:
    """Free a running job's CPUs on the timeline (+1), or book them again (-1)."""
    timeline, slot, loan = state.timeline, state.booked.slots[index], suspended.loan[0]
    resources, intervals, stamps = timeline.resources, timeline.intervals, timeline.nodes.stamps
    for allocation in state.booked.allocations[slot.first_allocation : slot.end_allocation]:
        if resources[allocation.resource].is_node:
            loan.resource, loan.amounts[CPUS] = allocation.resource, allocation.amounts[CPUS]
            adjust(resources, intervals, stamps, loan, slot.from_s, slot.until_s, sign)


@inner
def lend_all(state: ClusterState, suspended: Suspended, sign: int) -> None:
    for index in suspended.jobs[: state.clock[0].suspended]:
        lend_cpus(state, suspended, index, sign)


@inner
def has_room(state: ClusterState, index: int, kinds: int) -> bool:
    """Say whether the job's own nodes now have its first so many `kinds` of TRES free."""
    now_s, timeline, slot = state.clock[0].now_s, state.timeline, state.booked.slots[index]
    for allocation in state.booked.allocations[slot.first_allocation : slot.end_allocation]:
        resource = timeline.resources[allocation.resource]
        for kind in range(kinds * resource.is_node):
            free = least_free(resource, timeline.intervals, now_s, now_s + 1, kind)
            if free < allocation.amounts[kind]:
                return False
    return True


@inner
def suspend(state: ClusterState, suspended: Suspended, index: int) -> None:
    clock, fact, waiting = state.clock[0], state.facts[index], suspended.jobs
    hole = clock.suspended
    while hole and state.facts[waiting[hole - 1]].tier_rank > fact.tier_rank:
        waiting[hole], hole = waiting[hole - 1], hole - 1
    waiting[hole], clock.suspended, clock.tended_s = index, clock.suspended + 1, clock.now_s
    fact.left_s, fact.end_s = fact.end_s - clock.now_s, NEVER
    fact.suspensions += 1
    charge(state.users[state.jobs[index].user], state.weights, clock.now_s, -fact.rate)
    reorder_running(state)


@inner
def resume_due(state: ClusterState, suspended: Suspended) -> None:
    """Move the suspended jobs' limits on with the clock, and resume those that have their CPUs."""
    clock, booked, kept = state.clock[0], state.booked, 0
    paused_s, clock.tended_s = clock.now_s - clock.tended_s, clock.now_s
    for index in suspended.jobs[: clock.suspended]:
        apply_slot(state.timeline, booked.allocations, booked.slots[index], variable(1))
        booked.slots[index].until_s += paused_s
        apply_slot(state.timeline, booked.allocations, booked.slots[index], variable(-1))
        state.facts[index].suspended_s += paused_s
    lend_all(state, suspended, variable(1))
    for index in suspended.jobs[: clock.suspended]:
        fact = state.facts[index]
        if has_room(state, index, variable(CPUS + 1)):
            lend_cpus(state, suspended, index, variable(-1))
            fact.end_s = clock.now_s + fact.left_s
            charge(state.users[state.jobs[index].user], state.weights, clock.now_s, fact.rate)
        else:
            suspended.jobs[kept], kept = index, kept + 1
    if kept < clock.suspended:
        reorder_running(state)
    clock.suspended = kept
    lend_all(state, suspended, variable(-1))
