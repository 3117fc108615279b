"""The cluster as it was over a whole history."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.cluster import Cluster, Outage
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.scheduler.record import ends_of

_EMPTIED_S = 120  # from the end of a draining node's last job to its event
_LONGEST_OUTAGE_S = 30 * 86_400  # past the end of the record


def requeues_victims(cluster: Cluster) -> bool:
    modes = [cluster.scheduler.preempt_mode, *(each.preempt_mode for each in cluster.partitions)]
    modes += [each.preempt_mode for each in cluster.qos]
    return bool(cluster.scheduler.preempt_type) and any("requeue" in mode for mode in modes)


def throughout(history: History, cluster: Cluster, record_end_s: int) -> Cluster:
    """A snapshot's node states and reservations are of one moment, not of the whole history."""
    nodes = tuple(replace(node, usable=node.state != "future") for node in cluster.nodes)
    if not cluster.config and len({node.weight for node in nodes}) == 1:
        # With no weights to go by, fill small nodes first, as Slurm's manual advises.
        nodes = tuple(replace(node, weight=node.cpus) for node in nodes)
    last_s = record_end_s + _LONGEST_OUTAGE_S
    outages = tuple(
        replace(each, end_s=min(each.end_s, last_s))
        for each in _with_draining(history, cluster.outages)
    )
    return replace(cluster, nodes=nodes, reservations=(), outages=outages)


def with_future_nodes(history: History, cluster: Cluster) -> tuple[Cluster, list[str]]:
    """Put into service, and name, the FUTURE nodes that the jobs must have had.

    They are those that ran a job, and those of a partition that ran one and has no others.
    """
    # What a cluster file puts out of service has this state too, but stays `usable`.
    future = {node.name for node in cluster.nodes if node.state == "future" and not node.usable}
    if not future:
        return cluster, []
    ran = history["run_s"] > 0
    used = {name for text in set(history["node_list"][ran]) for name in _nodes(text)} & future
    busy = set(history["partition"][ran])
    needed = [set(each.nodes) for each in cluster.partitions if each.name in busy]
    for names in (*needed, {node.name for node in cluster.nodes}):
        if names <= future and names.isdisjoint(used):
            used |= names
    return _in_service(cluster, used), sorted(used)


def with_future_nodes_of(today: Cluster, new: Cluster) -> Cluster:
    """Do the same to another slurm.conf, for those of them that it still calls FUTURE."""
    used = {node.name for node in today.nodes if "future" in node.flags}
    return _in_service(new, used & {node.name for node in new.nodes if node.state == "future"})


def _in_service(cluster: Cluster, names: Collection[str]) -> Cluster:
    nodes = (
        replace(node, state="idle", flags=("future",), usable=True) if node.name in names else node
        for node in cluster.nodes
    )
    return replace(cluster, nodes=tuple(nodes))


def _with_draining(history: History, outages: Sequence[Outage]) -> Iterator[Outage]:
    """Slurm records a drain only once the node is empty. It began after the last start there."""
    if not outages:
        return
    ran = np.flatnonzero((history["start_s"] != UNKNOWN) & (history["state"] != "NODE_FAIL"))
    ran = ran[history["start_s"][ran].argsort(kind="stable")]
    starts_s, ends_s, lists = (
        c[ran] for c in (history["start_s"], ends_of(history), history["node_list"])
    )
    by_end = ends_s.argsort(kind="stable")
    ends_s = ends_s[by_end]
    for outage in outages:
        first, end = ends_s.searchsorted((outage.start_s - _EMPTIED_S, outage.start_s + _EMPTIED_S))
        last = [] if outage.reservation else by_end[first:end].tolist()
        left = {node for row in last for node in _nodes(lists[row])}.intersection(outage.nodes)
        row, earliest = int(starts_s.searchsorted(outage.start_s)), min(last, default=0)
        while left and (row := row - 1) >= earliest:
            if nodes := left.intersection(_nodes(lists[row])):
                yield Outage(tuple(sorted(nodes)), int(starts_s[row]) + 1, outage.start_s)
                left -= nodes
        yield outage


@lru_cache(maxsize=4096)
def _nodes(node_list: str) -> tuple[str, ...]:
    try:
        return expand(node_list)
    except ValueError:  # as when sacct cut it short
        return ()
