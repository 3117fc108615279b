"""Give a cluster a cap, in the place where a Slurm admin would set it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from slurm_advisor.formats.cluster_file.toml_keys import Place, association_place
from slurm_advisor.model.cluster import Association, Cluster, Limits, Qos
from slurm_advisor.replay.calibration.caps import Cap
from slurm_advisor.replay.calibration.record import Record

_SCOPES = {"user": "per_user", "account": "per_account", "": "group"}
_EVERYWHERE = "all-partitions"


def with_caps(cluster: Cluster, caps: list[Cap], record: Record) -> tuple[Cluster, list[Place]]:
    """Also return where each cap went. That is () where the site's own value stands."""
    places: dict[Cap, Place] = {}
    # A partition has one QOS, so its own caps come before those that all partitions share.
    for cap in sorted(caps, key=lambda cap: not cap.within):
        changed, place = _with_cap(cluster, cap, record)
        places[cap] = place if changed != cluster else ()
        cluster = changed
    return cluster, [places[cap] for cap in caps]


def _with_cap(cluster: Cluster, cap: Cap, record: Record) -> tuple[Cluster, Place]:
    if cap.name:
        return _on_associations(cluster, cap, record, {cap.name})
    if cap.within == "qos":
        return _on_qos(cluster, cap, cap.place)
    if cap.within == "partition":
        own = next((each for each in cluster.partitions if each.name == cap.place), None)
        if own is None:
            return cluster, ()
        name = own.qos or _unused(f"partition-{own.name}", cluster)
        return _on_qos(_with_partition_qos(cluster, {own.name}, name), cap, name)
    in_use, of_jobs = {each.qos for each in cluster.partitions}, record.codes("qos")[1]
    if len(of_jobs) == 1 and of_jobs[0]:
        return _on_qos(cluster, cap, of_jobs[0])
    if len(in_use) == 1:
        name = in_use.pop() or _unused(_EVERYWHERE, cluster)
        names = {each.name for each in cluster.partitions}
        return _on_qos(_with_partition_qos(cluster, names, name), cap, name)
    return _on_associations(cluster, cap, record, set(record.codes(cap.per)[1]) - {""})


def _unused(name: str, cluster: Cluster) -> str:
    while any(each.name == name for each in cluster.qos):
        name += "+"
    return name


def _with_partition_qos(cluster: Cluster, names: Collection[str], qos: str) -> Cluster:
    partitions = (replace(p, qos=qos) if p.name in names else p for p in cluster.partitions)
    return replace(cluster, partitions=tuple(partitions))


def _on_qos(cluster: Cluster, cap: Cap, name: str) -> tuple[Cluster, Place]:
    known = {each.name: each for each in cluster.qos}
    qos, scope = known.get(name, Qos(name)), _SCOPES[cap.per]
    changes: dict[str, Any] = {scope: _capped(getattr(qos, scope), cap)}
    known[name] = replace(qos, **changes)
    return replace(cluster, qos=tuple(known.values())), ("qos", name)


def _on_associations(
    cluster: Cluster, cap: Cap, record: Record, names: Collection[str]
) -> tuple[Cluster, Place]:
    known = {(each.account, each.user, each.partition): each for each in cluster.associations}
    users = record.runs["user"] if cap.per == "user" else [""] * len(record)
    pairs = sorted(set(zip(record.runs["account"], users, strict=True)))
    keys = [(account, user, "") for account, user in pairs if (user or account) in names]
    for key in keys:
        own = known.get(key, Association(*key))
        if cap.resource != "jobs" or own.max_jobs is None:
            known[key] = replace(own, group=_capped(own.group, cap))
    place = association_place(known[keys[0]]) if keys else ()
    return replace(cluster, associations=tuple(known.values())), place


def _capped(limits: Limits, cap: Cap) -> Limits:
    """A value that is already there stays."""
    if cap.resource == "billing":
        return replace(limits, tres=tuple(({"billing": cap.most} | dict(limits.tres)).items()))
    changes: dict[str, Any] = {cap.resource: cap.most}
    return replace(limits, **changes) if getattr(limits, cap.resource) is None else limits
