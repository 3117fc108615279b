"""A stack of bookings on a timeline. Conservative backfill is booking each job in turn."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inlined, inner, kernel, leaf, variable
from slurm_advisor.scheduler.fit import find_start, next_member, takes_one_node
from slurm_advisor.scheduler.node_ranges import join, left_in_range, members_in_range
from slurm_advisor.scheduler.node_uses import add_node_use, drop_node_use
from slurm_advisor.scheduler.pass_queue import most_places
from slurm_advisor.scheduler.room import node_need, offer_of
from slurm_advisor.scheduler.sorting import filled
from slurm_advisor.scheduler.tables import ALLOCATION, BEGINNING, COUNT, NEVER, TRES_KINDS, record
from slurm_advisor.scheduler.timeline import Timeline, adjust_range, view_of

# The job starts at `start_s`; its allocations are booked over [from_s, until_s). `candidate` is the
# first that it was allowed.
SLOT = record("job candidate start_s from_s until_s first_allocation end_allocation")
_FEWEST_TO_JOIN = 8  # allocations; the ranges of a narrower job would not repay the search for them


class BackfillPlan(NamedTuple):
    slots: Table
    allocations: Table
    size: Ints  # one cell: how many slots are booked


@kernel
def make_plan(timeline: Timeline, jobs: Table, slots: int) -> BackfillPlan:
    """Make an empty plan with room for any `slots` of these jobs."""
    allocations = _allocations_for(jobs, len(timeline.resources), slots)
    return BackfillPlan(
        np.empty(slots, SLOT), np.empty(allocations, ALLOCATION), filled(variable(1), variable(0))
    )


@inner
def _allocations_for(jobs: Table, resources: int, slots: int) -> int:
    total, most = 0, 0
    for job in jobs:
        allocations = most_allocations(job, resources)
        total, most = total + allocations * most_places(job), max(most, allocations)
    return min(total, most * slots)


@leaf
def most_allocations(job: Row, resources: int) -> int:
    return int(min(job.cpus if job.spreads else job.nodes, resources) + job.end_use - job.first_use)


@leaf
def book_earliest(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, index: int, now_s: int
) -> int:
    """Book a job's predicted run where it first fits, and return its start."""
    return book_from(timeline, plan, jobs, index, now_s, now_s)


@leaf
def book_from(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, index: int, now_s: int, from_s: int
) -> int:
    """As `book_earliest`, but not before `from_s`."""
    job = jobs[index]
    start_s, first, end = find_start(timeline, job, from_s, variable(NEVER - 1), job.run_s)
    slot = open_slot(plan, index, start_s, job.run_s, now_s)
    if start_s < NEVER:
        pick_allocations(timeline, plan, slot, job, first, end)
        apply_slot(timeline, plan.allocations, slot, variable(-1))
    return start_s


@leaf
def open_slot(plan: BackfillPlan, index: int, start_s: int, run_s: int, now_s: int) -> Row:
    """Push a slot that has no allocations yet."""
    size = plan.size[0]
    slot = plan.slots[size]
    slot.job, slot.start_s, slot.until_s = index, start_s, start_s + run_s
    slot.from_s = start_s if start_s > now_s else BEGINNING
    slot.first_allocation = slot.end_allocation = plan.slots[size - 1].end_allocation if size else 0
    plan.size[0] += 1
    return slot


@leaf
def pick_allocations(
    timeline: Timeline, plan: BackfillPlan, slot: Row, job: Row, first: int, end: int
) -> None:
    """Give the slot the first of these members that have room, and the job's counters."""
    cpus_left, nodes_left, slot.candidate = job.cpus, job.nodes, job.first_candidate
    run_s, each = slot.until_s - slot.start_s, job.cpus // job.nodes
    # The search has named the node of a job that takes one.
    view = view_of(timeline, job, first, first if takes_one_node(job) else end)
    block, member, span = view.first_block, first - 1, (slot.start_s, slot.start_s, run_s)
    while cpus_left:
        block, member = next_member(timeline, view, block, member + 1, span)
        if member >= end:
            break
        resource = timeline.resources[timeline.members[member]]
        cpus, _ = offer_of(resource, timeline.intervals, job, slot.start_s, run_s)
        if cpus == 0:
            continue
        last = member + members_in_range(timeline.resources, timeline.members, member, end) - 1
        for node in timeline.members[member : last + 1]:
            taken = min(cpus, cpus_left) if job.spreads else each + (cpus_left > each * nodes_left)
            allocation = plan.allocations[np.uint64(slot.end_allocation)]
            allocation.resource, allocation.job = node, slot.job
            need = node_need(job, resource, taken)
            for kind in range(TRES_KINDS):
                allocation.amounts[kind] = need[kind]
            slot.end_allocation += 1
            cpus_left, nodes_left = cpus_left - taken, nodes_left - 1
            if not cpus_left:
                break
        member = last
    for index in range(job.first_use, job.end_use):
        use, allocation = timeline.uses[index], plan.allocations[slot.end_allocation]
        allocation.resource, allocation.job = use.resource, slot.job
        for kind in range(TRES_KINDS):
            allocation.amounts[kind] = use.amount if kind == COUNT else 0
        slot.end_allocation += 1


@leaf
def apply_slot(timeline: Timeline, allocations: Table, slot: Row, sign: int) -> None:
    """Take a slot's allocations from the timeline (-1), or give them back (+1)."""
    resources, intervals, stamps = timeline.resources, timeline.intervals, timeline.nodes.stamps
    index, end, span = slot.first_allocation, slot.end_allocation, (slot.from_s, slot.until_s)
    while index < end:
        allocation = allocations[index]
        node = allocation.resource
        count = _equal_allocations(
            allocations, index, min(end - index, left_in_range(resources, node))
        )
        index += count
        if resources[node].counts_nodes:
            _apply_node_uses(timeline, resources[node], allocations, slot, sign)
            continue
        adjust_range(resources, intervals, stamps, allocation, count, span, sign)
        if end - slot.first_allocation >= _FEWEST_TO_JOIN:
            join(resources, intervals, stamps, node)
            is_next = index < end and allocations[index].resource == node + count
            if not is_next and node + count < len(resources):
                join(resources, intervals, stamps, node + count)


@inlined
@inner
def _equal_allocations(allocations: Table, first: int, most: int) -> int:
    """Count those from `first` on that take the same of one node after another."""
    own = allocations[np.uint64(first)]
    for count in range(1, most):
        other = allocations[np.uint64(first + count)]
        differs = other.resource != own.resource + count
        for kind in range(TRES_KINDS):
            differs |= other.amounts[kind] != own.amounts[kind]
        if differs:
            return count
    return most


@inner
def _apply_node_uses(
    timeline: Timeline, limit: Row, allocations: Table, slot: Row, sign: int
) -> None:
    for allocation in allocations[slot.first_allocation : slot.end_allocation]:
        if timeline.resources[allocation.resource].is_node and sign < 0:
            add_node_use(limit, timeline.node_uses, allocation.resource, slot.from_s, slot.until_s)
        elif timeline.resources[allocation.resource].is_node:
            drop_node_use(limit, timeline.node_uses, allocation.resource, slot.from_s, slot.until_s)


@leaf
def unbook(timeline: Timeline, plan: BackfillPlan, keep: int) -> None:
    """Undo all but the first `keep` bookings."""
    while plan.size[0] > keep:
        plan.size[0] -= 1
        apply_slot(timeline, plan.allocations, plan.slots[plan.size[0]], variable(1))


@leaf
def keep_common_start(timeline: Timeline, plan: BackfillPlan, order: Ints) -> int:
    """Undo the bookings from the first position where `order` differs, and return it."""
    same = variable(0)
    while same < min(plan.size[0], len(order)) and plan.slots[same].job == order[same]:
        same += 1
    unbook(timeline, plan, same)
    return same


@leaf
def replan(timeline: Timeline, plan: BackfillPlan, jobs: Table, order: Ints, now_s: int) -> None:
    """Make the plan that of `order`, redoing only what follows the first changed position."""
    for position in range(keep_common_start(timeline, plan, order), len(order)):
        book_earliest(timeline, plan, jobs, order[position], now_s)
