"""What the running jobs hold, as the kernels' allocations."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.job import Job, NodeAllocation
from slurm_advisor.scheduler.machine import MachineBuilder
from slurm_advisor.scheduler.tables import ALLOCATION, Amounts, counted
from slurm_advisor.scheduler.tres import BILLING, tres_of


def allocated_by(jobs: Sequence[Job], ends_s: Ints, builder: MachineBuilder) -> Table:
    """A limit on nodes is charged for a node once, to the first job on it."""
    resources, counters, layout = builder.filter.index, builder.counters, builder.layout
    keepers = _keepers_of_shared_gpus(jobs, ends_s)
    allocated: list[tuple[int, int, Amounts]] = []
    nodes_counted: dict[int, set[str]] = {}
    for row, job in enumerate(jobs):
        allocations = [allocation for allocation in job.allocation if allocation.node in resources]
        for allocation in allocations:
            node, kept = resources[allocation.node], keepers[row, allocation.node]
            allocated.append(
                (node, row, layout.of_allocation(allocation, builder.node_amounts[node], kept))
            )
        partition, tres = (
            job.partitions[0] if job.partitions else "",
            tres_allocated(job, allocations),
        )
        tres[BILLING] = builder.billing(tres, partition)
        uses = counters.limit_uses(job.user, job.account, job.qos, partition, tres)
        uses += (*counters.license_uses(job.request.licenses), *counters.throttle_uses(job.array))
        for resource, amount in uses:
            if resource in counters.node_limits:
                seen = nodes_counted.setdefault(resource, set())
                amount = len({allocation.node for allocation in allocations} - seen)
                seen.update(allocation.node for allocation in allocations)
            allocated.append((resource, row, counted(amount)))
    return np.array(allocated, ALLOCATION)


def tres_allocated(job: Job, allocations: Sequence[NodeAllocation]) -> dict[str, float]:
    tres = tres_of(
        sum(allocation.cpus for allocation in allocations),
        sum(allocation.memory_mib for allocation in allocations),
        len(allocations),
        sum(allocation.gpus for allocation in allocations),
    )
    for allocation in allocations:
        for name, amount in allocation.gres:
            tres[f"gres/{name.lower()}"] = tres.get(f"gres/{name.lower()}", 0) + amount
    return tres | {f"license/{name.lower()}": count for name, count in job.request.licenses}


def _keepers_of_shared_gpus(jobs: Sequence[Job], ends_s: Ints) -> Counter[tuple[int, str]]:
    """A GPU with shards in use is taken until the last of them ends. Count them by job and node."""
    keepers = {
        (allocation.node, gpu): row
        for row in ends_s.argsort(kind="stable").tolist()
        for allocation in jobs[row].allocation
        for gpu in allocation.shared_gpus
    }
    return Counter((row, node) for (node, _), row in keepers.items())
