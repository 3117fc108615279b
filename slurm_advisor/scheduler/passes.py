"""One pass of each of Slurm's two schedulers. Both go by time limits, not predictions."""

from slurm_advisor.compiled import Ints, Row, Table, inner, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, apply_slot, open_slot, pick_shares
from slurm_advisor.scheduler.fit import counters_ready, find_start
from slurm_advisor.scheduler.line import (
    Line,
    clear_counts,
    count_test,
    next_place,
    next_task,
    reservations_at,
    rewind,
    swap_options,
)
from slurm_advisor.scheduler.node_limits import has_node_limit, needs_counted_nodes
from slurm_advisor.scheduler.tables import COUNT, CPUS, NEVER, WHOLE_NODE, PassRules
from slurm_advisor.scheduler.timeline import BEGINNING, Timeline, least_free

_ENDS_ROUND_UP = "24.11"


def rules_of(scheduler: Scheduler, slurm_version: str = "") -> PassRules:
    depth = scheduler.bf_max_job_test
    return PassRules(
        depth=depth,
        user_depth=min(scheduler.bf_max_job_user or depth, scheduler.bf_max_job_assoc or depth),
        reservations=depth,
        window_s=scheduler.bf_window_s,
        resolution_s=max(1, scheduler.bf_resolution_s),
        whole_nodes=True,
        partition_depth=scheduler.bf_max_job_part or NEVER,
        user_partition_depth=scheduler.bf_max_job_user_part or NEVER,
        starts=scheduler.bf_max_job_start or NEVER,
        array_reservations=scheduler.bf_max_job_array_resv,
        partition_reservations=scheduler.bf_job_part_count_reserve or NEVER,
        reserves_after_s=scheduler.bf_min_age_reserve_s,
        ends_round_up=slurm_version >= _ENDS_ROUND_UP,
    )


@leaf
def main_pass(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    line: Line,
    partitions: Table,
    depth: int,
) -> None:
    """Start jobs in order. One whose nodes are busy closes its partition, nodes and all."""
    still_open, place, options = len(partitions), line.places[0], timeline.options
    rewind(line)
    while (
        depth and still_open and next_place(line, jobs, options, queue, rules, now_s, variable(0))
    ):
        while depth and plan.size[0] < len(plan.slots) and next_task(place, jobs, queue) >= 0:
            index, depth = queue[place.position], depth - 1
            job = jobs[index]
            swap_options(job, place)
            if _is_open(job, options, partitions) and not is_limited(timeline, job, now_s):
                _start_now(timeline, plan, jobs, index, now_s, job.limit_s)
                if not job.taken and _holds_up_others(timeline, job, rules, now_s):
                    still_open -= _close_partitions(timeline, job, partitions)
            swap_options(job, place)
            if not job.taken:
                break
    for partition in partitions:
        if partition.closed:
            _close(timeline, partition, variable(0) > 0)
    _forget_taken(plan, jobs)


@inner
def _start_now(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, index: int, now_s: int, limit_s: int
) -> None:
    job = jobs[index]
    start_s, first, end = find_start(timeline, job, now_s, now_s, limit_s)
    if start_s == now_s:
        slot = open_slot(plan, index, now_s, limit_s, now_s)
        pick_shares(timeline, plan, slot, job, first, end)
        apply_slot(timeline, plan.shares, slot, variable(-1))
        job.taken = True


@inner
def _forget_taken(plan: BackfillPlan, jobs: Table) -> None:
    for slot in plan.slots[: plan.size[0]]:
        jobs[slot.job].taken = False


@inner
def _is_open(job: Row, options: Table, partitions: Table) -> bool:
    found = False
    for option in options[job.first_option : job.end_option]:
        found |= not partitions[option.partition].closed
    return found


@inner
def _holds_up_others(timeline: Timeline, job: Row, rules: PassRules, now_s: int) -> bool:
    """Not if it is below a threshold, or lacks nodes that are down or reserved, and not busy."""
    if is_below_threshold(job, timeline.options, rules, now_s):
        return False
    for option in timeline.options[job.first_option : job.end_option]:
        left, lost = job.cpus if job.spreads else job.nodes, False
        for node in timeline.members[option.first_member : option.end_member]:
            lane = timeline.lanes[node]
            if lane.outages or lane.reserved_s < now_s + job.limit_s:
                lost = True
            else:
                left -= lane.amounts[CPUS] if job.spreads else 1
            if left <= 0:
                return True
        if not lost:
            return True
    return False


@inner
def is_below_threshold(job: Row, options: Table, rules: PassRules, now_s: int) -> bool:
    if job.threshold:
        priority = job.priority + job.factor + options[job.first_option].priority_offset
        if priority < job.threshold:
            return True
    return bool(rules.reserves_after_s and now_s - job.eligible_s < rules.reserves_after_s)


@inner
def _close_partitions(timeline: Timeline, job: Row, partitions: Table) -> int:
    count = 0
    for option in timeline.options[job.first_option : job.end_option]:
        if not partitions[option.partition].closed:
            _close(timeline, partitions[option.partition], variable(1) > 0)
            count += 1
    return count


@inner
def _close(timeline: Timeline, partition: Row, closed: bool) -> None:
    partition.closed = closed
    for node in timeline.members[partition.first_member : partition.end_member]:
        timeline.lanes[node].withdrawn = closed or timeline.lanes[node].outages > 0


@leaf
def is_limited(timeline: Timeline, job: Row, now_s: int) -> bool:
    """Say whether a limit or a licence stops the job, which then holds up no other."""
    if counters_ready(timeline, job, now_s, variable(1)) > now_s:
        return True
    if not (has_node_limit(timeline, job) and needs_counted_nodes(timeline, job, now_s)):
        return False
    return find_start(timeline, job, now_s, now_s, job.limit_s)[0] == NEVER


@inner
def _is_passed_over(timeline: Timeline, job: Row, now_s: int) -> bool:
    """Slurm sees a limit on jobs, or a throttle, before it spends a test. Others it sees after."""
    for use in timeline.uses[job.first_use : job.end_use]:
        lane = timeline.lanes[use.lane]
        if (
            lane.counts_jobs
            and not least_free(lane, timeline.steps, now_s, now_s + 1, variable(COUNT)) > 0
        ):
            return True
    return False


@leaf
def backfill_pass(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    line: Line,
) -> None:
    """Start each job that delays no earlier one.

    Slurm forgets its reservations after each pass, so they matter only while a later job
    could still start now. The pass ends when none can.
    """
    count = _list_places(timeline, jobs, queue, rules, now_s, line)
    at = hopeful = tested = started = reserved = 0
    while tested < rules.depth and started < rules.starts and plan.size[0] < len(plan.slots):
        hopeful = max(hopeful, at)
        while hopeful < count and not _fits_now(timeline, jobs, queue, line.places[hopeful], now_s):
            hopeful += 1
        if hopeful == count:
            break
        place = line.places[at]
        index, goes_on = next_task(place, jobs, queue), False
        job = jobs[index]
        if (
            index >= 0
            and not _is_passed_over(timeline, job, now_s)
            and count_test(line, place, rules)
        ):
            tested, in_partition = tested + 1, reservations_at(line, place)
            swap_options(job, place)
            if hopeful == at:
                _start_now(timeline, plan, jobs, index, now_s, _longest_s(timeline, job, now_s))
                started, goes_on = started + 1, True
            elif (
                reserved < rules.reservations
                and line.counts[in_partition] < rules.partition_reservations
                and _reserve(timeline, plan, jobs, index, rules, now_s)
            ):
                line.counts[in_partition] += 1
                reserved, place.reserved = reserved + 1, place.reserved + 1
                goes_on = place.reserved < rules.array_reservations
            swap_options(job, place)
        place.position += 1
        at += not (goes_on and place.position < place.end)
    clear_counts(line, count)
    _forget_taken(plan, jobs)


@inner
def _list_places(
    timeline: Timeline, jobs: Table, queue: Ints, rules: PassRules, now_s: int, line: Line
) -> int:
    """List those that the pass would reach if each took one test."""
    count, most = variable(0), min(rules.depth, len(line.places))
    rewind(line)
    while count < most and next_place(line, jobs, timeline.options, queue, rules, now_s, count):
        place = line.places[count]
        if not _is_passed_over(timeline, jobs[queue[place.position]], now_s):
            count += count_test(line, place, rules)
    clear_counts(line, count)
    return count


@inner
def _fits_now(timeline: Timeline, jobs: Table, queue: Ints, place: Row, now_s: int) -> bool:
    index = next_task(place, jobs, queue)
    if index < 0 or counters_ready(timeline, jobs[index], now_s, variable(1)) > now_s:
        return False
    job = jobs[index]
    swap_options(job, place)
    start_s = find_start(timeline, job, now_s, now_s, _shortest_s(job))[0]
    swap_options(job, place)
    return start_s == now_s


@inner
def _shortest_s(job: Row) -> int:
    return int(min(job.time_min_s, job.limit_s) if job.time_min_s else job.limit_s)


@inner
def _longest_s(timeline: Timeline, job: Row, now_s: int) -> int:
    """Under --time-min a job gets the longest limit that fits, of which the shortest does."""
    fits_s, fails_s = _shortest_s(job), job.limit_s + 1
    while fails_s - fits_s > 1:
        middle_s = (fits_s + fails_s) // 2
        if find_start(timeline, job, now_s, now_s, middle_s)[0] == now_s:
            fits_s = middle_s
        else:
            fails_s = middle_s
    return fits_s


@inner
def _reserve(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, index: int, rules: PassRules, now_s: int
) -> bool:
    job, step_s = jobs[index], rules.resolution_s
    if job.never_reserves or is_below_threshold(job, timeline.options, rules, now_s):
        return False
    if is_limited(timeline, job, now_s):
        return False
    start_s, first, end = find_start(timeline, job, now_s, now_s + rules.window_s, _shortest_s(job))
    if start_s == NEVER:
        return False
    slot = open_slot(plan, index, start_s, _shortest_s(job), now_s)
    pick_shares(timeline, plan, slot, job, first, end)
    slot.end_share -= job.end_use - job.first_use  # Slurm reserves nodes only
    # A pool has no nodes to set aside, and rounding would overbook it.
    if rules.whole_nodes and not timeline.lanes[plan.shares[slot.first_share].lane].pool:
        for share in range(slot.first_share, slot.end_share):
            plan.shares[share].amounts[CPUS] = WHOLE_NODE
        rounded_s, until_s = start_s - start_s % step_s, slot.until_s
        slot.from_s = rounded_s if rounded_s > now_s else BEGINNING
        until_s += -until_s % step_s if rules.ends_round_up else -(until_s % step_s)
        slot.until_s = max(until_s, start_s + 1)
    apply_slot(timeline, plan.shares, slot, variable(-1))
    return True
