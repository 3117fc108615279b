"""What is free on each resource, from now on.

A resource's future is a run of intervals, each lasting until its `end_s`; the first reaches back
to the beginning of time, and the last ends NEVER. Spans are half-open. The runs lie close
together, and one that outgrows its place moves. Interval 0 ends at the first free place.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inlined, inner, kernel, leaf, variable
from slurm_advisor.scheduler.node_index import NodeIndex, make_index, note_change, view_for
from slurm_advisor.scheduler.node_ranges import GROWTH, cut_out, move_to_own_place, share
from slurm_advisor.scheduler.node_uses import add_node_use, make_node_uses
from slurm_advisor.scheduler.sorting import ranking
from slurm_advisor.scheduler.tables import (
    BEGINNING,
    CPUS,
    NEVER,
    RESOURCE,
    TRES_KINDS,
    Machine,
    record,
)

INTERVAL = record("end_s", vectors="amounts")
OFFER = record("resource nodes amount next_s")  # each of so many nodes of a range offers `amount`
_SPARE_INTERVALS = 8


class Timeline(NamedTuple):
    resources: Table
    intervals: Table
    members: Ints
    candidate_partitions: Table
    uses: Table
    offers: Table  # scratch space for a search over many nodes
    node_uses: Table
    nodes: NodeIndex


@kernel
def make_timeline(
    machine: Machine, allocated: Table, ends_s: Ints, jobs: Table, bookings: Ints
) -> Timeline:
    """Start from what is `allocated` until `ends_s[allocation.job]`.

    Each resource gets room for so many `bookings` of `jobs`.
    """
    resources, allocation_ends_s = (
        np.empty(len(machine.resources), RESOURCE),
        np.empty(len(allocated)),
    )
    for index in range(len(resources)):
        resources[index] = machine.resources[index]
        resources[index].most_intervals, resources[index].interval_room = (
            2 * bookings[index] + 3,
            _SPARE_INTERVALS,
        )
    for index in range(len(allocated)):
        allocation_ends_s[index] = ends_s[allocated[index].job]
    intervals = np.empty(_lay_out(resources, machine.closures, allocated), INTERVAL)
    _load(resources, intervals, allocated, ends_s, ranking(allocation_ends_s))
    nodes = make_index(resources)
    _load_closures(resources, intervals, nodes.stamps, machine.closures)
    offers, node_uses = (
        np.empty(2 * len(resources), OFFER),
        make_node_uses(resources, machine.uses, allocated, jobs),
    )
    _load_node_uses(resources, node_uses, allocated, ends_s)
    members, candidate_partitions, uses = (
        machine.members,
        machine.candidate_partitions,
        machine.uses,
    )
    return Timeline(
        resources, intervals, members, candidate_partitions, uses, offers, node_uses, nodes
    )


@inner
def _lay_out(resources: Table, closures: Table, allocated: Table) -> int:
    """Give each resource its first place, and count all the intervals that they may need."""
    for allocation in allocated:
        resources[allocation.resource].most_intervals += 1
        resources[allocation.resource].interval_room += 1
    for closure in closures:
        resources[closure.resource].most_intervals += 2
    first, later = 1, 0
    for resource in resources:
        resource.own_place, resource.first_interval, resource.end_interval = first, first, first + 1
        first += resource.interval_room
        later += resource.most_intervals + resource.most_intervals // (GROWTH - 1)
    return first + later


@inner
def _load(resources: Table, intervals: Table, allocated: Table, ends_s: Ints, by_end: Ints) -> None:
    for resource in resources:
        intervals[0].end_s = resource.first_interval + resource.interval_room
        interval = intervals[resource.first_interval]
        interval.end_s = NEVER
        for kind in range(TRES_KINDS):
            interval.amounts[kind] = resource.amounts[kind]
    for allocation in allocated:
        if not resources[allocation.resource].counts_nodes:
            _add(intervals[resources[allocation.resource].first_interval], allocation, variable(-1))
    for index in by_end:
        allocation = allocated[index]
        resource, end_s = resources[allocation.resource], ends_s[allocation.job]
        if resource.counts_nodes:
            continue
        last = resource.end_interval - 1
        if last == resource.first_interval or intervals[last - 1].end_s < end_s:
            intervals[last + 1] = intervals[last]
            intervals[last].end_s = end_s
            resource.end_interval += 1
        _add(intervals[resource.end_interval - 1], allocation, variable(1))
    for resource in resources:
        _note_if_full(resource, intervals)


@inner
def _load_closures(resources: Table, intervals: Table, stamps: Ints, closures: Table) -> None:
    for closure in closures:
        adjust(resources, intervals, stamps, closure, closure.start_s, closure.end_s, variable(-1))


@inner
def _load_node_uses(resources: Table, node_uses: Table, allocated: Table, ends_s: Ints) -> None:
    """A job's allocations lie together, its nodes first."""
    for index in range(len(allocated)):
        limit, job, on = resources[allocated[index].resource], allocated[index].job, index
        while limit.counts_nodes and on >= 0 and allocated[on].job == job:
            if resources[allocated[on].resource].is_node:
                add_node_use(
                    limit, node_uses, allocated[on].resource, variable(BEGINNING), ends_s[job]
                )
            on -= 1


@inner
def _add(interval: Row, allocation: Row, sign: int) -> None:
    for kind in range(TRES_KINDS):
        interval.amounts[kind] += sign * allocation.amounts[kind]


@inlined
@leaf
def adjust(
    resources: Table,
    intervals: Table,
    stamps: Ints,
    allocation: Row,
    start_s: int,
    end_s: int,
    sign: int,
) -> None:
    """Add an allocation to what is free over a span. The opposite sign undoes that exactly."""
    adjust_range(resources, intervals, stamps, allocation, variable(1), (start_s, end_s), sign)


@inlined
@inner
def adjust_range(
    resources: Table,
    intervals: Table,
    stamps: Ints,
    allocation: Row,
    count: int,
    span: tuple[int, int],
    sign: int,
) -> None:
    """As `adjust`, on `count` nodes of one range, from the allocation's own."""
    (start_s, end_s), node = span, allocation.resource
    resource = resources[node]
    note_change(stamps, len(resources), node, sign > 0)
    if resource.follows or resource.followers:
        cut_out(resources, intervals, stamps, node, count)
    if (
        resource.end_interval + 2 > resource.first_interval + resource.interval_room
        and resource.interval_room < resource.most_intervals
    ):
        move_to_own_place(resource, intervals)
    first = resource.first_interval
    if start_s > BEGINNING:
        resource.future_bookings -= sign
        first = _split(resource, intervals, first, start_s) + 1
    last = _split(resource, intervals, first, end_s)
    for index in range(first, last + 1):
        _add(intervals[index], allocation, sign)
    _join(resource, intervals, last)
    if first > resource.first_interval:
        _join(resource, intervals, first - 1)
    _note_if_full(resource, intervals)
    share(resources, node, node + 1)


@inner
def _note_if_full(resource: Row, intervals: Table) -> None:
    interval = intervals[resource.first_interval]
    resource.full_s = interval.end_s if interval.amounts[CPUS] <= 0 else BEGINNING


@inner
def _split(resource: Row, intervals: Table, index: int, at_s: int) -> int:
    """Make an interval end at `at_s`, and return it. No interval before `index` ends that late."""
    while intervals[index].end_s < at_s:
        index += 1
    if intervals[index].end_s > at_s:
        for later in range(resource.end_interval, index, -1):
            intervals[later] = intervals[later - 1]
        intervals[index].end_s = at_s
        resource.end_interval += 1
    return index


@inner
def _join(resource: Row, intervals: Table, index: int) -> None:
    """Drop an interval that no longer differs from the next."""
    this, after = intervals[index], intervals[index + 1]
    for kind in range(TRES_KINDS):
        if this.amounts[kind] != after.amounts[kind]:
            return
    resource.end_interval -= 1
    for later in range(index, resource.end_interval):
        intervals[later] = intervals[later + 1]


@leaf
def least_free(resource: Row, intervals: Table, start_s: int, end_s: int, kind: int) -> int:
    """Return how much of one resource stays free throughout a span."""
    least: int = resource.amounts[kind]
    for index in range(resource.first_interval, resource.end_interval):
        interval = intervals[index]
        if interval.end_s > start_s:
            least = min(least, interval.amounts[kind])
        if interval.end_s >= end_s:
            break
    return least


@inlined
@inner
def view_of(timeline: Timeline, job: Row, first: int, end: int) -> Row:
    return view_for(timeline.nodes, timeline.resources, timeline.members, job, first, end)
