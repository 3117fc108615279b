"""The parts of a heterogeneous job start together, on different nodes, or not at all."""

from slurm_advisor.compiled import Ints, Row, Table, inner, variable
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, apply_slot, book_from, unbook
from slurm_advisor.scheduler.tables import CPUS, NEVER, WHOLE_NODE
from slurm_advisor.scheduler.timeline import Timeline

_MOST_TRIES = 64  # parts that shut each other out would never agree on a time


@inner
def next_part(jobs: Table, queue: Ints, het: int, position: int) -> int:
    """Return where the job next has a part in the queue, or the queue's length."""
    while position < len(queue) and jobs[queue[position]].het != het:
        position += 1
    return position


@inner
def fence(timeline: Timeline, plan: BackfillPlan, slot: Row, sign: int) -> None:
    """Shut all others out of a booked slot's nodes (+1), or let them in again (-1)."""
    apply_slot(timeline, plan.allocations, slot, variable(1))
    for allocation in plan.allocations[slot.first_allocation : slot.end_allocation]:
        resource = timeline.resources[allocation.resource]
        if resource.is_node and not resource.pool:
            allocation.amounts[CPUS] += sign * WHOLE_NODE
    apply_slot(timeline, plan.allocations, slot, variable(-1))


@inner
def book_parts(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    order: Ints,
    het: int,
    now_s: int,
    starts_s: Ints,
) -> None:
    """Book the parts' predicted runs when all first fit, and note that in `starts_s`."""
    size, from_s = plan.size[0], now_s
    for _ in range(_MOST_TRIES):
        unbook(timeline, plan, size)
        last_s = from_s
        for index in order:
            if jobs[index].het == het:
                starts_s[index] = book_from(timeline, plan, jobs, index, now_s, from_s)
                last_s = max(last_s, starts_s[index])
        if last_s in (from_s, NEVER):
            break
        from_s = last_s
