"""When and where one job first fits on a timeline."""

from slurm_advisor.compiled import Row, Table, inner, leaf, variable
from slurm_advisor.scheduler.node_limits import has_node_limit, pick_within_node_limits
from slurm_advisor.scheduler.room import node_need, offer_of, ready
from slurm_advisor.scheduler.tables import COUNT, NEVER
from slurm_advisor.scheduler.timeline import Timeline


@leaf
def find_start(
    timeline: Timeline, job: Row, from_s: int, latest_s: int, run_s: int
) -> tuple[int, int, int]:
    """Return the earliest start in `[from_s, latest_s]`, or NEVER, and the members to use."""
    while True:
        start_s, first, end = NEVER, 0, 0
        for index in range(job.first_option, job.end_option):
            option = timeline.options[index]
            bound_s = min(latest_s, start_s - 1)
            if job.nodes == 1 and not job.spreads:
                found_s, member = _start_on_one(timeline, job, option, from_s, bound_s, run_s)
            else:
                found_s = _start_on_many(timeline, job, option, from_s, bound_s, run_s)
                member = option.first_member
            if found_s <= bound_s:
                start_s, first, end = found_s, member, option.end_member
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
        lane, need = timeline.lanes[use.lane], (use.amount, 0, 0, 0, 0, 0, 0)
        if lane.counts_minutes:
            from_s = _minutes_ready(lane, timeline.steps, use.amount * job.limit_s, from_s)
        else:
            from_s = ready(lane, timeline.steps, need, from_s, variable(NEVER - 1), run_s)
    return from_s


@inner
def _minutes_ready(lane: Row, steps: Table, need: int, from_s: int) -> int:
    """Return when what is booked from then on leaves this much of the lane's cap."""
    room = lane.amounts[COUNT] - need
    if room < 0:
        return NEVER
    for index in range(lane.end_step - 2, lane.first_step - 1, -1):
        end_s, in_use = steps[index].end_s, lane.amounts[COUNT] - steps[index].amounts[COUNT]
        if end_s <= from_s:
            break
        start_s = max(from_s, steps[index - 1].end_s) if index > lane.first_step else from_s
        if in_use * (end_s - start_s) > room:
            return int(end_s - room // in_use)
        room -= in_use * (end_s - start_s)
    return from_s


@inner
def _start_on_one(
    timeline: Timeline, job: Row, option: Row, from_s: int, latest_s: int, run_s: int
) -> tuple[int, int]:
    start_s, chosen = NEVER, 0
    for member in range(option.first_member, option.end_member):
        if latest_s < from_s:
            break
        lane = timeline.lanes[timeline.members[member]]
        if lane.withdrawn or lane.full_s > latest_s:
            continue
        need = node_need(job, lane, job.cpus)
        ready_s = ready(lane, timeline.steps, need, from_s, latest_s, run_s)
        if ready_s <= latest_s:
            start_s, chosen, latest_s = ready_s, member, ready_s - 1
    return start_s, chosen


@inner
def _start_on_many(
    timeline: Timeline, job: Row, option: Row, from_s: int, latest_s: int, run_s: int
) -> int:
    """Sweep forward in time, with the nodes in a heap by when their offer may next grow.

    An offer can also shrink unseen, so their sum is an upper bound. It is checked afresh
    whenever it is enough.
    """
    lanes, steps, offers = timeline.lanes, timeline.steps, timeline.offers
    need = job.cpus if job.spreads else job.nodes
    count = option.end_member - option.first_member
    while count > 0:
        total = 0
        for index in range(count):
            offer = offers[index]
            offer.lane = timeline.members[option.first_member + index]
            offer.amount, offer.next_s = offer_of(lanes[offer.lane], steps, job, from_s, run_s)
            total += offer.amount
            if total >= need:
                return from_s
        if from_s >= latest_s:
            break
        for index in range(count // 2, -1, -1):
            _sift_down(offers, index, count)
        offer = offers[0]
        while total < need:
            from_s = offer.next_s
            if from_s > latest_s:
                return NEVER
            total -= offer.amount
            offer.amount, offer.next_s = offer_of(lanes[offer.lane], steps, job, from_s, run_s)
            total += offer.amount
            _sift_down(offers, variable(0), count)
    return NEVER


@inner
def _sift_down(offers: Table, index: int, count: int) -> None:
    moved = offers[index]
    lane, amount, next_s = moved.lane, moved.amount, moved.next_s
    while 2 * index + 1 < count:
        child = 2 * index + 1
        if child + 1 < count and offers[child + 1].next_s < offers[child].next_s:
            child += 1
        if offers[child].next_s >= next_s:
            break
        offers[index] = offers[child]
        index = child
    moved = offers[index]
    moved.lane, moved.amount, moved.next_s = lane, amount, next_s
