"""Which pending jobs a round plans, and which it may lift. The daemon and a replay both ask."""

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table, kernel, leaf
from slurm_advisor.scheduler.tables import COUNT, Machine

_ARRAY_TASKS_PLANNED = 32


@leaf
def tasks_in_play(throttle: int, running: int, apart: int, most_split: int) -> tuple[int, int]:
    """Return how many unsplit tasks of an array are planned, and how many of them may be lifted.

    `apart` counts its pending tasks that have records of their own. One task is always planned,
    to keep the array's place in line.
    """
    count = _ARRAY_TASKS_PLANNED
    if throttle:
        count = max(0, min(count, throttle - running - apart))
    return max(1, count), min(count, max(0, most_split - apart))


@kernel
def at_limits(machine: Machine, allocated: Table, pending: Table) -> Flags:
    """Mark the jobs for which a QOS or association limit has no room now.

    Not a limit on nodes, under which a job may yet fit beside its owner's others.
    """
    in_use, found = np.zeros(len(machine.resources), np.int64), np.zeros(len(pending), np.bool_)
    for allocation in allocated:
        in_use[allocation.resource] += allocation.amounts[COUNT]
    for rank in range(len(pending)):
        for use in machine.uses[pending[rank].first_use : pending[rank].end_use]:
            resource = machine.resources[use.resource]
            if resource.is_limit and not resource.counts_nodes:
                found[rank] |= in_use[use.resource] + use.amount > resource.amounts[COUNT]
    return found


@leaf
def factors_in_force(pending: Table, by_paths: Ints) -> None:
    """Leave in `factor` what the last search gave a job, and in `by_paths` what its path did."""
    for rank in range(len(pending)):
        job = pending[rank]
        by_paths[rank] = job.factor * (job.movable and job.searched_factor >= 0)
        job.factor = (job.searched_factor if job.searched_factor >= 0 else job.factor) * job.movable
