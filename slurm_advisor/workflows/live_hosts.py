"""A cluster's nodes as hosts to plan on."""

from collections.abc import Sequence

from slurm_advisor.advise.placement.hardware import IDLE_POWER, WATTS_PER_CPU, describe_nodes
from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.placement_settings import Hardware
from slurm_advisor.model.workflow import DEFAULT_BANDWIDTH, MAX_HOSTS, Host, Platform, Workflow


def platform_of(
    cluster: Cluster, hardware: Sequence[Hardware], partition: str | None, trusted_feature: str
) -> Platform:
    """Take the usable nodes of that partition, or of the default one."""
    chosen = partition_named(cluster, partition)
    members = set(chosen.nodes)
    nodes = [node for node in cluster.nodes if node.name in members and node.usable]
    if not nodes:
        raise InputError(f"partition {chosen.name!r} has no node that takes jobs")
    left_out = len(nodes) - MAX_HOSTS
    if left_out > 0:
        # Take from each kind of node in turn, so that the few trusted or large ones stay.
        seen: dict[object, int] = {}
        turns = {}
        for node in nodes:
            kind = (node.cpus, node.gpus, node.memory_mib, trusted_feature in node.features)
            turns[node.name] = seen[kind] = seen.get(kind, 0) + 1
        nodes = sorted(nodes, key=lambda node: turns[node.name])[:MAX_HOSTS]
    described = describe_nodes(nodes, hardware)
    figures = zip(described.speed, described.idle_watts, described.full_watts, strict=True)
    hosts = tuple(
        Host(
            node.name,
            float(speed),
            trusted_feature in node.features,
            float(idle),
            float(busy),
            "both" if node.gpus else "cpu",
            cpus=node.cpus,
            gpus=node.gpus,
            memory_mib=node.memory_mib if cluster.scheduler.schedules_memory else 0,
        )
        for node, (speed, idle, busy) in zip(nodes, figures, strict=True)
    )
    assumptions = (
        f"The hosts are {len(hosts):,} usable nodes of partition {chosen.name}"
        f"{f' ({left_out:,} more are left out)' if left_out > 0 else ''}, as if all were free now "
        "and each ran one task at a time.",
        f"Trusted are those with the feature {trusted_feature}: "
        f"{sum(host.trusted for host in hosts):,}.",
        f"Data moves at {DEFAULT_BANDWIDTH / 1e6:g} MB/s. Where the config's "
        f"[[placement.hardware]] does not say, nodes are equally fast, and draw "
        f"{WATTS_PER_CPU:g} W a CPU when busy and {IDLE_POWER:.0%} of that when idle.",
    )
    return Platform(hosts, DEFAULT_BANDWIDTH, cluster.switches, assumptions)


def check_trusted(workflow: Workflow, platform: Platform, trusted_feature: str) -> None:
    """Name the feature, which the planner's own refusal knows nothing of."""
    sensitive = [task.id for task in workflow.tasks() if task.sensitive]
    if sensitive and not any(host.trusted for host in platform.hosts):
        raise InputError(
            f"task {sensitive[0]!r} is sensitive, and no usable node of the partition has the"
            f" feature {trusted_feature[:40]!r}; --trusted-feature names another"
        )


def partition_named(cluster: Cluster, name: str | None) -> Partition:
    for each in cluster.partitions:
        if each.name == name or (not name and (each.default or len(cluster.partitions) == 1)):
            return each
    names = ", ".join(each.name for each in cluster.partitions)
    what = f"no partition {name!r}" if name else "no default partition"
    raise InputError(f"the cluster has {what}; give --partition one of: {names}")
