"""What the passes of Slurm's two schedulers share. Both go by time limits, not predictions."""

from slurm_advisor.compiled import Row, Table, inner, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.release import is_since
from slurm_advisor.scheduler.backfill_plan import (
    BackfillPlan,
    apply_slot,
    open_slot,
    pick_allocations,
)
from slurm_advisor.scheduler.fit import counters_ready, find_start
from slurm_advisor.scheduler.node_limits import has_node_limit, needs_counted_nodes
from slurm_advisor.scheduler.tables import (
    NEVER,
    PassRules,
)
from slurm_advisor.scheduler.timeline import Timeline

_ENDS_ROUND_UP = _BATCHES_BY_SLICE = "24.11"
_TRIMS_BATCHES = "25.05.1"
_TIME_MIN_GROWS = "25.05.3"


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
        time_min_grows=is_since(slurm_version, _TIME_MIN_GROWS),
        reserves_after_s=scheduler.bf_min_age_reserve_s,
        ends_round_up=is_since(slurm_version, _ENDS_ROUND_UP),
        batches_by_slice=is_since(slurm_version, _BATCHES_BY_SLICE),
        trims_batches=is_since(slurm_version, _TRIMS_BATCHES),
    )


@inner
def start_now(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, index: int, now_s: int, limit_s: int
) -> None:
    job = jobs[index]
    start_s, first, end = find_start(timeline, job, now_s, now_s, limit_s)
    if start_s == now_s:
        slot = open_slot(plan, index, now_s, limit_s, now_s)
        pick_allocations(timeline, plan, slot, job, first, end)
        apply_slot(timeline, plan.allocations, slot, variable(-1))
        job.taken = True


@inner
def forget_taken(plan: BackfillPlan, jobs: Table) -> None:
    for slot in plan.slots[: plan.size[0]]:
        jobs[slot.job].taken = False


@inner
def is_below_threshold(job: Row, candidate_partitions: Table, rules: PassRules, now_s: int) -> bool:
    if job.threshold:
        priority = (
            job.priority + job.factor + candidate_partitions[job.first_candidate].priority_offset
        )
        if priority < job.threshold:
            return True
    return bool(rules.reserves_after_s and now_s - job.eligible_s < rules.reserves_after_s)


@leaf
def is_limited(timeline: Timeline, job: Row, now_s: int) -> bool:
    """Say whether a limit or a licence stops the job, which then holds up no other."""
    if counters_ready(timeline, job, now_s, variable(1)) > now_s:
        return True
    if not (has_node_limit(timeline, job) and needs_counted_nodes(timeline, job, now_s)):
        return False
    return find_start(timeline, job, now_s, now_s, job.limit_s)[0] == NEVER


@inner
def shortest_s(job: Row) -> int:
    return int(min(job.time_min_s, job.limit_s) if job.time_min_s else job.limit_s)
