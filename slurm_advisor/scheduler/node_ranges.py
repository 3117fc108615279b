"""Neighbouring nodes with the same future share their intervals, so a wide job is booked by range.

The first node of a *range* owns the intervals and counts its `followers`. Each of those `follows`
at some distance, and points to the same intervals, so that a reader need not know of ranges.
"""

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inlined, inner
from slurm_advisor.scheduler.tables import TRES_KINDS

BLOCK_BITS = 5  # a range lies within one block of nodes, which bounds the cost of a cut
GROWTH = 4  # of a resource's place, when it moves


@inlined
@inner
def left_in_range(resources: Table, node: int) -> int:
    """Count a node and those after it in its range."""
    follows = resources[np.uint64(node)].follows
    return int(resources[np.uint64(node - follows)].followers - follows + 1)


@inlined
@inner
def members_in_range(resources: Table, members: Ints, first: int, end: int) -> int:
    """Count the members from `first` on that are its range, in order."""
    node, count = members[np.uint64(first)], 1
    most = min(end - first, left_in_range(resources, node))
    while count < most and members[np.uint64(first + count)] == node + count:
        count += 1
    return count


@inner
def cut_out(resources: Table, intervals: Table, stamps: Ints, node: int, count: int) -> None:
    """Make some nodes of a range one of their own. Call it after `note_change`."""
    _stamp(resources, stamps, node - resources[np.uint64(node)].follows)
    if left_in_range(resources, node) > count:
        _cut(resources, intervals, node + count)
    if resources[np.uint64(node)].follows:
        _cut(resources, intervals, node)


@inner
def _cut(resources: Table, intervals: Table, node: int) -> None:
    resource = resources[np.uint64(node)]
    owner = resources[np.uint64(node - resource.follows)]
    resource.followers, owner.followers = owner.followers - resource.follows, resource.follows - 1
    resource.follows = 0
    move_to_own_place(resource, intervals)
    share(resources, node, node + 1)


@inner
def join(resources: Table, intervals: Table, stamps: Ints, node: int) -> None:
    """Add a range to the one before, if they no longer differ. Call it after `note_change`."""
    resource = resources[np.uint64(node)]
    if resource.follows or not (resource.like_previous and node % (1 << BLOCK_BITS)):
        return
    before = resources[np.uint64(node - 1)]
    if _have_same_future(resource, before, intervals):
        owner = node - 1 - before.follows
        resources[np.uint64(owner)].followers += resource.followers + 1
        share(resources, owner, node)
        _stamp(resources, stamps, owner)


@inlined
@inner
def _have_same_future(one: Row, other: Row, intervals: Table) -> bool:
    count = one.end_interval - one.first_interval
    if count != other.end_interval - other.first_interval or one.outages != other.outages:
        return False
    for at in range(count):
        ours = intervals[np.uint64(one.first_interval + at)]
        theirs = intervals[np.uint64(other.first_interval + at)]
        differs = ours.end_s != theirs.end_s
        for kind in range(TRES_KINDS):
            differs |= ours.amounts[kind] != theirs.amounts[kind]
        if differs:
            return False
    return bool(one.future_bookings == other.future_bookings)


@inlined
@inner
def share(resources: Table, owner: int, first: int) -> None:
    """Bring a range's followers up to date, from node `first` on."""
    own = resources[np.uint64(owner)]
    place, full_s, bookings = (
        (own.first_interval, own.end_interval),
        own.full_s,
        own.future_bookings,
    )
    for node in range(first, owner + own.followers + 1):
        follower = resources[np.uint64(node)]
        follower.first_interval, follower.end_interval = place
        follower.full_s, follower.future_bookings, follower.follows = full_s, bookings, node - owner


@inlined
@inner
def _stamp(resources: Table, stamps: Ints, owner: int) -> None:
    """The index of nodes looks at a range as a whole."""
    change = stamps[0]
    for node in range(owner, owner + resources[np.uint64(owner)].followers + 1):
        stamps[np.uint64(1 + node)] = change


@inner
def move_to_own_place(resource: Row, intervals: Table) -> None:
    """Copy the intervals there. A place with no room for two more is left for a larger one."""
    count = resource.end_interval - resource.first_interval
    while resource.interval_room < min(count + 2, resource.most_intervals):
        room = resource.interval_room * GROWTH
        room = room if room * GROWTH <= resource.most_intervals else resource.most_intervals
        resource.own_place, resource.interval_room = intervals[0].end_s, room
        intervals[0].end_s += room
    first, source = resource.own_place, resource.first_interval
    for index in range(count):
        intervals[np.uint64(first + index)] = intervals[np.uint64(source + index)]
    resource.first_interval, resource.end_interval = first, first + count
