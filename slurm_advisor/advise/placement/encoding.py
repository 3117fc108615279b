"""A node's load as measured, and how well it suits a job (GraphEPSO's equation 10)."""

from collections.abc import Sequence

import numpy as np

from slurm_advisor.advise.placement.swarm import Reals
from slurm_advisor.compiled import Table
from slurm_advisor.model.cluster import Node

UNKNOWN_CLASS = np.full(3, 1 / 3)
_MINKOWSKI_ORDER = 2
_LEAST_HEADROOM = 0.01


def node_loads(nodes: Sequence[Node], running: Table) -> Reals:
    """Return each node's load on each resource, from the best source that knows it.

    What is measured comes first. Slurm's figures are coarse, so they are averaged with the sum of
    the `running` tenants' classes, which stands alone where nothing is known.
    """
    classes = np.column_stack((running["cpu"], running["memory"], running["io"]))
    loads = np.zeros((len(nodes), 3))
    np.add.at(loads, running["node"], running["share"][:, None] * classes)
    allocated = loads.sum(axis=1)
    reported, measured = np.full((2, len(nodes), 3), np.nan)
    for at, node in enumerate(nodes):
        if node.cpu_load is not None:
            reported[at, 0] = node.cpu_load / max(1, node.cpus)
        if node.free_memory_mib is not None and node.memory_mib >= max(2, node.free_memory_mib):
            # The page cache counts as used, so believe no more than the jobs could account for.
            reported[at, 1] = min(allocated[at], 1 - node.free_memory_mib / node.memory_mib)
        if node.load:
            measured[at] = np.array((node.load.cpu, node.load.memory, node.load.io), np.float64)
    loads = np.where(np.isnan(reported), loads, (loads + reported.clip(0, 2)) / 2)
    return np.where(np.isnan(measured), loads, measured)


def mismatch(job: Reals, pressure: Reals) -> Reals:
    """Return the Minkowski distance from what a job needs to what each node has to spare."""
    headroom = np.maximum(1 - pressure, _LEAST_HEADROOM)
    spare = headroom / headroom.sum(axis=-1, keepdims=True)
    distance: Reals = np.linalg.norm(job - spare, ord=_MINKOWSKI_ORDER, axis=-1)
    return distance
