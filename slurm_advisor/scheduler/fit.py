"""When and where one job first fits on a timeline."""

import numpy as np

from slurm_advisor.compiled import Row, Table, inlined, inner, leaf, variable
from slurm_advisor.scheduler.many_nodes import start_on_many
from slurm_advisor.scheduler.node_index import block_ready, likeliest_member, node_ready
from slurm_advisor.scheduler.node_limits import has_node_limit, pick_within_node_limits
from slurm_advisor.scheduler.room import node_need, ready
from slurm_advisor.scheduler.tables import COUNT, NEVER
from slurm_advisor.scheduler.timeline import Timeline, view_of


@leaf
def find_start(
    timeline: Timeline, job: Row, from_s: int, latest_s: int, run_s: int
) -> tuple[int, int, int]:
    """Return the earliest start in `[from_s, latest_s]`, or NEVER, and the members to use."""
    while True:
        start_s, first, end = NEVER, 0, 0
        for index in range(job.first_candidate, job.end_candidate):
            candidate = timeline.candidate_partitions[index]
            bound_s = min(latest_s, start_s - 1)
            if takes_one_node(job):
                found_s, member = _start_on_one(timeline, job, candidate, from_s, bound_s, run_s)
            else:
                found_s = start_on_many(timeline, job, candidate, from_s, bound_s, run_s)
                member = candidate.first_member
            if found_s <= bound_s:
                start_s, first, end = found_s, member, candidate.end_member
        if start_s == NEVER:
            return NEVER, 0, 0
        from_s = counters_ready(timeline, job, start_s, run_s)
        if from_s == start_s and has_node_limit(timeline, job):
            from_s, first, end = pick_within_node_limits(timeline, job, start_s, run_s)
        if from_s == start_s:
            return start_s, first, end
        if from_s > latest_s or from_s == NEVER:
            return NEVER, 0, 0


@leaf
def counters_ready(timeline: Timeline, job: Row, from_s: int, run_s: int) -> int:
    """Return `from_s` if the job's licences and limits allow it then, else a later time to try."""
    for index in range(job.first_use, job.end_use):
        use = timeline.uses[index]
        resource, need = timeline.resources[use.resource], (use.amount, 0, 0, 0, 0, 0, 0)
        if resource.counts_minutes:
            from_s = _minutes_ready(resource, timeline.intervals, use.amount * job.limit_s, from_s)
        else:
            from_s = ready(resource, timeline.intervals, need, from_s, variable(NEVER - 1), run_s)
    return from_s


@inner
def _minutes_ready(resource: Row, intervals: Table, need: int, from_s: int) -> int:
    """Return when what is booked from then on leaves this much of the resource's cap."""
    room = resource.amounts[COUNT] - need
    if room < 0:
        return NEVER
    for index in range(resource.end_interval - 2, resource.first_interval - 1, -1):
        end_s, in_use = (
            intervals[index].end_s,
            resource.amounts[COUNT] - intervals[index].amounts[COUNT],
        )
        if end_s <= from_s:
            break
        start_s = (
            max(from_s, intervals[index - 1].end_s) if index > resource.first_interval else from_s
        )
        if in_use * (end_s - start_s) > room:
            return int(end_s - room // in_use)
        room -= in_use * (end_s - start_s)
    return from_s


@inlined
@inner
def takes_one_node(job: Row) -> bool:
    return bool(job.nodes == 1 and not job.spreads)


@inlined
@inner
def next_member(
    timeline: Timeline, view: Row, at: int, member: int, span: tuple[int, int, int]
) -> tuple[int, int]:
    """Skip to the first member that may have room in time. Return its block, and it."""
    index, nodes = timeline.nodes, (timeline.resources, timeline.intervals, timeline.members)
    from_s, latest_s, run_s = span
    while at < view.end_block:
        block = index.blocks[np.uint64(at)]
        if member > block.first_member or block_ready(index, nodes, view, block, span) <= latest_s:
            while member < block.end_member:
                if node_ready(index, view, member, from_s, run_s) <= latest_s:
                    return at, member
                member += 1
        at, member = at + 1, block.end_member
    return at, member


@inlined
@inner
def _start_on_one(
    timeline: Timeline, job: Row, candidate: Row, from_s: int, latest_s: int, run_s: int
) -> tuple[int, int]:
    view = view_of(timeline, job, candidate.first_member, candidate.end_member)
    if view.end_member and from_s < latest_s:
        latest_s = min(latest_s, _good_start_s(timeline, job, view, (from_s, latest_s, run_s)))
    start_s, chosen, block, member = NEVER, 0, view.first_block, candidate.first_member - 1
    while from_s <= latest_s:
        block, member = next_member(timeline, view, block, member + 1, (from_s, latest_s, run_s))
        if member >= candidate.end_member:
            break
        ready_s = _ready_on(timeline, job, member, (from_s, latest_s, run_s))
        if ready_s <= latest_s:
            start_s, chosen, latest_s = ready_s, member, ready_s - 1
    return start_s, chosen


@inlined
@inner
def _good_start_s(timeline: Timeline, job: Row, view: Row, span: tuple[int, int, int]) -> int:
    """Try the likeliest node first, so that the search in order has few others to try."""
    nodes = timeline.resources, timeline.intervals, timeline.members
    member = likeliest_member(timeline.nodes, nodes, view, span)
    return _ready_on(timeline, job, member, span)


@inlined
@inner
def _ready_on(timeline: Timeline, job: Row, member: int, span: tuple[int, int, int]) -> int:
    resource = timeline.resources[np.uint64(timeline.members[np.uint64(member)])]
    if resource.withdrawn or resource.full_s > span[1]:
        return NEVER
    return ready(
        resource, timeline.intervals, node_need(job, resource, job.cpus), span[0], span[1], span[2]
    )
