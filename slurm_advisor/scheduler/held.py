"""What the running jobs hold, as the kernels' shares."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.job import Job, NodeShare
from slurm_advisor.scheduler.machine import MachineBuilder
from slurm_advisor.scheduler.tables import SHARE, Amounts, counted
from slurm_advisor.scheduler.tres import BILLING, tres_of


def held_by(jobs: Sequence[Job], ends_s: Ints, builder: MachineBuilder) -> Table:
    """A limit on nodes is charged for a node once, to the first job on it."""
    lanes, counters, resources = builder.filter.index, builder.counters, builder.resources
    keepers = _keepers_of_shared_gpus(jobs, ends_s)
    held: list[tuple[int, int, Amounts]] = []
    nodes_counted: dict[int, set[str]] = {}
    for row, job in enumerate(jobs):
        shares = [share for share in job.allocation if share.node in lanes]
        for share in shares:
            node, kept = lanes[share.node], keepers[row, share.node]
            held.append((node, row, resources.of_share(share, builder.node_amounts[node], kept)))
        partition, tres = job.partitions[0] if job.partitions else "", tres_held(job, shares)
        tres[BILLING] = builder.billing(tres, partition)
        uses = counters.limit_uses(job.user, job.account, job.qos, partition, tres)
        uses += (*counters.license_uses(job.request.licenses), *counters.throttle_uses(job.array))
        for lane, amount in uses:
            if lane in counters.node_limits:
                seen = nodes_counted.setdefault(lane, set())
                amount = len({share.node for share in shares} - seen)
                seen.update(share.node for share in shares)
            held.append((lane, row, counted(amount)))
    return np.array(held, SHARE)


def tres_held(job: Job, shares: Sequence[NodeShare]) -> dict[str, float]:
    tres = tres_of(
        sum(share.cpus for share in shares),
        sum(share.memory_mib for share in shares),
        len(shares),
        sum(share.gpus for share in shares),
    )
    for share in shares:
        for name, amount in share.gres:
            tres[f"gres/{name.lower()}"] = tres.get(f"gres/{name.lower()}", 0) + amount
    return tres | {f"license/{name.lower()}": count for name, count in job.request.licenses}


def _keepers_of_shared_gpus(jobs: Sequence[Job], ends_s: Ints) -> Counter[tuple[int, str]]:
    """A GPU with shards in use is taken until the last of them ends. Count them by job and node."""
    keepers = {
        (share.node, gpu): row
        for row in ends_s.argsort(kind="stable").tolist()
        for share in jobs[row].allocation
        for gpu in share.shared_gpus
    }
    return Counter((row, node) for (node, _), row in keepers.items())
