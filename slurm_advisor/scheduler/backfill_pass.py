"""One pass of Slurm's backfill scheduler."""

from slurm_advisor.compiled import Ints, Row, Table, inlined, inner, leaf, variable
from slurm_advisor.scheduler.backfill_plan import (
    BackfillPlan,
)
from slurm_advisor.scheduler.fit import counters_ready, find_start
from slurm_advisor.scheduler.het_jobs import fence, next_part
from slurm_advisor.scheduler.pass_queue import (
    PassQueue,
    clear_counts,
    count_test,
    next_place,
    next_task,
    reservations_at,
    rewind,
    swap_candidates,
)
from slurm_advisor.scheduler.passes import (
    forget_taken,
    shortest_s,
    start_now,
)
from slurm_advisor.scheduler.reservations import reserve
from slurm_advisor.scheduler.tables import (
    COUNT,
    NEVER,
    TRES_KINDS,
    PassRules,
)
from slurm_advisor.scheduler.timeline import Timeline, least_free


@leaf
def backfill_pass(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    pass_queue: PassQueue,
) -> None:
    """Start each job that delays no earlier one.

    Slurm forgets its reservations after each pass, so they matter only while a later job
    could still start now. The pass ends when none can.
    """
    count = _list_places(timeline, jobs, queue, rules, now_s, pass_queue)
    at = hopeful = tested = started = reserved = 0
    while tested < rules.depth and started < rules.starts and plan.size[0] < len(plan.slots):
        places = pass_queue.places[:count]
        hopeful = _first_to_fit(timeline, jobs, queue, places, max(hopeful, at), now_s)
        if hopeful == count:
            break
        place = pass_queue.places[at]
        index, goes_on = next_task(place, jobs, queue), False
        job = jobs[index]
        if (
            index >= 0
            and not _is_passed_over(timeline, job, now_s)
            and count_test(pass_queue, place, rules)
        ):
            tested, in_partition = tested + 1, reservations_at(pass_queue, place)
            swap_candidates(job, place)
            if job.het:
                if next_part(jobs, queue, job.het, variable(0)) == place.position:
                    parts, most = queue[place.position :], rules.reservations - reserved
                    reserved += _plan_parts(timeline, plan, jobs, parts, rules, now_s, most)
            elif hopeful == at:
                limit_s = _longest_s(timeline, job, rules, now_s)
                start_now(timeline, plan, jobs, index, now_s, limit_s)
                started, goes_on = started + 1, True
            elif (
                reserved < rules.reservations
                and pass_queue.counts[in_partition] < rules.partition_reservations
                and reserve(timeline, plan, jobs, index, rules, now_s, now_s, reserved)
            ):
                pass_queue.counts[in_partition] += 1
                reserved, place.reserved = reserved + 1, place.reserved + 1
                goes_on = place.reserved < rules.array_reservations
            swap_candidates(job, place)
        place.position += 1
        at += not (goes_on and place.position < place.end)
    clear_counts(pass_queue, count)
    forget_taken(plan, jobs)


@inlined
@inner
def _is_passed_over(timeline: Timeline, job: Row, now_s: int) -> bool:
    """Slurm sees a limit on jobs, or a throttle, before it spends a test. Others it sees after."""
    for use in timeline.uses[job.first_use : job.end_use]:
        resource = timeline.resources[use.resource]
        if (
            resource.counts_jobs
            and not least_free(resource, timeline.intervals, now_s, now_s + 1, variable(COUNT)) > 0
        ):
            return True
    return False


@inner
def _plan_parts(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    most: int,
) -> int:
    """Start the heterogeneous job that heads `queue`, or make and count `most` reservations.

    Each part reserves from when it and those before it fit, which may be now.
    """
    leader, first, from_s, position = jobs[queue[0]], plan.size[0], now_s, variable(0)
    for _ in range(leader.parts):
        position = next_part(jobs, queue, leader.het, position)
        if position == len(queue) or from_s == NEVER:
            break
        index, position, size = queue[position], position + 1, plan.size[0]
        if size < len(plan.slots) and from_s == now_s:
            limit_s = _longest_s(timeline, jobs[index], rules, now_s)
            start_now(timeline, plan, jobs, index, now_s, limit_s)
        if plan.size[0] > size:
            fence(timeline, plan, plan.slots[size], variable(1))
        elif size < min(len(plan.slots), first + most) and reserve(
            timeline, plan, jobs, index, rules, now_s, from_s, rules.late_start_nodes
        ):
            from_s = max(plan.slots[size].start_s, now_s + 1)
        else:
            from_s = NEVER
    for slot in plan.slots[first : plan.size[0]]:
        if from_s == now_s:
            fence(timeline, plan, slot, variable(-1))
        else:
            slot.start_s = max(slot.start_s, now_s + 1)
    return 0 if from_s == now_s else int(plan.size[0] - first)


@inner
def _list_places(
    timeline: Timeline,
    jobs: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    pass_queue: PassQueue,
) -> int:
    """List those that the pass would reach if each took one test."""
    count, most = variable(0), min(rules.depth, len(pass_queue.places))
    rewind(pass_queue)
    while count < most and next_place(
        pass_queue, jobs, timeline.candidate_partitions, queue, rules, now_s, count
    ):
        place = pass_queue.places[count]
        if not _is_passed_over(timeline, jobs[queue[place.position]], now_s):
            count += count_test(pass_queue, place, rules)
    clear_counts(pass_queue, count)
    return count


@inlined
@inner
def _first_to_fit(
    timeline: Timeline, jobs: Table, queue: Ints, places: Table, first: int, now_s: int
) -> int:
    """Return the first place from `first` on whose job could start now, or their number."""
    failed = failed_candidate = -1
    for at in range(first, len(places)):
        place = places[at]
        index = next_task(place, jobs, queue)
        if index < 0:
            continue
        job = jobs[index]
        if place.first_candidate == failed_candidate and _asks_the_same(job, jobs[failed]):
            continue
        if counters_ready(timeline, job, now_s, variable(1)) == now_s:
            swap_candidates(job, place)
            start_s = find_start(timeline, job, now_s, now_s, shortest_s(job))[0]
            swap_candidates(job, place)
            if start_s == now_s:
                return at
        failed, failed_candidate = index, place.first_candidate
    return len(places)


@inlined
@inner
def _asks_the_same(job: Row, other: Row) -> bool:
    """Users submit many jobs of one shape, and a search for each would fail alike."""
    differs = job.first_use != other.first_use or job.end_use != other.end_use
    differs |= job.lists != other.lists or job.end_candidate != other.end_candidate
    differs |= job.cpus != other.cpus or job.nodes != other.nodes or job.spreads != other.spreads
    differs |= job.task_cpus != other.task_cpus or job.cpu_memory != other.cpu_memory
    differs |= job.exclusive != other.exclusive or job.whole_memory != other.whole_memory
    for kind in range(TRES_KINDS):
        differs |= job.per_node[kind] != other.per_node[kind]
    return not (differs or job.limit_s != other.limit_s or job.time_min_s != other.time_min_s)


@inner
def _longest_s(timeline: Timeline, job: Row, rules: PassRules, now_s: int) -> int:
    """Return the limit that backfill gives a job, if its shortest fits."""
    fits_s, fails_s = shortest_s(job), job.limit_s + 1
    while rules.time_min_grows and fails_s - fits_s > 1:
        middle_s = (fits_s + fails_s) // 2
        if find_start(timeline, job, now_s, now_s, middle_s)[0] == now_s:
            fits_s = middle_s
        else:
            fails_s = middle_s
    return fits_s
