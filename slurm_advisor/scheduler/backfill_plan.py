"""A stack of bookings on a timeline. Conservative backfill is booking each job in turn."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inner, kernel, leaf, variable
from slurm_advisor.scheduler.fit import find_start
from slurm_advisor.scheduler.line import most_places
from slurm_advisor.scheduler.room import node_need, offer_of
from slurm_advisor.scheduler.sorting import filled
from slurm_advisor.scheduler.stays import add_stay, drop_stay
from slurm_advisor.scheduler.tables import COUNT, NEVER, RESOURCES, SHARE, record
from slurm_advisor.scheduler.timeline import BEGINNING, Timeline, adjust

# The job starts at `start_s`; its shares are booked over [from_s, until_s). `option` is the
# first that it was allowed.
SLOT = record("job option start_s from_s until_s first_share end_share")


class BackfillPlan(NamedTuple):
    slots: Table
    shares: Table
    size: Ints  # one cell: how many slots are booked


@kernel
def make_plan(timeline: Timeline, jobs: Table, slots: int) -> BackfillPlan:
    """Make an empty plan with room for any `slots` of these jobs."""
    shares = _shares_for(jobs, len(timeline.lanes), slots)
    return BackfillPlan(
        np.empty(slots, SLOT), np.empty(shares, SHARE), filled(variable(1), variable(0))
    )


@inner
def _shares_for(jobs: Table, lanes: int, slots: int) -> int:
    total, most = 0, 0
    for job in jobs:
        shares = most_shares(job, lanes)
        total, most = total + shares * most_places(job), max(most, shares)
    return min(total, most * slots)


@leaf
def most_shares(job: Row, lanes: int) -> int:
    return int(min(job.cpus if job.spreads else job.nodes, lanes) + job.end_use - job.first_use)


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
        pick_shares(timeline, plan, slot, job, first, end)
        apply_slot(timeline, plan.shares, slot, variable(-1))
    return start_s


@leaf
def open_slot(plan: BackfillPlan, index: int, start_s: int, run_s: int, now_s: int) -> Row:
    """Push a slot that has no shares yet."""
    size = plan.size[0]
    slot = plan.slots[size]
    slot.job, slot.start_s, slot.until_s = index, start_s, start_s + run_s
    slot.from_s = start_s if start_s > now_s else BEGINNING
    slot.first_share = slot.end_share = plan.slots[size - 1].end_share if size else 0
    plan.size[0] += 1
    return slot


@leaf
def pick_shares(
    timeline: Timeline, plan: BackfillPlan, slot: Row, job: Row, first: int, end: int
) -> None:
    """Give the slot the first of these members that have room, and the job's counters."""
    cpus_left, nodes_left, slot.option = job.cpus, job.nodes, job.first_option
    for member in range(first, end):
        node = timeline.members[member]
        lane = timeline.lanes[node]
        cpus, _ = offer_of(lane, timeline.steps, job, slot.start_s, slot.until_s - slot.start_s)
        if cpus == 0:
            continue
        cpus = min(cpus, cpus_left) if job.spreads else -(-cpus_left // nodes_left)
        share = plan.shares[slot.end_share]
        share.lane, share.job = node, slot.job
        need = node_need(job, lane, cpus)
        for kind in range(RESOURCES):
            share.amounts[kind] = need[kind]
        slot.end_share += 1
        cpus_left, nodes_left = cpus_left - cpus, nodes_left - 1
        if cpus_left == 0:
            break
    for index in range(job.first_use, job.end_use):
        use, share = timeline.uses[index], plan.shares[slot.end_share]
        share.lane, share.job = use.lane, slot.job
        for kind in range(RESOURCES):
            share.amounts[kind] = use.amount if kind == COUNT else 0
        slot.end_share += 1


@leaf
def apply_slot(timeline: Timeline, shares: Table, slot: Row, sign: int) -> None:
    """Take a slot's shares from the timeline (-1), or give them back (+1)."""
    for index in range(slot.first_share, slot.end_share):
        share = shares[index]
        lane = timeline.lanes[share.lane]
        if lane.counts_nodes:
            _apply_stays(timeline, lane, shares, slot, sign)
        else:
            adjust(lane, timeline.steps, slot.from_s, slot.until_s, share, sign)


@inner
def _apply_stays(timeline: Timeline, limit: Row, shares: Table, slot: Row, sign: int) -> None:
    for share in shares[slot.first_share : slot.end_share]:
        if timeline.lanes[share.lane].is_node and sign < 0:
            add_stay(limit, timeline.stays, share.lane, slot.from_s, slot.until_s)
        elif timeline.lanes[share.lane].is_node:
            drop_stay(limit, timeline.stays, share.lane, slot.from_s, slot.until_s)


@leaf
def unbook(timeline: Timeline, plan: BackfillPlan, keep: int) -> None:
    """Undo all but the first `keep` bookings."""
    while plan.size[0] > keep:
        plan.size[0] -= 1
        apply_slot(timeline, plan.shares, plan.slots[plan.size[0]], variable(1))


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
