"""Reserve for a job as Slurm's backfill does, which is often later than the job first fits.

Slurm takes the nodes that nobody has reserved for the job's limit, and releases the jobs that run
there in batches, 30 s wide and then doubling. The last end in the batch that makes room is the
start. If an earlier reservation ends before that, or lies in the way, it tries again from there.

`Timeline.offers` lists those nodes by range, and after them their runs of neighbours.
"""

from slurm_advisor.compiled import Row, Table, inlined, inner, variable
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, open_slot
from slurm_advisor.scheduler.node_ranges import members_in_range
from slurm_advisor.scheduler.room import node_need, usable_cpus
from slurm_advisor.scheduler.tables import (
    BEGINNING,
    CPUS,
    MEMORY,
    NEVER,
    TRES_KINDS,
    WHOLE_NODE,
    PassRules,
)
from slurm_advisor.scheduler.timeline import Timeline, least_free

_FIRST_BATCH_S = 30


@inner
def open_late_slot(
    timeline: Timeline,
    plan: BackfillPlan,
    job: Row,
    index: int,
    candidate: Row,
    rules: PassRules,
    times: tuple[int, int, int],
) -> bool:
    """Push a slot with the nodes, if Slurm reserves any.

    `times` are now, the time limit, and a time up to which the running jobs are known to leave no
    room, unless a node is reserved.
    """
    now_s, run_s, _ = times
    from_s, last_s = now_s, now_s + rules.window_s
    while from_s <= last_s:
        count, later_s = _list_unreserved(timeline, candidate, from_s, from_s + run_s)
        if not rules.batches_by_slice and _is_out_of_sight(
            timeline, plan, now_s, from_s + run_s, later_s
        ):
            later_s = NEVER
        ends = (from_s, later_s) if rules.batches_by_slice else (now_s, NEVER)
        no_room_s = times[2] if from_s == now_s and later_s == NEVER else now_s
        released_s = _batch_with_room(timeline, job, count, ends, no_room_s)
        if released_s <= min(later_s, last_s):
            slot = open_slot(plan, index, max(released_s, from_s, now_s + 1), run_s, now_s)
            slot.candidate = job.first_candidate
            _pick_runs(timeline, plan, slot, job, count)
            if rules.trims_batches:
                _trim(timeline, plan, slot, max(from_s, now_s + 1))
            round_slot(slot, rules, now_s)
            if not _is_in_the_way(timeline, plan, slot):
                return True
            plan.size[0] -= 1
            later_s = slot.start_s if slot.start_s > from_s else from_s + rules.resolution_s
        from_s = later_s
    return False


@inner
def round_slot(slot: Row, rules: PassRules, now_s: int) -> None:
    from_s, until_s = slot.start_s - slot.start_s % rules.resolution_s, slot.until_s
    slot.from_s = from_s if from_s > now_s else BEGINNING
    until_s += -until_s % rules.resolution_s if rules.ends_round_up else 0
    slot.until_s = max(until_s - until_s % rules.resolution_s, slot.start_s + 1)


@inlined
@inner
def _is_reserved(interval: Row) -> bool:
    return bool(interval.amounts[CPUS] < -WHOLE_NODE // 2)


@inlined
@inner
def _unallocated_cpus(interval: Row) -> int:
    """Return what running jobs leave, whatever is reserved."""
    return int((interval.amounts[CPUS] + WHOLE_NODE // 2) % WHOLE_NODE - WHOLE_NODE // 2)


@inner
def _list_unreserved(
    timeline: Timeline, candidate: Row, from_s: int, until_s: int
) -> tuple[int, int]:
    """List the ranges that are unreserved to `until_s`. Count them, and say when one next frees."""
    intervals, count, later_s = timeline.intervals, 0, NEVER
    members, member = timeline.members, candidate.first_member
    while member < candidate.end_member:
        offer, node, is_free = timeline.offers[count], timeline.resources[members[member]], True
        begins_s, was_reserved = BEGINNING, False
        end = node.end_interval if node.future_bookings or node.full_s > from_s else 0
        for at in range(node.first_interval, end):
            if was_reserved and begins_s > from_s and not _is_reserved(intervals[at]):
                later_s = min(later_s, NEVER if node.withdrawn else begins_s)
                break
            was_reserved = _is_reserved(intervals[at])
            is_free &= not (was_reserved and begins_s <= until_s and intervals[at].end_s > from_s)
            if not (was_reserved or node.future_bookings):
                break
            begins_s = intervals[at].end_s
        offer.resource = members[member]
        offer.nodes = members_in_range(timeline.resources, members, member, candidate.end_member)
        member += offer.nodes
        count += is_free and not node.withdrawn
    return count, later_s


@inner
def _is_out_of_sight(
    timeline: Timeline, plan: BackfillPlan, now_s: int, until_s: int, later_s: int
) -> bool:
    """Older releases look for a reservation's end only one slice of time past the job's own."""
    first_s = second_s = NEVER
    is_planned = False
    for slot in plan.slots[: plan.size[0]]:
        for at_s in (slot.from_s, slot.until_s):
            is_next = slot.start_s > now_s and until_s < at_s < second_s and at_s != first_s
            if is_next and _ends_a_slice(timeline, plan, slot, at_s):
                first_s, second_s = min(first_s, at_s), min(second_s, max(first_s, at_s))
        is_planned |= slot.start_s > now_s and slot.until_s == later_s
    return is_planned and later_s > second_s


@inner
def _ends_a_slice(timeline: Timeline, plan: BackfillPlan, slot: Row, at_s: int) -> bool:
    """Reservations that follow each other on the same nodes make one slice."""
    for allocation in plan.allocations[slot.first_allocation : slot.end_allocation]:
        node = timeline.resources[allocation.resource]
        at = node.first_interval
        while timeline.intervals[at].end_s < at_s:
            at += 1
        before, after = timeline.intervals[at], timeline.intervals[at + 1]
        if before.end_s == at_s and _is_reserved(before) != _is_reserved(after):
            return True
    return False


@inner
def _batch_with_room(
    timeline: Timeline, job: Row, count: int, ends: tuple[int, int], no_room_s: int
) -> int:
    """Return the last end in the batch that makes room, or NEVER. Batches lie between `ends`."""
    need = job.cpus if job.spreads else job.nodes
    total, last_s, next_s = _release(timeline, job, count, ends[0])
    base_s, width_s = next_s + _FIRST_BATCH_S - next_s % _FIRST_BATCH_S, _FIRST_BATCH_S
    while total < need:
        if next_s > ends[1] or next_s == NEVER:
            return NEVER
        while base_s + 2 * width_s < max(next_s, no_room_s):
            width_s *= 2
        until_s, width_s = min(base_s + width_s, ends[1]), 2 * width_s
        if next_s <= until_s:
            total, last_s, next_s = _release(timeline, job, count, until_s)
        # A batch that ends with a job on other nodes takes the next job on these as well.
        takes_next = last_s > ends[0] and next_s <= min(ends[1], NEVER - 1)
        if takes_next and _ends_within(timeline, count, last_s, until_s):
            total, last_s, next_s = _release(timeline, job, count, next_s)
    return last_s


@inner
def _ends_within(timeline: Timeline, count: int, after_s: int, until_s: int) -> bool:
    """Say whether any job ends in `(after_s, until_s]`. None does on the listed nodes."""
    nodes, listed, at = timeline.resources, 0, 0
    for offer in timeline.offers[:count]:
        listed += offer.nodes
    if listed == len(nodes) or not nodes[listed].is_node:
        return False
    while at < len(nodes) and nodes[at].is_node:
        node = nodes[at]
        at += node.followers + 1
        may_end = node.future_bookings or node.full_s <= until_s
        if may_end and _ends_around(node, timeline.intervals, until_s)[1] > after_s:
            return True
    return False


@inner
def _release(timeline: Timeline, job: Row, count: int, at_s: int) -> tuple[int, int, int]:
    """Note what each listed node offers once the jobs that end by then are gone.

    Return the sum, the last of those ends and the next one.
    """
    total, last_s, next_s = 0, BEGINNING, NEVER
    for offer in timeline.offers[:count]:
        node, offer.amount = timeline.resources[offer.resource], 0
        if node.full_s > at_s and not node.future_bookings:
            next_s = min(next_s, node.full_s)
            continue
        at, ended_s, ends_s = _ends_around(node, timeline.intervals, at_s)
        offer.amount = _offer(job, node, timeline.intervals[at])
        total += offer.nodes * offer.amount
        last_s, next_s = max(last_s, ended_s), min(next_s, ends_s)
    return total, last_s, next_s


@inlined
@inner
def _ends_around(node: Row, intervals: Table, at_s: int) -> tuple[int, int, int]:
    """Return an interval with the jobs that run then, the last end of a job, and the next."""
    last_s = BEGINNING
    for at in range(node.first_interval, node.end_interval - 1):
        if _unallocated_cpus(intervals[at]) != _unallocated_cpus(intervals[at + 1]):
            if intervals[at].end_s > at_s:
                return at, last_s, intervals[at].end_s
            last_s = intervals[at].end_s
    return node.end_interval - 1, last_s, NEVER


@inlined
@inner
def _offer(job: Row, node: Row, interval: Row) -> int:
    need = node_need(job, node, job.task_cpus if job.spreads else -(-job.cpus // job.nodes))
    cpus = _unallocated_cpus(interval)
    lacks = cpus < need[CPUS]
    for kind in range(CPUS + 1, TRES_KINDS):
        lacks |= interval.amounts[kind] < need[kind]
    return 0 if lacks else usable_cpus(job, cpus, interval.amounts[MEMORY]) if job.spreads else 1


@inner
def _pick_runs(timeline: Timeline, plan: BackfillPlan, slot: Row, job: Row, count: int) -> None:
    """Of the lowest weight, take the smallest run of neighbours that will do, or the largest."""
    offers, nodes = timeline.offers, timeline.resources
    runs = offers[count:][: _list_runs(nodes, offers, count)]
    left = job.cpus if job.spreads else job.nodes
    while left > 0:
        best = -1
        for at in range(len(runs)):
            if runs[at].amount and (best < 0 or _is_better(runs[at], runs[best], left)):
                best = at
        run = runs[best]
        for offer in offers[run.resource : count]:
            for node in range(offer.resource, offer.resource + offer.nodes):
                if left > 0:
                    allocation = plan.allocations[slot.end_allocation]
                    allocation.resource, allocation.job = node, slot.job
                    slot.end_allocation += 1
                    left, run.amount = left - offer.amount, run.amount - offer.amount
            if left <= 0 or not run.amount:
                break


@inner
def _list_runs(nodes: Table, offers: Table, count: int) -> int:
    """A run has its first offer as its `resource`, and its nodes' weight as its `next_s`."""
    end, last = count, -2
    for at in range(count):
        offer = offers[at]
        if offer.amount:
            weight = nodes[offer.resource].weight
            if offer.resource != last + 1 or weight != offers[end - 1].next_s:
                offers[end].resource, offers[end].amount, offers[end].next_s = at, 0, weight
                end += 1
            offers[end - 1].amount += offer.nodes * offer.amount
            last = offer.resource + offer.nodes - 1
    return end - count


@inlined
@inner
def _is_better(run: Row, best: Row, need: int) -> bool:
    if run.next_s != best.next_s:
        return bool(run.next_s < best.next_s)
    return bool(need <= run.amount < best.amount or best.amount < min(need, run.amount))


@inner
def _trim(timeline: Timeline, plan: BackfillPlan, slot: Row, start_s: int) -> None:
    """Move a slot back to the last end on its own nodes."""
    for allocation in plan.allocations[slot.first_allocation : slot.end_allocation]:
        node = timeline.resources[allocation.resource]
        start_s = max(start_s, _ends_around(node, timeline.intervals, slot.start_s)[1])
    slot.start_s, slot.until_s = start_s, slot.until_s - slot.start_s + start_s


@inner
def _is_in_the_way(timeline: Timeline, plan: BackfillPlan, slot: Row) -> bool:
    for allocation in plan.allocations[slot.first_allocation : slot.end_allocation]:
        node = timeline.resources[allocation.resource]
        cpus = least_free(node, timeline.intervals, slot.start_s, slot.until_s, variable(CPUS))
        if cpus < -WHOLE_NODE // 2:
            return True
    return False
