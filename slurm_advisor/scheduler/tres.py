"""A job's trackable resources, by Slurm's names in lower case, and what they are billed."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from slurm_advisor.compiled import Floats
from slurm_advisor.model.cluster import Cluster, Node, Partition, Scheduler

Tres = Mapping[str, float]
JOBS, CPU, MEM, NODE, GPU, BILLING = "jobs", "cpu", "mem", "node", "gres/gpu", "billing"


def tres_of(cpus: int, memory_mib: int, nodes: int, gpus: int) -> dict[str, float]:
    return {JOBS: 1, CPU: cpus, MEM: memory_mib, NODE: nodes, GPU: gpus}


def totals_of(nodes: Iterable[Node]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for node in nodes:
        totals.update(tres_of(node.cpus, node.memory_mib, 1, node.gpus))
        totals.update({f"gres/{name.lower()}": amount for name, amount in node.gres})
    return totals


def billing_of(tres: Tres, partition: Partition | None, scheduler: Scheduler) -> float:
    """Without weights Slurm bills CPUs."""
    if not (partition and partition.billing_weights):
        return tres[CPU]
    costs = {name: weight * tres.get(name, 0) for name, weight in partition.billing_weights}
    added: tuple[str, ...] = ("",)
    if "max_tres" in scheduler.priority_flags:
        added = ("license/", "bb/")
    if "max_tres_gres" in scheduler.priority_flags:
        added = ("license/", "bb/", "gres/")
    largest = max((cost for name, cost in costs.items() if not name.startswith(added)), default=0)
    return largest + sum(cost for name, cost in costs.items() if name.startswith(added))


class Scarcity:
    """Sizes a job in CPUs: by the site's billing, or else by the most that it takes of anything."""

    def __init__(self, cluster: Cluster) -> None:
        nodes = cluster.nodes
        self._bills = any(each.billing_weights for each in cluster.partitions)
        self._per_mib = sum(n.cpus for n in nodes if n.memory_mib) / max(
            1, sum(n.memory_mib for n in nodes)
        )
        self._per_gpu = sum(n.cpus for n in nodes if n.gpus) / max(1, sum(n.gpus for n in nodes))

    def size(
        self, cpus: ArrayLike, memory_mib: ArrayLike, gpus: ArrayLike, billing: ArrayLike
    ) -> Floats:
        others = np.maximum(
            np.multiply(memory_mib, self._per_mib), np.multiply(gpus, self._per_gpu)
        )
        return np.where(np.greater(billing, 0) & self._bills, billing, np.maximum(cpus, others))
