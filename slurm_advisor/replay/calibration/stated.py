"""What the site's own files settle, so that no guess replaces it."""

from dataclasses import replace
from typing import NamedTuple

from slurm_advisor.formats.cluster_file.overrides import with_slurm_keys
from slurm_advisor.formats.cluster_file.toml_keys import OUT_OF_SERVICE
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.replay.calibration.record import Record

AGE_WEIGHT = 10_000
_ENFORCE = "AccountingStorageEnforce"
_LONGEST_WINDOW_S = 30 * 86_400


class Stated(NamedTuple):
    priority: bool
    backfill: bool
    limits: bool  # all of them, so that an absent one is known to be absent
    outages: bool


def stated_by(cluster: Cluster) -> Stated:
    """A snapshot of a live cluster states everything, also by what it leaves at the default."""
    keys, is_live = [key.lower() for key, _ in cluster.config], bool(cluster.slurm_version)
    scheduler = cluster.scheduler
    return Stated(
        priority=is_live
        or any(key.startswith("priorityweight") for key in keys)
        or not scheduler.multifactor
        or ("accountingstoragetype" in keys and not scheduler.accounting),
        backfill=is_live or "schedulerparameters" in keys or not scheduler.backfill,
        limits=(is_live and bool(cluster.associations))
        or (_ENFORCE.lower() in keys and not scheduler.enforces_limits),
        outages=bool(cluster.outages)
        or (is_live and bool(cluster.associations))
        or any(node.state == OUT_OF_SERVICE for node in cluster.nodes),
    )


def spelled_out(cluster: Cluster, stated: Stated, record: Record) -> Cluster:
    """Write down what a replay assumes where a site is silent: age order, and a long window."""
    keys = {}
    if not stated.priority:
        keys["AccountingStorageType"] = "accounting_storage/slurmdbd"
        keys["PriorityWeightAge"] = str(AGE_WEIGHT)
    if cluster.config:
        return with_slurm_keys(cluster, keys)
    longest_s = max(cluster.scheduler.bf_window_s, int(record.runs["limit_s"].max()))
    keys["bf_window"] = str(-(-min(longest_s, _LONGEST_WINDOW_S) // 60))
    nodes = cluster.nodes
    if len({node.weight for node in nodes}) == 1 < len({node.cpus for node in nodes}):
        nodes = tuple(replace(node, weight=node.cpus) for node in nodes)  # small ones fill first
    consumed = "CR_CPU_Memory" if cluster.scheduler.schedules_memory else "CR_CPU"
    config = (("SelectTypeParameters", consumed),)
    return with_slurm_keys(replace(cluster, nodes=nodes, config=config), keys)


def enforcing_limits(cluster: Cluster) -> Cluster:
    if cluster.scheduler.enforces_limits:
        return cluster
    scheduler = replace(cluster.scheduler, enforces_limits=True)
    return replace(cluster, scheduler=scheduler, config=(*cluster.config, (_ENFORCE, "limits")))
