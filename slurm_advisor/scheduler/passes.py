"""One pass of each of Slurm's two schedulers. Both go by time limits, not predictions."""

from slurm_advisor.compiled import Ints, Row, Table, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, apply_slot, open_slot, pick_shares
from slurm_advisor.scheduler.fit import counters_ready, find_start
from slurm_advisor.scheduler.node_limits import has_node_limit, needs_counted_nodes
from slurm_advisor.scheduler.tables import CPUS, NEVER, WHOLE_NODE, PassRules
from slurm_advisor.scheduler.timeline import BEGINNING, Timeline


def rules_of(scheduler: Scheduler) -> PassRules:
    depth = scheduler.bf_max_job_test
    return PassRules(
        depth=depth,
        user_depth=scheduler.bf_max_job_user or depth,
        reservations=depth,
        window_s=scheduler.bf_window_s,
        resolution_s=max(1, scheduler.bf_resolution_s),
        whole_nodes=True,
    )


@leaf
def start_now(timeline: Timeline, plan: BackfillPlan, jobs: Table, index: int, now_s: int) -> bool:
    """Book a job if it fits at once."""
    job = jobs[index]
    start_s, first, end = find_start(timeline, job, now_s, now_s, job.limit_s)
    if start_s == NEVER:
        return False
    slot = open_slot(plan, index, now_s, job.limit_s, now_s)
    pick_shares(timeline, plan, slot, job, first, end)
    apply_slot(timeline, plan.shares, slot, variable(-1))
    return True


@leaf
def main_pass(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, queue: Ints, partitions: Table, now_s: int
) -> None:
    """Start jobs in order. One whose nodes are busy closes its partitions, nodes and all."""
    still_open = len(partitions)
    for index in queue:
        if still_open == 0 or plan.size[0] == len(plan.slots):
            break
        job = jobs[index]
        if is_limited(timeline, job, now_s) or start_now(timeline, plan, jobs, index, now_s):
            continue
        for option in range(job.first_option, job.end_option):
            partition = partitions[timeline.options[option].partition]
            if not partition.closed:
                still_open -= 1
                _close(timeline, partition, True)
    for partition in partitions:
        if partition.closed:
            _close(timeline, partition, False)


@leaf
def _close(timeline: Timeline, partition: Row, closed: bool) -> None:
    partition.closed = closed
    for member in range(partition.first_member, partition.end_member):
        timeline.lanes[timeline.members[member]].withdrawn = closed


@leaf
def is_limited(timeline: Timeline, job: Row, now_s: int) -> bool:
    """Say whether a limit or a licence stops the job, which then holds up no other."""
    if counters_ready(timeline, job, now_s, variable(1)) > now_s:
        return True
    if not (has_node_limit(timeline, job) and needs_counted_nodes(timeline, job, now_s)):
        return False
    return find_start(timeline, job, now_s, now_s, job.limit_s)[0] == NEVER


@leaf
def backfill_pass(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    tested: Ints,
    user_counts: Ints,
) -> None:
    """Start each job that delays no earlier one. The last two arguments are scratch space.

    Slurm forgets its reservations after each pass, so they matter only while a later job
    could still start now. The pass ends when none can.
    """
    count = _choose_tested(timeline, jobs, queue, rules, now_s, tested, user_counts)
    hopeful = reserved = 0
    for position in range(count):
        hopeful = max(hopeful, position)
        while hopeful < count:
            job = jobs[tested[hopeful]]
            if find_start(timeline, job, now_s, now_s, job.limit_s)[0] == now_s:
                break
            hopeful += 1
        if hopeful == count or plan.size[0] == len(plan.slots):
            break
        if hopeful == position:
            start_now(timeline, plan, jobs, tested[position], now_s)
        elif reserved < rules.reservations:
            reserved += _reserve(timeline, plan, jobs, tested[position], rules, now_s)


@leaf
def _choose_tested(
    timeline: Timeline,
    jobs: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    tested: Ints,
    user_counts: Ints,
) -> int:
    count = 0
    for index in queue:
        if count == rules.depth:
            break
        job = jobs[index]
        if user_counts[job.user] < rules.user_depth and not is_limited(timeline, job, now_s):
            user_counts[job.user] += 1
            tested[count] = index
            count += 1
    for position in range(count):
        user_counts[jobs[tested[position]].user] = 0
    return count


@leaf
def _reserve(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, index: int, rules: PassRules, now_s: int
) -> bool:
    job = jobs[index]
    start_s, first, end = find_start(timeline, job, now_s, now_s + rules.window_s, job.limit_s)
    if start_s == NEVER or is_limited(timeline, job, now_s):
        return False
    slot = open_slot(plan, index, start_s, job.limit_s, now_s)
    pick_shares(timeline, plan, slot, job, first, end)
    slot.end_share -= job.end_use - job.first_use  # Slurm reserves nodes only
    # A pool has no nodes to set aside, and rounding would overbook it.
    if rules.whole_nodes and not timeline.lanes[plan.shares[slot.first_share].lane].pool:
        for share in range(slot.first_share, slot.end_share):
            plan.shares[share].amounts[CPUS] = WHOLE_NODE
        rounded_s = start_s - start_s % rules.resolution_s
        slot.from_s = rounded_s if rounded_s > now_s else BEGINNING
        slot.until_s = max(slot.until_s - slot.until_s % rules.resolution_s, start_s + 1)
    apply_slot(timeline, plan.shares, slot, variable(-1))
    return True
