"""Find the partitions that jobs ran in and the site's files lack."""

from dataclasses import replace

from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.replay.calibration.outages import jobs_by_node
from slurm_advisor.replay.calibration.record import Record


def with_partitions(cluster: Cluster, record: Record) -> Cluster:
    """Each gets the nodes that its jobs ran on, or all nodes if the record does not name them."""
    codes, names = record.codes("partition")
    known = {"", *(each.name for each in cluster.partitions)}
    missing = {at: name for at, name in enumerate(names) if name not in known and "," not in name}
    if not missing:
        return cluster
    hosts, ran_on = tuple(node.name for node in cluster.nodes), jobs_by_node(record)
    used = {host: set(codes[ran_on[host]].tolist()) for host in hosts if host in ran_on}
    added = (
        Partition(name, tuple(host for host in used if at in used[host]) or hosts)
        for at, name in missing.items()
    )
    return replace(cluster, partitions=(*cluster.partitions, *added))
