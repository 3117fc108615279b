"""Add, resize and remove a cluster's nodes and partitions, by lines in slurm.conf's spelling."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_NODES
from slurm_advisor.formats.cluster_file.partition_changes import (
    FLAG,
    parse_partition_line,
    with_partition,
)
from slurm_advisor.formats.hostlist import expand, fold
from slurm_advisor.formats.slurm_conf.lines import conf_lines
from slurm_advisor.formats.slurm_conf.nodes import node_of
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
_KEYS: dict[str, Collection[str]] = {"nodename": _FIELDS, "downnodes": ("reason",)}
NODE_LINES = (*_KEYS, "partitionname")
SCONTROL = re.compile(r"\s*scontrol\s+update\s+(?=partitionname)", re.IGNORECASE)


def with_node_lines(cluster: Cluster, lines: Sequence[str]) -> Cluster:
    """A node that the lines put into some partitions by name ends up only in those.

    A line of scontrol does as in Slurm, and takes no node from another partition.
    """
    before, partition_lines = cluster, {}
    for line in lines:
        with _blamed(line):
            if (bare := SCONTROL.sub("", line)).lstrip().lower().startswith("partitionname"):
                partition_lines[line] = parse_partition_line(bare)
            else:
                cluster = _with_node_line(cluster, line)
    old_nodes = {node.name for node in before.nodes}
    removed = old_nodes - {node.name for node in cluster.nodes}
    had = {each.name: set(each.nodes) for each in before.partitions}
    homes: dict[str, set[str]] = {}
    moved: set[str] = set()
    for line, parsed in partition_lines.items():
        with _blamed(line):
            hosts = set() if parsed.nodes is None else _known(cluster, parsed.nodes, removed)
            cluster = with_partition(cluster, parsed, hosts)
        is_all = (parsed.nodes or "").upper() == "ALL"
        homes.setdefault(parsed.name, set()).update(hosts if is_all else parsed.named_nodes)
        if not SCONTROL.match(line):
            moved |= parsed.named_nodes - had.get(parsed.name, set())
    partitions = []
    for each in cluster.partitions:
        gone = moved - homes.get(each.name, set())
        partitions.append(replace(each, nodes=tuple(n for n in each.nodes if n not in gone)))
        if each.nodes and not partitions[-1].nodes:
            raise InputError(
                f"--set moves every node out of the partition {each.name}; to share them, "
                f"set 'PartitionName={each.name} Nodes={fold(each.nodes)[:100]}' too"
            )
    return replace(cluster, partitions=tuple(partitions))


@contextmanager
def _blamed(line: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, InputError) as error:
        cause = str(error).removeprefix(f"{FLAG}: ").removeprefix("line 1: ")
        raise InputError(f"--set {line[:60]!r}: {cause}") from None


def _with_node_line(cluster: Cluster, line: str) -> Cluster:
    (kind, names), *pairs = next(conf_lines(FLAG, line)).pairs
    for key, _ in pairs:
        if key.lower() not in _KEYS[kind.lower()]:
            raise ValueError(f"the model does not follow {key} here")
    keys = {key.lower(): value for key, value in pairs}
    if kind.lower() == "downnodes" or keys.get("state", "").lower() in ("down", "future"):
        return _without(cluster, _known(cluster, names))
    return _with_nodes(cluster, names, keys)


def _known(cluster: Cluster, names: str, removed: Collection[str] = ()) -> set[str]:
    present = [node.name for node in cluster.nodes]
    hosts = set(present if names.upper() == "ALL" else expand(names))
    if not hosts:
        raise ValueError("it names no node")
    if unknown := hosts.difference(present, removed):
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


def _with_nodes(cluster: Cluster, names: str, keys: Mapping[str, str]) -> Cluster:
    """A known node changes in the keys given. A new one joins the default and whole partitions."""
    nodes = {node.name: node for node in cluster.nodes}
    sized = "cpus" in keys or {"sockets", "corespersocket"} <= keys.keys()
    hosts = dict.fromkeys(expand(names))
    if not hosts or names.upper() in ("ALL", "DEFAULT"):
        raise ValueError("it names no node")
    added = tuple(name for name in hosts if name not in nodes)
    if added and cluster.nodes[0].pool:
        raise ValueError(f"this cluster is one pool; use NodeName={cluster.nodes[0].name} CPUs=N")
    if not sized and (added or not keys or not keys.keys().isdisjoint(_CPU_KEYS)):
        raise ValueError("give CPUs, or Sockets and CoresPerSocket")
    if len(nodes) + len(added) > MAX_NODES:
        raise ValueError(f"more than the limit of {MAX_NODES:,} nodes")
    given, corrections = node_of(keys)
    if corrections:
        raise ValueError(corrections[0])
    if not given.usable:
        raise ValueError("State should be DOWN to remove nodes, or IDLE")
    fields = {field: getattr(given, field) for key in keys for field in _FIELDS[key]}
    for name in hosts:
        nodes[name] = replace(nodes.get(name, given), name=name, **fields)
    default = next((each for each in cluster.partitions if each.default), cluster.partitions[0])
    partitions = tuple(
        replace(each, nodes=each.nodes + added)
        if each is default or len(each.nodes) == len(cluster.nodes)
        else each
        for each in cluster.partitions
    )
    return replace(cluster, nodes=tuple(nodes.values()), partitions=partitions)
