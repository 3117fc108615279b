"""Add and change a cluster's partitions, by lines in slurm.conf's spelling."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.slurm_conf.lines import conf_lines
from slurm_advisor.formats.slurm_conf.partitions import partition_of
from slurm_advisor.formats.slurm_conf.values import number
from slurm_advisor.model.cluster import Cluster, Partition

FLAG = Path("--set")
PREEMPT_MODES = ("off", "cancel", "requeue")
PARTITION_FIELDS = {
    "MaxTime": "max_time_s",
    "DefaultTime": "default_time_s",
    "MinNodes": "min_nodes",
    "MaxNodes": "max_nodes",
    "AllowAccounts": "allow_accounts",
    "DenyAccounts": "deny_accounts",
    "AllowQos": "allow_qos",
    "DenyQos": "deny_qos",
    "PriorityTier": "tier",
    "PriorityJobFactor": "job_factor",
    "PreemptMode": "preempt_mode",
    "QOS": "qos",
    "TRESBillingWeights": "billing_weights",
    "Default": "default",
    "OverSubscribe": "exclusive",
    "State": "up",
}
_FIELDS = {key.lower(): field for key, field in PARTITION_FIELDS.items()}
_MEMORY_KEYS = {"defmempercpu": "DefMemPerCPU", "defmempernode": "DefMemPerNode"}
_CHOICES = {
    "PreemptMode": PREEMPT_MODES,
    "Default": ("yes", "no"),
    "OverSubscribe": ("no", "exclusive"),
    "State": ("up", "down"),
}


class PartitionLine(NamedTuple):
    name: str  # DEFAULT stands for every partition
    fields: Mapping[str, Any]
    nodes: str | None
    sign: str  # of Nodes+= or Nodes-=
    memory: tuple[str, str] | None  # a new default, as its key and value

    @property
    def named_nodes(self) -> set[str]:
        """Those that it puts in the partition by name, which ALL does not."""
        if not self.nodes or self.sign == "-" or self.nodes.upper() == "ALL":
            return set()
        return set(expand(self.nodes))


def memory_default_in(pairs: Iterable[tuple[str, str]]) -> tuple[str, int] | None:
    """Find DefMemPerCPU or DefMemPerNode among a partition's or a cluster's keys."""
    for key, value in pairs:
        if key.lower() in _MEMORY_KEYS and value.isdecimal() and len(value) < 19 and int(value):
            return _MEMORY_KEYS[key.lower()], int(value)
    return None


def parse_partition_line(line: str) -> PartitionLine:
    (_, name), *pairs = next(conf_lines(FLAG, line)).pairs
    keys = {key.lower(): value for key, value in pairs}
    if not name or not pairs:
        raise ValueError("give the partition's name, and what is to change")
    for key, _ in pairs:
        if key.lower() not in (*_FIELDS, *_MEMORY_KEYS, "nodes"):
            raise ValueError(f"the model does not follow {key[:40]} here")
    for key, choices in _CHOICES.items():
        if keys.get(key.lower(), choices[0]).lower() not in choices:
            raise ValueError(f"{key} should be {' or '.join(choices).upper()}")
    signs = {key.lower(): sign for key, sign in re.findall(r"(\w+)\s*([+-])=", line)}
    if signs.keys() - {"nodes"}:
        raise ValueError("only Nodes takes += and -=")
    nodes = keys.pop("nodes", None)
    if nodes is not None and name.upper() == "DEFAULT":
        raise ValueError("name the partition that is to have these nodes")
    memory = None
    for low in sorted(_MEMORY_KEYS.keys() & keys):
        memory = _MEMORY_KEYS[low], str(number(keys, _MEMORY_KEYS[low], 0))
        del keys[low]
    read = partition_of(name, keys, (), "off")
    if "maxtime" in keys and parse_limit(keys["maxtime"]) == 0:
        raise ValueError("MaxTime should be a time such as 2-0, or UNLIMITED")
    fields = {_FIELDS[key]: getattr(read, _FIELDS[key]) for key in keys}
    if "exclusive" in fields:
        fields["oversubscribed"] = False
    return PartitionLine(name, fields, nodes, signs.get("nodes", ""), memory)


def with_partition(cluster: Cluster, line: PartitionLine, hosts: Collection[str]) -> Cluster:
    """`hosts` are the nodes that the line's Nodes stands for."""
    partitions = {each.name: each for each in cluster.partitions}
    if line.name.upper() == "DEFAULT":
        inherited = (None, memory_default_in(cluster.config))
        changed = (
            _with_memory(each, line) if memory_default_in(each.settings) in inherited else each
            for each in cluster.partitions
        )
        return replace(cluster, partitions=tuple(replace(p, **line.fields) for p in changed))
    if line.name not in partitions:
        if line.nodes is None or line.sign:
            known = ", ".join(partitions)[:100]
            raise ValueError(f"there is no such partition, only {known}; a new one needs Nodes=")
        mode = cluster.scheduler.preempt_mode
        partitions[line.name] = Partition(line.name, (), preempt_mode=mode)
    if line.fields.get("default"):
        partitions = {name: replace(each, default=False) for name, each in partitions.items()}
    own = replace(_with_memory(partitions[line.name], line), **line.fields)
    if line.nodes is not None:
        had = set(own.nodes)
        members = {"": set(hosts), "+": had.union(hosts), "-": had.difference(hosts)}[line.sign]
        own = replace(own, nodes=tuple(n.name for n in cluster.nodes if n.name in members))
    return replace(cluster, partitions=tuple((partitions | {own.name: own}).values()))


def _with_memory(partition: Partition, line: PartitionLine) -> Partition:
    if not line.memory:
        return partition
    others = (pair for pair in partition.settings if pair[0].lower() not in _MEMORY_KEYS)
    return replace(partition, settings=tuple(sorted((*others, line.memory))))
