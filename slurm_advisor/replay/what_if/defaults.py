"""The time limit and the memory that a job gets if it asks for none, and which jobs got them."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags
from slurm_advisor.formats.cluster_file.partition_changes import memory_default_in
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.history import WHOLE_MEMORY, History


class DefaultMemory(NamedTuple):
    key: str  # DefMemPerCPU or DefMemPerNode
    mib: int  # 0 for all that a node has


def default_memory(cluster: Cluster, partition: Partition) -> DefaultMemory:
    found = memory_default_in(partition.settings) or memory_default_in(cluster.config)
    return DefaultMemory(*found or ("DefMemPerNode", 0))


def default_time_s(partition: Partition) -> int | None:
    return min(filter(None, (partition.default_time_s, partition.max_time_s)), default=None)


def jobs_of(history: History, cluster: Cluster, partition: Partition) -> Flags:
    """A job that names no partition is in the default one."""
    default = next((each for each in cluster.partitions if each.default), cluster.partitions[0])
    names = history["partition"]
    inside: Flags = (names == partition.name) | ((names == "") & (default.name == partition.name))
    return inside


def took_default_time(history: History, cluster: Cluster, partition: Partition) -> Flags:
    """A record cannot tell them from jobs that asked for just that much."""
    limit_s = default_time_s(partition)
    same: Flags = history["limit_s"] == limit_s if limit_s else history["limit_s"] <= 0
    return jobs_of(history, cluster, partition) & same


def took_default_memory(history: History, cluster: Cluster, partition: Partition) -> Flags:
    (key, mib), asked_mib = default_memory(cluster, partition), history["memory_mib"]
    nodes, members = np.maximum(1, history["nodes"]), set(partition.nodes)
    if mib:
        same = asked_mib == mib * (history["cpus"] if key == "DefMemPerCPU" else nodes)
    else:
        sizes = list({node.memory_mib for node in cluster.nodes if node.name in members} - {0})
        same = (asked_mib == WHOLE_MEMORY) | np.isin(asked_mib / nodes, sizes)
    took: Flags = jobs_of(history, cluster, partition) & same
    return took
