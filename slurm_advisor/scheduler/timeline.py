"""What is free on each lane, from now on.

A lane's future is a run of steps, each lasting until its `end_s`; the first reaches back
to the beginning of time, and the last ends NEVER. Spans are half-open.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inner, kernel, leaf, variable
from slurm_advisor.scheduler.sorting import ranking
from slurm_advisor.scheduler.stays import add_stay, make_stays
from slurm_advisor.scheduler.tables import CPUS, LANE, NEVER, RESOURCES, Machine, record

BEGINNING = -NEVER
STEP = record("end_s", vectors="amounts")
OFFER = record("lane amount next_s")


class Timeline(NamedTuple):
    lanes: Table
    steps: Table
    members: Ints
    options: Table
    uses: Table
    offers: Table  # scratch space for a search over many nodes
    stays: Table


@kernel
def make_timeline(
    machine: Machine, held: Table, ends_s: Ints, jobs: Table, bookings: Ints
) -> Timeline:
    """Start from the shares `held` until `ends_s[share.job]`.

    Each lane gets room for so many `bookings` of `jobs`.
    """
    lanes, share_ends_s = np.empty(len(machine.lanes), LANE), np.empty(len(held))
    for index in range(len(lanes)):
        lanes[index] = machine.lanes[index]
        lanes[index].end_step = 2 * bookings[index] + 1
    for index in range(len(held)):
        share_ends_s[index] = ends_s[held[index].job]
    steps = np.empty(_lay_out(lanes, machine.closures, held), STEP)
    _load(lanes, steps, machine.closures, held, ends_s, ranking(share_ends_s))
    offers, stays = np.empty(len(lanes), OFFER), make_stays(lanes, machine.uses, held, jobs)
    _load_stays(lanes, stays, held, ends_s)
    return Timeline(lanes, steps, machine.members, machine.options, machine.uses, offers, stays)


@inner
def _lay_out(lanes: Table, closures: Table, held: Table) -> int:
    """Give each lane its stretch of steps. On entry `end_step` holds the spare ones."""
    for share in held:
        lanes[share.lane].end_step += 1
    for closure in closures:
        lanes[closure.lane].end_step += 2
    first = 0
    for lane in lanes:
        size = lane.end_step
        lane.first_step, lane.end_step = first, first + 1
        first += size
    return first


@inner
def _load(
    lanes: Table, steps: Table, closures: Table, held: Table, ends_s: Ints, by_end: Ints
) -> None:
    for lane in lanes:
        step = steps[lane.first_step]
        step.end_s = NEVER
        for kind in range(RESOURCES):
            step.amounts[kind] = lane.amounts[kind]
    for share in held:
        if not lanes[share.lane].counts_nodes:
            _add(steps[lanes[share.lane].first_step], share, variable(-1))
    for index in by_end:
        share = held[index]
        lane, end_s = lanes[share.lane], ends_s[share.job]
        if lane.counts_nodes:
            continue
        last = lane.end_step - 1
        if last == lane.first_step or steps[last - 1].end_s < end_s:
            steps[last + 1] = steps[last]
            steps[last].end_s = end_s
            lane.end_step += 1
        _add(steps[lane.end_step - 1], share, variable(1))
    for lane in lanes:
        _note_if_full(lane, steps)
    for closure in closures:
        adjust(lanes[closure.lane], steps, closure.start_s, closure.end_s, closure, variable(-1))


@inner
def _load_stays(lanes: Table, stays: Table, held: Table, ends_s: Ints) -> None:
    """A job's shares lie together, its nodes first."""
    for index in range(len(held)):
        limit, job, on = lanes[held[index].lane], held[index].job, index
        while limit.counts_nodes and on >= 0 and held[on].job == job:
            if lanes[held[on].lane].is_node:
                add_stay(limit, stays, held[on].lane, variable(BEGINNING), ends_s[job])
            on -= 1


@inner
def _add(step: Row, share: Row, sign: int) -> None:
    for kind in range(RESOURCES):
        step.amounts[kind] += sign * share.amounts[kind]


@leaf
def adjust(lane: Row, steps: Table, start_s: int, end_s: int, share: Row, sign: int) -> None:
    """Add a share to what is free over a span. The opposite sign restores the steps exactly."""
    first = lane.first_step
    if start_s > BEGINNING:
        first = _split(lane, steps, first, start_s) + 1
    last = _split(lane, steps, first, end_s)
    for index in range(first, last + 1):
        _add(steps[index], share, sign)
    _join(lane, steps, last)
    if first > lane.first_step:
        _join(lane, steps, first - 1)
    _note_if_full(lane, steps)


@inner
def _note_if_full(lane: Row, steps: Table) -> None:
    step = steps[lane.first_step]
    lane.full_s = step.end_s if step.amounts[CPUS] <= 0 else BEGINNING


@inner
def _split(lane: Row, steps: Table, index: int, at_s: int) -> int:
    """Make a step end at `at_s`, and return it. No step before `index` ends that late."""
    while steps[index].end_s < at_s:
        index += 1
    if steps[index].end_s > at_s:
        for later in range(lane.end_step, index, -1):
            steps[later] = steps[later - 1]
        steps[index].end_s = at_s
        lane.end_step += 1
    return index


@inner
def _join(lane: Row, steps: Table, index: int) -> None:
    """Drop a step that no longer differs from the next."""
    this, after = steps[index], steps[index + 1]
    for kind in range(RESOURCES):
        if this.amounts[kind] != after.amounts[kind]:
            return
    lane.end_step -= 1
    for later in range(index, lane.end_step):
        steps[later] = steps[later + 1]


@leaf
def least_free(lane: Row, steps: Table, start_s: int, end_s: int, kind: int) -> int:
    """Return how much of one resource stays free throughout a span."""
    least: int = lane.amounts[kind]
    for index in range(lane.first_step, lane.end_step):
        step = steps[index]
        if step.end_s > start_s:
            least = min(least, step.amounts[kind])
        if step.end_s >= end_s:
            break
    return least
