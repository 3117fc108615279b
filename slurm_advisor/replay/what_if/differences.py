"""How two setups of a cluster differ, in the words of slurm.conf and sacctmgr."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from slurm_advisor.formats.cluster_file.limit_changes import ASSOCIATION_KEYS, QOS_KEYS, TRES_FIELDS
from slurm_advisor.formats.cluster_file.overrides import SLURM_KEYS, slurm_time, slurm_value
from slurm_advisor.formats.cluster_file.partition_changes import PARTITION_FIELDS
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.cluster import Association, Cluster, Limits, Partition, Qos
from slurm_advisor.replay.what_if.defaults import default_memory

_SWITCHES = {"default": ("NO", "YES"), "exclusive": ("NO", "EXCLUSIVE"), "up": ("DOWN", "UP")}


class SettingChange(NamedTuple):
    setting: str
    before: str  # empty where it is not set
    after: str


class PartitionChange(NamedTuple):
    name: str
    nodes_before: int
    nodes_after: int
    nodes: str  # those that it ends up with, folded
    gained: str
    lost: str


def setting_changes(before: Cluster, after: Cluster) -> list[SettingChange]:
    """List only what the model follows."""
    pairs = [
        SettingChange(key, slurm_value(before.scheduler, key), slurm_value(after.scheduler, key))
        for key in SLURM_KEYS
    ]
    pairs += (*_of_partitions(before, after), *_of_accounting(before, after))
    return [pair for pair in pairs if pair.before != pair.after]


def partition_changes(before: Cluster, after: Cluster) -> list[PartitionChange]:
    """List every partition of either, the changed ones first."""
    old, new = ({p.name: set(p.nodes) for p in each.partitions} for each in (before, after))
    found = []
    for name in new | old:
        had, has = old.get(name, set()), new.get(name, set())
        found.append(
            PartitionChange(name, len(had), len(has), *map(fold, (has, has - had, had - has)))
        )
    return sorted(found, key=lambda each: not (each.gained or each.lost))


def _of_partitions(before: Cluster, after: Cluster) -> Iterator[SettingChange]:
    old = {each.name: each for each in before.partitions}
    for new in after.partitions:
        was = old.get(new.name, Partition("", (), preempt_mode=after.scheduler.preempt_mode))
        for key, field in PARTITION_FIELDS.items():
            texts = [_spelled(field, getattr(each, field)) for each in (was, new)]
            if texts[0] != texts[1]:
                yield SettingChange(f"{new.name} {key}", texts[0] * (new.name in old), texts[1])
        memories = default_memory(before, was), default_memory(after, new)
        if memories[0] != memories[1]:
            texts = [f"{key}={mib}" * bool(mib) for key, mib in memories]
            yield SettingChange(f"{new.name} default memory", *texts)


def _of_accounting(before: Cluster, after: Cluster) -> Iterator[SettingChange]:
    qos = {each.name: each for each in before.qos}
    for new in after.qos:
        yield from _of_keys(f"QOS {new.name}", QOS_KEYS, qos.get(new.name, Qos("")), new)
    old = {(a.user, a.account, a.partition): a for a in before.associations}
    for each in after.associations:
        was = old.get((each.user, each.account, each.partition), Association(""))
        if was != each:
            under = ", ".join(filter(None, (each.account, each.partition)))
            user = f"user {each.user}" + f" ({under})" * bool(under)
            name = user if each.user else f"account {under}"
            yield from _of_keys(name, ASSOCIATION_KEYS, was, each)


def _of_keys(
    name: str, keys: Mapping[str, tuple[str, str]], before: object, after: object
) -> Iterator[SettingChange]:
    for key, (field, part) in keys.items():
        values = (getattr(each, field) for each in (before, after))
        texts = (_spelled(part or field, _part(value, part) if part else value) for value in values)
        yield SettingChange(f"{name} {key}", *texts)


def _part(limits: Limits, part: str) -> object:
    if part != "tres":
        return getattr(limits, part)
    caps = ((name, getattr(limits, field)) for name, field in TRES_FIELDS.items())
    return (*(pair for pair in caps if pair[1] is not None), *limits.tres)


def _spelled(field: str, value: Any) -> str:
    if field in _SWITCHES:
        return _SWITCHES[field][value]
    if field == "max_time_s":
        return slurm_time(value) if value else "UNLIMITED"
    if field == "default_time_s":
        return slurm_time(value) if value else ""
    if field == "billing_weights":
        return ",".join(f"{n}={w * 1024:g}G" if n == "mem" else f"{n}={w:g}" for n, w in value)
    if field in ("tres", "run_minutes"):
        return _amounts(value)
    return ",".join(value) if isinstance(value, tuple) else "" if value is None else str(value)


def _amounts(pairs: Iterable[tuple[str, int]]) -> str:
    return ",".join(f"{name}={amount}{'M' * (name == 'mem')}" for name, amount in pairs)
