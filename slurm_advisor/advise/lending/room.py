"""Book borrowers on what is idle, each for its whole time limit."""

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints, Row, Table, inner, kernel, variable
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, book_earliest, unbook
from slurm_advisor.scheduler.fit import find_start
from slurm_advisor.scheduler.node_index import note_change
from slurm_advisor.scheduler.node_ranges import cut_out
from slurm_advisor.scheduler.tables import CPUS, GPUS
from slurm_advisor.scheduler.timeline import Timeline, least_free

_KINDS = GPUS + 1  # CPUs, memory and GPUs


@kernel
def book_borrowers(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    tried: Ints,
    keep_idle: Floats,
    partitions: Table,
    asleep: Ints,
    now_s: int,
) -> Flags:
    """Say which of `tried` fit now, in turn, and leave their part of a partition idle.

    The timeline is left as it was.
    """
    fits, booked = np.zeros(len(tried), np.bool_), plan.size[0]
    _withdraw(timeline, asleep, variable(1))
    for at in range(len(tried)):
        job = jobs[tried[at]]
        start_s, _, end = find_start(timeline, job, now_s, now_s, job.run_s)
        if start_s == now_s:
            book_earliest(timeline, plan, jobs, tried[at], now_s)
            partition = partitions[_partition_of(timeline, job, end)]
            slot = plan.slots[plan.size[0] - 1]
            taken = plan.allocations[slot.first_allocation : slot.end_allocation]
            fits[at] = _leaves_idle(timeline, taken[0], partition, keep_idle[at], now_s)
            fits[at] &= _leaves_whole_nodes(timeline, taken, partition, keep_idle[at], now_s)
            unbook(timeline, plan, plan.size[0] - (not fits[at]))
    unbook(timeline, plan, booked)
    _withdraw(timeline, asleep, variable(-1))
    return fits


@inner
def _withdraw(timeline: Timeline, nodes: Ints, sign: int) -> None:
    """Take nodes out as an outage does (1), or put them back (-1)."""
    resources, stamps = timeline.resources, timeline.nodes.stamps
    for node in nodes:
        note_change(stamps, len(resources), node, sign < 0)
        cut_out(resources, timeline.intervals, stamps, node, variable(1))
        resources[node].outages += sign
        resources[node].withdrawn = resources[node].outages > 0


@inner
def _partition_of(timeline: Timeline, job: Row, end_member: int) -> int:
    for candidate in timeline.candidate_partitions[job.first_candidate : job.end_candidate]:
        if candidate.end_member == end_member:
            return int(candidate.partition)
    return int(timeline.candidate_partitions[job.first_candidate].partition)


@inner
def _leaves_idle(timeline: Timeline, taken: Row, partition: Row, part: float, now_s: int) -> bool:
    """Look only at the kinds that are `taken`: a job with no GPU may borrow beside busy ones."""
    for kind in range(_KINDS):
        idle = total = 0.0
        for node in timeline.members[partition.first_member : partition.end_member]:
            resource = timeline.resources[node]
            if taken.amounts[kind] and not resource.withdrawn:
                total += resource.amounts[kind]
                if _free(timeline, resource, variable(CPUS), now_s) > 0:
                    idle += _free(timeline, resource, kind, now_s)
        if idle < part * total:
            return False
    return True


@inner
def _leaves_whole_nodes(
    timeline: Timeline, taken: Table, partition: Row, part: float, now_s: int
) -> bool:
    """Scattered CPUs are no room for a job that needs a node to itself."""
    was_whole = False
    for allocation in taken:
        resource = timeline.resources[allocation.resource]
        if resource.is_node and not resource.pool:
            free = _free(timeline, resource, variable(CPUS), now_s)
            was_whole |= free + allocation.amounts[CPUS] == resource.amounts[CPUS]
    if not was_whole:
        return True
    idle = total = 0
    for node in timeline.members[partition.first_member : partition.end_member]:
        resource = timeline.resources[node]
        if not resource.withdrawn:
            total += 1
            idle += _free(timeline, resource, variable(CPUS), now_s) == resource.amounts[CPUS]
    return idle >= round(part * total)


@inner
def _free(timeline: Timeline, resource: Row, kind: int, now_s: int) -> int:
    return least_free(resource, timeline.intervals, now_s, now_s + 1, kind)
