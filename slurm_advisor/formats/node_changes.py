"""Add, resize and remove a cluster's nodes, by lines in slurm.conf's spelling."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_NODES
from slurm_advisor.formats.conf_lines import conf_lines
from slurm_advisor.formats.hostlist import expand, fold
from slurm_advisor.formats.slurm_conf import parse_slurm_conf
from slurm_advisor.model.cluster import Cluster

_CPU_KEYS = ("cpus", "sockets", "corespersocket", "threadspercore")
_FIELDS = {
    **dict.fromkeys(_CPU_KEYS, ("cpus",)),
    "threadspercore": ("cpus", "threads_per_core"),
    "realmemory": ("memory_mib",),
    "gres": ("gpus", "gpu_types", "gres"),
    "feature": ("features",),
    "features": ("features",),
    "weight": ("weight",),
    "state": ("state", "usable"),
}
NODE_LINES: dict[str, Collection[str]] = {
    "nodename": _FIELDS,
    "downnodes": ("reason",),
    "partitionname": ("nodes",),
}
_FLAG = Path("--set")


def with_node_line(cluster: Cluster, line: str) -> Cluster:
    try:
        (kind, names), *pairs = next(conf_lines(_FLAG, line)).pairs
        for key, _ in pairs:
            if key.lower() not in NODE_LINES[kind.lower()]:
                raise ValueError(f"the model does not follow {key} here")
        keys = {key.lower(): value for key, value in pairs}
        if kind.lower() == "partitionname":
            return _with_members(cluster, names, keys.get("nodes", ""))
        if kind.lower() == "downnodes" or keys.get("state", "").lower() in ("down", "future"):
            return _without(cluster, _known(cluster, names))
        return _with_nodes(cluster, line, keys)
    except (ValueError, InputError) as error:
        cause = str(error).removeprefix(f"{_FLAG}: ").removeprefix("line 1: ")
        raise InputError(f"--set {line[:60]!r}: {cause}") from None


def _known(cluster: Cluster, names: str) -> set[str]:
    present = [node.name for node in cluster.nodes]
    hosts = set(present if names.upper() == "ALL" else expand(names))
    if not hosts:
        raise ValueError("it names no node")
    if unknown := hosts.difference(present):
        raise ValueError(f"there is no node {min(unknown)[:40]}; there are {fold(present)[:100]}")
    return hosts


def _without(cluster: Cluster, gone: set[str]) -> Cluster:
    nodes = tuple(node for node in cluster.nodes if node.name not in gone)
    if all(node.state == "future" for node in nodes):
        raise ValueError("that leaves no node")
    partitions = tuple(
        replace(each, nodes=tuple(name for name in each.nodes if name not in gone))
        for each in cluster.partitions
    )
    return replace(cluster, nodes=nodes, partitions=partitions)


def _with_members(cluster: Cluster, name: str, members: str) -> Cluster:
    if name not in (names := [each.name for each in cluster.partitions]):
        raise ValueError(f"there is no such partition; there are {', '.join(names)[:100]}")
    hosts = _known(cluster, members)
    nodes = tuple(node.name for node in cluster.nodes if node.name in hosts)
    partitions = (replace(p, nodes=nodes) if p.name == name else p for p in cluster.partitions)
    return replace(cluster, partitions=tuple(partitions))


def _with_nodes(cluster: Cluster, line: str, keys: Mapping[str, str]) -> Cluster:
    """A known node changes in the keys given. A new one joins the default and whole partitions."""
    nodes = {node.name: node for node in cluster.nodes}
    sized = "cpus" in keys or {"sockets", "corespersocket"} <= keys.keys()
    given = parse_slurm_conf(_FLAG, line).nodes
    added = tuple(node.name for node in given if node.name not in nodes)
    if added and cluster.nodes[0].pool:
        raise ValueError(f"this cluster is one pool; use NodeName={cluster.nodes[0].name} CPUs=N")
    if not sized and (added or not keys or not keys.keys().isdisjoint(_CPU_KEYS)):
        raise ValueError("give CPUs, or Sockets and CoresPerSocket")
    if len(nodes) + len(added) > MAX_NODES:
        raise ValueError(f"more than the limit of {MAX_NODES:,} nodes")
    for node in given:
        if not node.usable:
            raise ValueError("State should be DOWN to remove nodes, or IDLE")
        fields = {field: getattr(node, field) for key in keys for field in _FIELDS[key]}
        nodes[node.name] = replace(nodes.get(node.name, node), **fields)
    default = next((each for each in cluster.partitions if each.default), cluster.partitions[0])
    partitions = tuple(
        replace(each, nodes=each.nodes + added)
        if each is default or len(each.nodes) == len(cluster.nodes)
        else each
        for each in cluster.partitions
    )
    return replace(cluster, nodes=tuple(nodes.values()), partitions=partitions)
