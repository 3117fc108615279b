"""Set nodes aside for a job that backfill cannot start yet."""

from slurm_advisor.compiled import Row, Table, inner, variable
from slurm_advisor.scheduler.backfill_plan import (
    BackfillPlan,
    apply_slot,
    open_slot,
    pick_allocations,
)
from slurm_advisor.scheduler.fit import counters_ready, find_start
from slurm_advisor.scheduler.late_starts import open_late_slot, round_slot
from slurm_advisor.scheduler.passes import is_below_threshold, is_limited, shortest_s
from slurm_advisor.scheduler.tables import (
    CPUS,
    NEVER,
    TRES_KINDS,
    WHOLE_NODE,
    PassRules,
)
from slurm_advisor.scheduler.timeline import Timeline


@inner
def reserve(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    index: int,
    rules: PassRules,
    now_s: int,
    from_s: int,
    reserved: int,
) -> bool:
    job = jobs[index]
    if job.never_reserves or is_below_threshold(job, timeline.candidate_partitions, rules, now_s):
        return False
    if is_limited(timeline, job, now_s):
        return False
    run_s = shortest_s(job)
    start_s, first, end = find_start(timeline, job, from_s, now_s + rules.window_s, run_s)
    if start_s == NEVER:
        return False
    # A pool has no nodes to set aside, and rounding would overbook it.
    takes_nodes = rules.whole_nodes and not timeline.resources[timeline.members[first]].pool
    candidate = _candidate_of(timeline, job, end)
    is_late = reserved * (candidate.end_member - candidate.first_member) < rules.late_start_nodes
    if takes_nodes and is_late and candidate.end_member == end:
        # With nothing else in its way, running jobs alone have put the first fit where it is.
        is_alone = not reserved and counters_ready(timeline, job, now_s, run_s) == now_s
        times = now_s, run_s, start_s if is_alone else now_s
        if not open_late_slot(timeline, plan, job, index, candidate, rules, times):
            return False
        slot = plan.slots[plan.size[0] - 1]
    else:
        slot = open_slot(plan, index, start_s, run_s, now_s)
        pick_allocations(timeline, plan, slot, job, first, end)
        slot.end_allocation -= job.end_use - job.first_use  # Slurm reserves nodes only
        if takes_nodes:
            round_slot(slot, rules, now_s)
    for allocation in plan.allocations[slot.first_allocation : slot.end_allocation * takes_nodes]:
        for kind in range(TRES_KINDS):
            allocation.amounts[kind] = WHOLE_NODE * (kind == CPUS)
    apply_slot(timeline, plan.allocations, slot, variable(-1))
    return True


@inner
def _candidate_of(timeline: Timeline, job: Row, end_member: int) -> Row:
    """Return the candidate whose members end there. Under a limit on nodes, none does."""
    at = job.first_candidate
    while at + 1 < job.end_candidate and timeline.candidate_partitions[at].end_member != end_member:
        at += 1
    return timeline.candidate_partitions[at]
