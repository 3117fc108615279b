"""What one resource can give one job."""

import numpy as np

from slurm_advisor.compiled import Row, Table, inlined, inner, leaf
from slurm_advisor.scheduler.tables import CPUS, GPUS, MEMORY, NEVER, SHARDS, TRES_KINDS, Amounts


@leaf
def node_need(job: Row, resource: Row, cpus: int) -> Amounts:
    """Return what a node gives up when the job runs `cpus` of its CPUs there."""
    asked, has = job.per_node, resource.amounts
    memory, shards = asked[MEMORY] + job.cpu_memory * cpus, asked[SHARDS]
    if job.whole_memory:
        memory = max(memory, has[MEMORY])
    if asked[GPUS] and has[SHARDS]:  # a GPU that is taken whole takes its shards with it
        shards += asked[GPUS] * (has[SHARDS] // max(1, has[GPUS]))
    cpus = max(cpus, has[CPUS]) if job.exclusive else cpus
    return cpus, memory, asked[GPUS], shards, asked[4], asked[5], asked[6]


@inner
def _lacks(interval: Row, need: Amounts) -> bool:
    for kind in range(TRES_KINDS):  # noqa: SIM110 (numba has no generators here)
        if interval.amounts[kind] < need[kind]:
            return True
    return False


@inner
def ready(
    resource: Row, intervals: Table, need: Amounts, from_s: int, latest_s: int, run_s: int
) -> int:
    """Return when the resource first has this much for `run_s`, looking up to `latest_s`."""
    for index in range(resource.first_interval, resource.end_interval):
        interval = intervals[np.uint64(index)]  # unsigned, to spare the check for a negative index
        if interval.end_s <= from_s:
            continue
        if _lacks(interval, need):
            from_s = interval.end_s
            if from_s > latest_s:
                break
        elif interval.end_s >= from_s + run_s:
            break
    return from_s


@inlined
@inner
def offer_of(resource: Row, intervals: Table, job: Row, at_s: int, run_s: int) -> tuple[int, int]:
    """Return what a node can give a job that starts at `at_s`, and when that may next grow.

    The unit is CPUs for a job that spreads, and nodes for any other.
    """
    if resource.withdrawn:
        return 0, NEVER
    if resource.full_s > at_s:
        return 0, resource.full_s
    return _offer_of_intervals(resource, intervals, job, at_s, run_s)


@inlined
@inner
def _offer_of_intervals(
    resource: Row, intervals: Table, job: Row, at_s: int, run_s: int
) -> tuple[int, int]:
    if not job.spreads:
        need = node_need(job, resource, -(-job.cpus // job.nodes))
        ready_s = ready(resource, intervals, need, at_s, at_s, run_s)
        return (1, NEVER) if ready_s == at_s else (0, ready_s)
    least, next_s, need = NEVER, NEVER, node_need(job, resource, job.task_cpus)
    for index in range(resource.first_interval, resource.end_interval):
        interval = intervals[index]
        if interval.end_s <= at_s:
            continue
        free = interval.amounts
        usable = 0 if _lacks(interval, need) else usable_cpus(job, free[CPUS], free[MEMORY])
        if usable <= least:
            least, next_s = usable, interval.end_s
        if interval.end_s >= at_s + run_s or least == 0:
            break
    return least, next_s


@inner
def usable_cpus(job: Row, cpus: int, memory: int) -> int:
    """Return how many of a node's free CPUs a job that spreads can use."""
    if job.cpu_memory > 0:
        cpus = min(cpus, (memory - job.per_node[MEMORY]) // job.cpu_memory)
    return int(cpus if job.task_cpus == 1 else cpus - cpus % job.task_cpus)
