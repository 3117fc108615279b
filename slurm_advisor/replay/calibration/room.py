"""How full the partitions were, by sums over their nodes."""

from collections import Counter

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.replay.calibration.record import Loads, Record

_NODE_RESOURCES = ("cpus", "gpus", "memory_mib")


def had_room(record: Record, cluster: Cluster, jobs: Ints, times_s: Ints) -> Flags:
    """Say whether enough was free for each job, in sum, in all partitions that contain its own."""
    codes, names = record.codes("partition")
    everywhere = frozenset(node.name for node in cluster.nodes)
    stated = {each.name: frozenset(each.nodes) for each in cluster.partitions}
    hosts = [stated.get(name, everywhere) for name in names]
    amounts = np.stack([record.amounts(resource) for resource in _NODE_RESOURCES])
    amounts[-1] *= cluster.scheduler.schedules_memory
    widths = 1 if cluster.nodes[0].pool else np.maximum(1, record.runs["nodes"][jobs])
    shares, room = -(-amounts[:, jobs] // widths), np.ones(len(jobs), bool)
    for outer in {*hosts, everywhere}:
        inside = np.array([each <= outer for each in hosts])[codes]
        asked = np.flatnonzero(inside[jobs])
        nodes = [node for node in cluster.nodes if node.name in outer]
        is_own = np.array([each == outer for each in hosts])[codes[jobs[asked]]]
        is_whole = is_own & (record.runs["nodes"][jobs[asked]] > 0)
        for capacity, amount in zip(
            _usable(nodes, shares[:, asked], is_whole), amounts, strict=True
        ):
            held = record.loads.at(times_s[asked], amount * inside, jobs[asked])
            own = amount[jobs[asked]]
            room[asked] &= (held + own <= capacity) | (own == 0) | (capacity == 0)
    return room


def _usable(nodes: list[Node], shares: Ints, is_whole: Flags) -> Ints:
    """Return, by resource and job, how much of the nodes such jobs can use. 0 is unknown.

    A share of a node is not split, so jobs of three GPUs leave one of each four unused.
    """
    usable = np.zeros_like(shares)
    for kind, count in Counter((n.cpus, n.gpus, n.memory_mib) for n in nodes).items():
        sizes = np.array(kind)[:, None]
        whole = sizes // np.maximum(shares, 1) * shares
        usable += count * np.where(is_whole & (whole > 0), whole, sizes)
    return usable


def part_held(record: Record, cluster: Cluster, owners: Ints) -> Floats:
    """Return the largest part of any resource of its partition that each job's owner held.

    That is at the job's start. A partition of unknown nodes is as large as its peak load.
    """
    codes, names = record.codes("partition")
    _, both = np.unique(owners * len(names) + codes, return_inverse=True)
    own, everyone, part = Loads(record, both), Loads(record, codes), np.zeros(len(record))
    stated = {each.name: set(each.nodes) for each in cluster.partitions}
    members = [
        [node for node in cluster.nodes if name not in stated or node.name in stated[name]]
        for name in names
    ]
    is_known = len(names) == 1 or not cluster.nodes[0].pool
    for resource in _NODE_RESOURCES:
        amounts, peaks = record.amounts(resource), np.ones(len(names), np.int64)
        if resource != "memory_mib" or cluster.scheduler.schedules_memory:
            np.maximum.at(peaks, codes, everyone.at(record.start_s, amounts))
            sizes = [is_known * sum(getattr(node, resource) for node in each) for each in members]
            part = np.maximum(
                part, own.at(record.start_s, amounts) / np.maximum(sizes, peaks)[codes]
            )
    return part
