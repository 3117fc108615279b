"""One pass of Slurm's main scheduler."""

from slurm_advisor.compiled import Ints, Row, Table, inlined, inner, leaf, variable
from slurm_advisor.scheduler.backfill_plan import (
    BackfillPlan,
)
from slurm_advisor.scheduler.pass_queue import (
    PassQueue,
    next_place,
    next_task,
    rewind,
    swap_candidates,
)
from slurm_advisor.scheduler.passes import (
    forget_taken,
    is_below_threshold,
    is_limited,
    start_now,
)
from slurm_advisor.scheduler.tables import (
    CPUS,
    PassRules,
)
from slurm_advisor.scheduler.timeline import Timeline


@leaf
def main_pass(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    pass_queue: PassQueue,
    partitions: Table,
    depth: int,
) -> None:
    """Start jobs in order. One whose nodes are busy closes its partition, nodes and all."""
    still_open, place, candidate_partitions = (
        len(partitions),
        pass_queue.places[0],
        timeline.candidate_partitions,
    )
    rewind(pass_queue)
    while (
        depth
        and still_open
        and next_place(pass_queue, jobs, candidate_partitions, queue, rules, now_s, variable(0))
    ):
        while depth and plan.size[0] < len(plan.slots) and next_task(place, jobs, queue) >= 0:
            index, depth = queue[place.position], depth - 1
            job = jobs[index]
            swap_candidates(job, place)
            is_open = _is_open(job, candidate_partitions, partitions)
            if is_open and job.het:  # only backfill starts it
                still_open = _close_partitions(timeline, job, partitions, still_open)
            elif is_open and not is_limited(timeline, job, now_s):
                start_now(timeline, plan, jobs, index, now_s, job.limit_s)
                if not job.taken and (
                    _holds_up_others(timeline, job, rules, now_s)
                    or (rules.whole_nodes and _too_few_up(timeline, job, partitions))
                ):
                    still_open = _close_partitions(timeline, job, partitions, still_open)
            swap_candidates(job, place)
            if not job.taken:
                break
    for partition in partitions:
        if partition.closed:
            _close(timeline, partition, variable(0) > 0)
    forget_taken(plan, jobs)


@inlined
@inner
def _is_open(job: Row, candidate_partitions: Table, partitions: Table) -> bool:
    found = False
    for candidate in candidate_partitions[job.first_candidate : job.end_candidate]:
        found |= not partitions[candidate.partition].closed
    return found


@inner
def _holds_up_others(timeline: Timeline, job: Row, rules: PassRules, now_s: int) -> bool:
    """Not if it is below a threshold, or lacks nodes that are down or reserved, and not busy."""
    if is_below_threshold(job, timeline.candidate_partitions, rules, now_s):
        return False
    for candidate in timeline.candidate_partitions[job.first_candidate : job.end_candidate]:
        left, lost = job.cpus if job.spreads else job.nodes, False
        for node in timeline.members[candidate.first_member : candidate.end_member]:
            resource = timeline.resources[node]
            if resource.outages or resource.reserved_s < now_s + job.limit_s:
                lost = True
            else:
                left -= resource.amounts[CPUS] if job.spreads else 1
            if left <= 0:
                return True
        if not lost:
            return True
    return False


@inner
def _too_few_up(timeline: Timeline, job: Row, partitions: Table) -> bool:
    """Slurm counts the nodes left in the partition, whether or not they suit the job."""
    partition = partitions[timeline.candidate_partitions[job.first_candidate].partition]
    lacking = job.nodes
    for node in timeline.members[partition.first_member : partition.end_member]:
        lacking -= not timeline.resources[node].withdrawn
        if lacking <= 0:
            return False
    return True


@inner
def _close_partitions(timeline: Timeline, job: Row, partitions: Table, still_open: int) -> int:
    """Return how many are left open. The last needs no closing, since the pass then ends."""
    for candidate in timeline.candidate_partitions[job.first_candidate : job.end_candidate]:
        if not partitions[candidate.partition].closed:
            still_open -= 1
            if not still_open:
                break
            _close(timeline, partitions[candidate.partition], variable(1) > 0)
    return still_open


@inner
def _close(timeline: Timeline, partition: Row, closed: bool) -> None:
    partition.closed = closed
    for node in timeline.members[partition.first_member : partition.end_member]:
        timeline.resources[node].withdrawn = closed or timeline.resources[node].outages > 0
