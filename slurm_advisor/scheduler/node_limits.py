"""Fit a job under limits on nodes. As in Slurm, it goes first to nodes that already count."""

from slurm_advisor.compiled import Row, inner, leaf, variable
from slurm_advisor.scheduler.room import offer_of
from slurm_advisor.scheduler.tables import COUNT, NEVER
from slurm_advisor.scheduler.timeline import Timeline

_PICKED = 1 << 62  # the other bits of a node's mark say which of a job's limits count it
_MOST_LIMITS = 62


@leaf
def has_node_limit(timeline: Timeline, job: Row) -> bool:
    found = False
    for index in range(job.first_use, job.end_use):
        found |= timeline.resources[timeline.uses[index].resource].counts_nodes
    return found


@inner
def needs_counted_nodes(timeline: Timeline, job: Row, now_s: int) -> bool:
    """Say whether a limit has too few nodes left for the job to take any that are free."""
    _mark(timeline, job, now_s, now_s + 1, variable(1))
    _mark(timeline, job, now_s, now_s + 1, variable(0))
    found = False
    for use in timeline.uses[job.first_use : job.end_use]:
        found |= (
            timeline.resources[use.resource].counts_nodes
            and timeline.resources[use.resource].room < use.amount
        )
    return found


@inner
def pick_within_node_limits(
    timeline: Timeline, job: Row, start_s: int, run_s: int
) -> tuple[int, int, int]:
    """Return `start_s` and the members to use then, or else a later time to try."""
    next_s = _mark(timeline, job, start_s, start_s + run_s, variable(1))
    first = end = len(timeline.members) - len(timeline.resources)
    for candidate in timeline.candidate_partitions[job.first_candidate : job.end_candidate]:
        end, grows_s = _pick(timeline, job, candidate, start_s, run_s, first)
        next_s = start_s if end > first else min(next_s, grows_s)
        if end > first:
            break
    _mark(timeline, job, start_s, start_s + run_s, variable(0))
    return next_s, first, end


@inner
def _mark(timeline: Timeline, job: Row, from_s: int, until_s: int, is_set: int) -> int:
    """Mark the nodes that count over a span, or unmark them. Return when a use next ends."""
    next_s = NEVER
    for use in range(job.first_use, job.end_use):
        limit = timeline.resources[timeline.uses[use].resource]
        index, bit = limit.first_node_use, _bit(job, use)
        limit.room = limit.amounts[COUNT] if is_set else limit.room
        while index:
            node_use = timeline.node_uses[index]
            if node_use.from_s < until_s and node_use.until_s > from_s:
                node, next_s = timeline.resources[node_use.node], min(next_s, node_use.until_s)
                limit.room -= is_set and not node.mark & bit
                node.mark = (node.mark | bit) * is_set
            index = node_use.next
    return next_s


@inner
def _bit(job: Row, use: int) -> int:
    return int(1 << min(use - job.first_use, _MOST_LIMITS - 1))


@inner
def _pick(
    timeline: Timeline, job: Row, candidate: Row, start_s: int, run_s: int, first: int
) -> tuple[int, int]:
    """List nodes in the members from `first` on. Return their end, and when room may next grow."""
    resources, members, limits = timeline.resources, timeline.members, 0
    for use in timeline.uses[job.first_use : job.end_use]:
        resources[use.resource].spare = resources[use.resource].room
        limits += resources[use.resource].counts_nodes
    left, end, next_s, most_new = job.cpus if job.spreads else job.nodes, first, NEVER, 0
    while left > 0 and most_new <= limits:
        before = end
        for node in members[candidate.first_member : candidate.end_member]:
            new, spare = _cost(timeline, job, resources[node])
            if left <= 0 or new > most_new or spare < 0 or resources[node].mark & _PICKED:
                continue
            amount, grows_s = offer_of(resources[node], timeline.intervals, job, start_s, run_s)
            next_s = min(next_s, grows_s)
            # A node that is new to a limit must bring its part of what is still needed.
            if amount and amount * (min(spare, left) + 1) >= left:
                _charge(timeline, job, resources[node])
                members[end], end, left = node, end + 1, left - amount
        most_new += end == before
    for node in members[first:end]:
        resources[node].mark &= ~_PICKED
    return end if left <= 0 else first, next_s


@inner
def _cost(timeline: Timeline, job: Row, node: Row) -> tuple[int, int]:
    """Count the limits to which a node is new, and the nodes that these would then have left."""
    new, spare = 0, NEVER
    for use in range(job.first_use, job.end_use):
        limit = timeline.resources[timeline.uses[use].resource]
        if limit.counts_nodes and not node.mark & _bit(job, use):
            new, spare = new + 1, min(spare, limit.spare - 1)
        elif limit.counts_nodes and limit.spare < 0:
            spare = -1
    return new, spare


@inner
def _charge(timeline: Timeline, job: Row, node: Row) -> None:
    node.mark |= _PICKED
    for use in range(job.first_use, job.end_use):
        timeline.resources[timeline.uses[use].resource].spare -= not node.mark & _bit(job, use)
