"""When a job first fits that takes several nodes, or its CPUs from any."""

import numpy as np

from slurm_advisor.compiled import Row, Table, inlined, inner, variable
from slurm_advisor.scheduler.node_index import block_ready, members_alike, node_ready
from slurm_advisor.scheduler.room import offer_of
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.timeline import Timeline, view_of


@inner
def start_on_many(
    timeline: Timeline, job: Row, candidate: Row, from_s: int, latest_s: int, run_s: int
) -> int:
    """Sweep forward in time, with the ranges of nodes in a heap by when their offer may next grow.

    A block stands in the heap for its nodes whose time has not come. An offer can also shrink
    unseen, so their sum is an upper bound. It is checked afresh whenever it is enough.
    """
    offers = timeline.offers
    view = view_of(timeline, job, candidate.first_member, candidate.end_member)
    need = job.cpus if job.spreads else job.nodes
    while True:
        total, count = _offers_at(timeline, job, candidate, view, (from_s, latest_s, run_s), need)
        if total >= need:
            return from_s
        first_s = from_s
        while total < need:
            if not count:
                return NEVER
            resource, nodes, from_s = offers[0].resource, offers[0].nodes, offers[0].next_s
            total -= nodes * offers[0].amount
            count, span = count - 1, (from_s, latest_s, run_s)
            offers[0] = offers[count]
            _sift_down(offers, variable(0), count)
            if resource < 0:
                more, count = _offers_of(timeline, job, view, ~resource, first_s, span, count)
            else:
                more, count = _offer(timeline, job, (resource, nodes), span, count)
            total += more


@inlined
@inner
def _offers_at(
    timeline: Timeline, job: Row, candidate: Row, view: Row, span: tuple[int, int, int], need: int
) -> tuple[int, int]:
    """Sum the offers until they are enough, and make the heap. Return the sum and its size."""
    total = count = 0
    for member in range(candidate.first_member, 0 if view.end_member else candidate.end_member):
        amount, count = _offer(timeline, job, (timeline.members[member], variable(1)), span, count)
        total += amount
        if total >= need:
            break
    for at in range(view.first_block, view.end_block):
        block, nodes = (
            timeline.nodes.blocks[at],
            (timeline.resources, timeline.intervals, timeline.members),
        )
        ready_s = block_ready(timeline.nodes, nodes, view, block, (span[0], span[0], span[2]))
        if ready_s == span[0]:
            amount, count = _offers_of(timeline, job, view, at, span[0], span, count)
            total += amount
            if total >= need:
                break
        elif ready_s <= span[1]:
            count = _push(timeline.offers, count, (~at, variable(0)), variable(0), ready_s)
    return total, count


@inlined
@inner
def _offers_of(
    timeline: Timeline,
    job: Row,
    view: Row,
    at: int,
    first_s: int,
    span: tuple[int, int, int],
    count: int,
) -> tuple[int, int]:
    """Sum the offers of the nodes of a block whose time has come, in a sweep from `first_s`."""
    (from_s, latest_s, run_s), index = span, timeline.nodes
    block, nodes = (
        index.blocks[np.uint64(at)],
        (timeline.resources, timeline.intervals, timeline.members),
    )
    seen = block.seen
    block_ready(index, nodes, view, block, (first_s, NEVER, run_s))
    # A block that was out of date has had no turn, and its new bounds may be the lower.
    total, next_s, least_s = 0, NEVER, from_s if block.seen == seen else first_s
    member = block.first_member
    while member < block.end_member:
        ready_s = node_ready(index, view, member, first_s, run_s)
        alike = members_alike(index, view, member)
        next_s = min(next_s, ready_s if ready_s > from_s else NEVER)
        if least_s <= ready_s <= from_s:
            node = timeline.members[np.uint64(member)]
            amount, count = _offer(timeline, job, (node, alike), span, count)
            total += amount
        member += alike
    if next_s <= latest_s:
        count = _push(timeline.offers, count, (~at, variable(0)), variable(0), next_s)
    return total, count


@inlined
@inner
def _offer(
    timeline: Timeline, job: Row, nodes: tuple[int, int], span: tuple[int, int, int], count: int
) -> tuple[int, int]:
    """Sum the offers of a range, given as its first node and how many it has."""
    resource = timeline.resources[np.uint64(nodes[0])]
    amount, next_s = offer_of(resource, timeline.intervals, job, span[0], span[2])
    if next_s <= span[1]:
        count = _push(timeline.offers, count, nodes, amount, next_s)
    return nodes[1] * amount, count


@inner
def _push(offers: Table, count: int, nodes: tuple[int, int], amount: int, next_s: int) -> int:
    hole = count
    while hole and offers[(hole - 1) // 2].next_s > next_s:
        offers[hole] = offers[(hole - 1) // 2]
        hole = (hole - 1) // 2
    offer = offers[hole]
    (offer.resource, offer.nodes), offer.amount, offer.next_s = nodes, amount, next_s
    return count + 1


@inner
def _sift_down(offers: Table, index: int, count: int) -> None:
    moved = offers[index]
    resource, nodes, amount, next_s = moved.resource, moved.nodes, moved.amount, moved.next_s
    while 2 * index + 1 < count:
        child = 2 * index + 1
        if child + 1 < count and offers[child + 1].next_s < offers[child].next_s:
            child += 1
        if offers[child].next_s >= next_s:
            break
        offers[index] = offers[child]
        index = child
    moved = offers[index]
    moved.resource, moved.nodes, moved.amount, moved.next_s = resource, nodes, amount, next_s
