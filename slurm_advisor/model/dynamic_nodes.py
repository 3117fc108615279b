"""Dynamic nodes, which register by themselves and which slurm.conf does not list."""

from slurm_advisor.model.cluster import Partition

# Among a partition's settings, where such nodes may join it.
DYNAMIC = ("NodeSets", "dynamic")


def takes_dynamic_nodes(partition: Partition) -> bool:
    return DYNAMIC in partition.settings
