"""Find the nodes that may have room for a job, without a look at every node.

A *view* covers one list of nodes and one need, rounded down so that like jobs share it. For each
node it keeps the first times with that much free, and for each block of neighbours the best of
those. They are lower bounds, so a search that skips by them finds what a full one would.

A booking only makes starts later, so it leaves the bounds true, and they are worked out again
only where a search would stop. A release has to be taken up first.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inlined, inner, kernel
from slurm_advisor.scheduler.node_ranges import BLOCK_BITS, members_in_range
from slurm_advisor.scheduler.tables import BEGINNING, CPUS, GPUS, MEMORY, NEVER, record

FEWEST_NODES = 48  # a shorter list is quicker to walk
_VIEWS, _ROOM_IN_VIEWS = 512, 64  # the most that are kept, and the room for those of all nodes
_ALL = -1  # a need for all that a node has

# Row 0 is for a list with no view. Row 1 counts the views, blocks and windows in use.
_VIEW = record("first_member end_member cpus memory gpus first_block end_block first_window")
# The need is met over [start_s, end_s), and next from `later_s`. All is as of change `seen`.
# That of a range's first member counts the range's `members`.
_WINDOW = record("start_s end_s later_s seen members")
# Members up to `end_member`. Of their windows that end, those that have begun end by `now_end_s`,
# and the others start from `gap_s` and last up to `gap_length_s`. None else is before `open_s`.
_BLOCK = record("first_member end_member stamp seen open_s now_end_s gap_s gap_length_s")


class NodeIndex(NamedTuple):
    views: Table
    blocks: Table
    windows: Table
    # Numbers of the last change: of all, of each resource, then of each block any and a release.
    stamps: Ints


@kernel
def make_index(resources: Table) -> NodeIndex:
    nodes = 0
    for resource in resources:
        nodes += resource.is_node
    is_used = nodes >= FEWEST_NODES
    room, blocks = nodes * _ROOM_IN_VIEWS * is_used, 1 + (len(resources) >> BLOCK_BITS)
    return NodeIndex(
        np.zeros(2 + 2 * _VIEWS * is_used, _VIEW),
        np.empty(room // 4, _BLOCK),
        np.empty(room, _WINDOW),
        np.zeros(1 + len(resources) + 2 * blocks, np.int64),
    )


@inlined
@inner
def note_change(stamps: Ints, resources: int, resource: int, is_release: bool) -> None:
    stamps[0] += 1
    at = np.uint64(_stamp_of(resources, resource))
    stamps[np.uint64(1 + resource)] = stamps[at] = stamps[0]
    if is_release:
        stamps[at + np.uint64(1)] = stamps[0]


@inlined
@inner
def _stamp_of(resources: int, resource: int) -> int:
    return 1 + resources + 2 * (resource >> BLOCK_BITS)


@inlined
@inner
def view_for(
    index: NodeIndex, resources: Table, members: Ints, job: Row, first: int, end: int
) -> Row:
    """Return the view of these members for a job. It holds until the next call."""
    is_scratch = first >= len(members) - len(resources)
    if end - first < FEWEST_NODES or is_scratch or not len(index.windows):
        return index.views[0]
    cpus = job.task_cpus if job.spreads else -(-job.cpus // job.nodes)
    memory = _rounded(job.per_node[MEMORY] + job.cpu_memory * cpus)
    cpus, gpus = _ALL if job.exclusive else _rounded(cpus), _rounded(job.per_node[GPUS])
    memory = _ALL if job.whole_memory else memory
    at = ((first * 8191 + cpus * 127 + memory + gpus * 31) * 0x9E3779B1 >> 20) & (2 * _VIEWS - 1)
    while True:
        view = index.views[2 + at]
        if not view.end_member:
            _lay_out(index, view, len(resources), members, first, end)
            view.cpus, view.memory, view.gpus = cpus, memory, gpus
        is_need = view.cpus == cpus and view.memory == memory and view.gpus == gpus
        if is_need and view.first_member == first and view.end_member == end:
            return view
        at = (at + 1) & (2 * _VIEWS - 1)


@inlined
@inner
def _rounded(amount: int) -> int:
    """Round down to a power of two."""
    for shift in (1, 2, 4, 8, 16, 32):
        amount |= amount >> shift
    return amount - (amount >> 1)


@inner
def _lay_out(
    index: NodeIndex, view: Row, resources: int, members: Ints, first: int, end: int
) -> None:
    """Make room for a view, if need be by forgetting all others."""
    used, count = index.views[1], end - first
    lacks_room = used.end_block + count > len(index.blocks)
    if lacks_room or used.first_window + count > len(index.windows) or used.end_member == _VIEWS:
        for other in index.views:
            other.end_member = other.first_block = other.end_block = other.first_window = 0
    view.first_member, view.end_member = first, end
    view.first_block, view.first_window = used.end_block, used.first_window - first
    stamp = 0
    for member in range(first, end):
        if _stamp_of(resources, members[member]) != stamp:
            block, stamp = index.blocks[used.end_block], _stamp_of(resources, members[member])
            block.first_member, block.stamp, block.seen = member, stamp, -1
            used.end_block += 1
        index.blocks[used.end_block - 1].end_member = member + 1
        index.windows[view.first_window + member].seen = -1
    view.end_block = used.end_block
    used.end_member, used.first_window = used.end_member + 1, used.first_window + count


@inlined
@inner
def block_ready(
    index: NodeIndex,
    nodes: tuple[Table, Table, Ints],
    view: Row,
    block: Row,
    span: tuple[int, int, int],
) -> int:
    """Return a time before which no node of a block can start the job.

    `nodes` are the resources, intervals and members. `span` is the first start, the last and the
    run time. If the answer is no later than that last start, the block's windows are up to date.
    """
    from_s, latest_s, run_s = span
    if block.seen >= index.stamps[np.uint64(block.stamp + 1)]:
        ready_s = _block_bound(block, from_s, run_s)
        if ready_s > latest_s or block.seen >= index.stamps[np.uint64(block.stamp)]:
            return ready_s
    _refresh(index.windows, index.stamps, nodes[0], nodes[1], nodes[2], view, block)
    return _block_bound(block, from_s, run_s)


@inlined
@inner
def likeliest_member(
    index: NodeIndex, nodes: tuple[Table, Table, Ints], view: Row, span: tuple[int, int, int]
) -> int:
    """Return the member that seems ready first."""
    (from_s, _, run_s), best, best_s = span, view.first_block, NEVER
    for at in range(view.first_block, view.end_block):
        block = index.blocks[np.uint64(at)]
        ready_s = block_ready(index, nodes, view, block, (from_s, best_s - 1, run_s))
        best, best_s = (at, ready_s) if ready_s < best_s else (best, best_s)
    block = index.blocks[np.uint64(best)]
    for member in range(block.first_member, block.end_member):
        if node_ready(index, view, member, from_s, run_s) <= best_s:
            return member
    return int(block.first_member)


@inlined
@inner
def _block_bound(block: Row, from_s: int, run_s: int) -> int:
    gap_s = block.gap_s if block.gap_length_s >= run_s else NEVER
    return from_s if block.now_end_s >= from_s + run_s else max(from_s, min(block.open_s, gap_s))


@inlined
@inner
def node_ready(index: NodeIndex, view: Row, member: int, from_s: int, run_s: int) -> int:
    """Return a time before which a member cannot start the job."""
    window = index.windows[np.uint64(view.first_window + member)]
    start_s: int = max(from_s, window.start_s)
    return start_s if window.end_s - run_s >= start_s else max(from_s, window.later_s)


@inlined
@inner
def members_alike(index: NodeIndex, view: Row, member: int) -> int:
    """Count the range that begins at this member of a block that is up to date."""
    return int(index.windows[np.uint64(view.first_window + member)].members)


@inner
def _refresh(
    windows: Table,
    stamps: Ints,
    resources: Table,
    intervals: Table,
    members: Ints,
    view: Row,
    block: Row,
) -> None:
    open_s = gap_s = NEVER
    now_end_s, gap_length_s = BEGINNING, 0
    member = block.first_member
    while member < block.end_member:
        window, node = windows[np.uint64(view.first_window + member)], members[np.uint64(member)]
        if window.seen < stamps[np.uint64(1 + node)]:
            window.seen = stamps[0]
            window.members = members_in_range(resources, members, member, block.end_member)
            _find_window(resources[np.uint64(node)], intervals, view, window)
            for follower in range(member + 1, member + window.members):
                windows[np.uint64(view.first_window + follower)] = window
        member += window.members
        if window.end_s == NEVER:
            open_s = min(open_s, window.start_s)
            continue
        open_s = min(open_s, window.later_s)
        if window.start_s == BEGINNING:
            now_end_s = max(now_end_s, window.end_s)
        else:
            gap_s = min(gap_s, window.start_s)
            gap_length_s = max(gap_length_s, window.end_s - window.start_s)
    block.seen, block.open_s, block.now_end_s = stamps[0], open_s, now_end_s
    block.gap_s, block.gap_length_s = gap_s, gap_length_s


@inlined
@inner
def _find_window(resource: Row, intervals: Table, view: Row, window: Row) -> None:
    cpus = resource.amounts[CPUS] if view.cpus == _ALL else view.cpus
    memory = resource.amounts[MEMORY] if view.memory == _ALL else view.memory
    window.start_s = window.end_s = window.later_s = NEVER
    begins_s, had_room = BEGINNING, False
    for at in range(
        resource.first_interval,
        resource.first_interval if resource.outages else resource.end_interval,
    ):
        free = intervals[np.uint64(at)].amounts
        has_room = free[CPUS] >= cpus and free[MEMORY] >= memory and free[GPUS] >= view.gpus
        if has_room and not had_room:
            if window.start_s < NEVER:
                window.later_s = begins_s
                return
            window.start_s = begins_s
            if not resource.future_bookings:
                return
        elif had_room and not has_room:
            window.end_s = begins_s
        begins_s, had_room = intervals[np.uint64(at)].end_s, has_room
