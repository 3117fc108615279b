"""What one lane can give one job."""

import numpy as np

from slurm_advisor.compiled import Row, Table, inlined, inner, leaf
from slurm_advisor.scheduler.tables import CPUS, GPUS, MEMORY, NEVER, RESOURCES, SHARDS, Amounts


@leaf
def node_need(job: Row, lane: Row, cpus: int) -> Amounts:
    """Return what a node gives up when the job runs `cpus` of its CPUs there."""
    asked, has = job.per_node, lane.amounts
    memory, shards = asked[MEMORY] + job.cpu_memory * cpus, asked[SHARDS]
    if job.whole_memory:
        memory = max(memory, has[MEMORY])
    if asked[GPUS] and has[SHARDS]:  # a GPU that is taken whole takes its shards with it
        shards += asked[GPUS] * (has[SHARDS] // max(1, has[GPUS]))
    cpus = max(cpus, has[CPUS]) if job.exclusive else cpus
    return cpus, memory, asked[GPUS], shards, asked[4], asked[5], asked[6]


@inner
def _lacks(step: Row, need: Amounts) -> bool:
    for kind in range(RESOURCES):  # noqa: SIM110 (numba has no generators here)
        if step.amounts[kind] < need[kind]:
            return True
    return False


@inner
def ready(lane: Row, steps: Table, need: Amounts, from_s: int, latest_s: int, run_s: int) -> int:
    """Return when the lane first has this much for `run_s`; it stops looking past `latest_s`."""
    for index in range(lane.first_step, lane.end_step):
        step = steps[np.uint64(index)]  # unsigned, to spare the check for a negative index
        if step.end_s <= from_s:
            continue
        if _lacks(step, need):
            from_s = step.end_s
            if from_s > latest_s:
                break
        elif step.end_s >= from_s + run_s:
            break
    return from_s


@inlined
@inner
def offer_of(lane: Row, steps: Table, job: Row, at_s: int, run_s: int) -> tuple[int, int]:
    """Return what a node can give a job that starts at `at_s`, and when that may next grow.

    The unit is CPUs for a job that spreads, and nodes for any other.
    """
    if lane.withdrawn:
        return 0, NEVER
    if lane.full_s > at_s:
        return 0, lane.full_s
    return _offer_of_steps(lane, steps, job, at_s, run_s)


@inner
def _offer_of_steps(lane: Row, steps: Table, job: Row, at_s: int, run_s: int) -> tuple[int, int]:
    if not job.spreads:
        need = node_need(job, lane, -(-job.cpus // job.nodes))
        ready_s = ready(lane, steps, need, at_s, at_s, run_s)
        return (1, NEVER) if ready_s == at_s else (0, ready_s)
    least, next_s, need = NEVER, NEVER, node_need(job, lane, job.task_cpus)
    for index in range(lane.first_step, lane.end_step):
        step = steps[index]
        if step.end_s <= at_s:
            continue
        usable = 0 if _lacks(step, need) else _usable_cpus(job, step)
        if usable <= least:
            least, next_s = usable, step.end_s
        if step.end_s >= at_s + run_s or least == 0:
            break
    return least, next_s


@inner
def _usable_cpus(job: Row, step: Row) -> int:
    usable: int = step.amounts[CPUS]
    if job.cpu_memory > 0:
        usable = min(usable, (step.amounts[MEMORY] - job.per_node[MEMORY]) // job.cpu_memory)
    return usable if job.task_cpus == 1 else usable - usable % job.task_cpus
