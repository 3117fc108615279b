"""Work out a cluster from the jobs that ran on it."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain
from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_NODES
from slurm_advisor.formats.history.machines import PARTITION
from slurm_advisor.formats.history.suspensions import in_pieces
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.cluster import Cluster, Node, Partition, Scheduler
from slurm_advisor.model.constraint import feature_names
from slurm_advisor.model.history import RUN, UNKNOWN, WHOLE_MEMORY, History

Ints = NDArray[np.int64]
_RESOURCES = ("cpus", "memory_mib", "gpus")
_COLUMNS = (
    *_RESOURCES,
    *("nodes", "node_list", "partition", "constraint"),
    *("eligible_s", "start_s", "run_s", "suspended_s"),
)
_MAX_PLACEMENTS = 20_000_000  # of a job on a node
_LEAST_PLACED = 0.9  # of the jobs, for node lists to show the load
# A load counts if a node bore it for this part of its busy time. Records overlap briefly
# where clocks change or a node fails.
_SURE_PART = 0.001
# How a job was split over its nodes is not recorded, so loads that assume an even split must last.
_GUESSED_PART = 0.2


class _Layout(NamedTuple):
    hosts: list[str]
    lists: list[list[int]]  # each distinct node list, as indices into `hosts`
    list_of_job: Ints


def infer_cluster(history: History) -> tuple[Cluster, str]:
    """Return a cluster on which every job that ran fits, and a sentence on how it was found."""
    ran = in_pieces(_that_ran(history))
    if not len(ran):
        raise InputError("no job in the history ran, so no cluster can be inferred from it")
    return _from_node_lists(ran) or _as_pool(ran)


def _that_ran(history: History) -> History:
    """Copy only the columns that are read here, which are a quarter of each row."""
    kept = history["run_s"] != UNKNOWN
    table = np.zeros(kept.sum(), [(name, RUN[name]) for name in _COLUMNS])
    for name in _COLUMNS:
        table[name] = history[name][kept]
    return History(table)


def _as_pool(ran: History) -> tuple[Cluster, str]:
    start, end = _spans(ran)
    cpus, gpus = (
        max(_load_held(start, end, ran[name], 0.0), int(ran[name].max()))
        for name in ("cpus", "gpus")
    )
    features = sorted(set().union(*map(feature_names, set(ran["constraint"].tolist()))))
    node = Node("pool", cpus, gpus=gpus, features=tuple(features), pool=True)
    cluster = Cluster("inferred", (node,), _partitions(ran, [node], {}))
    sentence = f"Inferred one pool of {_sizes([node])}: the most that the jobs held at once"
    if (ran["start_s"] == UNKNOWN).all():
        sentence += ", had none of them waited"
    return cluster, sentence + "."


def _from_node_lists(ran: History) -> tuple[Cluster, str] | None:
    layout = _layout(ran)
    if layout is None:
        return None
    listed = np.array([len(hosts) for hosts in layout.lists])[layout.list_of_job]
    placed = (listed > 0) & (ran["nodes"] <= listed)
    if placed.mean() < _LEAST_PLACED or listed.sum() > _MAX_PLACEMENTS:
        return None
    widths = np.maximum(np.where(ran["nodes"] > 0, ran["nodes"], listed), 1)
    shares = np.stack([-(-np.maximum(ran[name], 0) // widths) for name in _RESOURCES])
    sizes = _node_sizes(ran, layout, np.where(placed, listed, 0), shares)
    features = _labels_by_node(ran, "constraint", layout)
    nodes = [
        Node(host, max(cpus, 1), memory, gpus, features=_features(features[index]))
        for index, (host, (cpus, memory, gpus)) in enumerate(zip(layout.hosts, sizes, strict=True))
    ]
    partitions_of = _labels_by_node(ran, "partition", layout)
    members: dict[str, set[str]] = defaultdict(set)
    for index, names in partitions_of.items():
        for name in names:
            members[name].add(layout.hosts[index])
    nodes = sorted(
        _level_memory(nodes, partitions_of), key=lambda node: (len(node.name), node.name)
    )
    partitions = _partitions(ran, nodes, members)
    if not _all_fit(ran.where(~placed), shares[:, ~placed], nodes, partitions):
        return None
    # Where memory is not scheduled, sacct shows every job as asking for all of it.
    scheduler = Scheduler(schedules_memory=bool((ran["memory_mib"] == WHOLE_MEMORY).mean() < 0.5))
    return Cluster("inferred", tuple(nodes), partitions, scheduler), (
        f"Inferred {len(nodes):,} node{'s' * (len(nodes) > 1)} with {_sizes(nodes)} from the "
        "jobs' node lists: each is as large as the load that it bore, and lies in the partitions "
        "whose jobs it ran."
    )


def _layout(ran: History) -> _Layout | None:
    texts = ran["node_list"].tolist()
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    index_of: dict[str, int] = {}
    lists, total = [], 0
    for text in places:
        try:
            hosts = dict.fromkeys(expand(text))
        except ValueError:
            hosts = {}
        lists.append([index_of.setdefault(host, len(index_of)) for host in hosts])
        total += len(hosts)
        if len(index_of) > MAX_NODES or total > _MAX_PLACEMENTS:
            return None
    return _Layout(list(index_of), lists, np.fromiter(map(places.__getitem__, texts), np.int64))


def _node_sizes(ran: History, layout: _Layout, listed: Ints, shares: Ints) -> list[list[int]]:
    """Give each host's CPUs, memory and GPUs."""
    jobs = np.repeat(np.arange(len(ran), dtype=np.int32), listed)
    lists = layout.list_of_job[listed > 0].tolist()
    hosts = np.fromiter(chain.from_iterable(map(layout.lists.__getitem__, lists)), np.int32)
    bounds = np.cumsum(np.bincount(hosts, minlength=len(layout.hosts)))[:-1]
    start, end = _spans(ran)
    # Without recorded starts we cannot tell which jobs ran side by side.
    end = np.where(ran["start_s"] == UNKNOWN, start, end)
    return [
        [_node_size(start[here], end[here], share[here], listed[here] == 1) for share in shares]
        for here in np.split(jobs[np.argsort(hosts, kind="stable")], bounds)
    ]


def _node_size(start: Ints, end: Ints, share: Ints, alone: NDArray[np.bool_]) -> int:
    if not share.any():
        return 0
    sure = _load_held(start[alone], end[alone], share[alone], _SURE_PART)
    guessed = 0 if alone.all() else _load_held(start, end, share, _GUESSED_PART)
    return max(sure, guessed, int(share.max()))


def _load_held(start: Ints, end: Ints, amounts: Ints, part: float) -> int:
    """Return the highest load that was reached for more than `part` of the busy time."""
    times = np.concatenate([start, end])
    order = np.argsort(times)
    loads = np.cumsum(np.concatenate([amounts, -amounts])[order])[:-1]
    lasted = np.diff(times[order]) * (loads > 0)
    if not lasted.any():
        return 0
    highest_first = np.argsort(-loads)
    so_far = np.cumsum(lasted[highest_first])
    return int(loads[highest_first[np.argmax(so_far > part * so_far[-1])]])


def _spans(ran: History) -> tuple[Ints, Ints]:
    start = np.where(ran["start_s"] == UNKNOWN, ran["eligible_s"], ran["start_s"])
    return start, start + ran["run_s"]


def _labels_by_node(ran: History, column: str, layout: _Layout) -> dict[int, set[str]]:
    labels: dict[int, set[str]] = defaultdict(set)
    for place, text in set(zip(layout.list_of_job.tolist(), ran[column].tolist(), strict=True)):
        for host in layout.lists[place]:
            labels[host].update(text.split(","))
    return labels


def _features(constraints: set[str]) -> tuple[str, ...]:
    return tuple(sorted(feature_names("&".join(constraints))))


def _level_memory(nodes: list[Node], partitions_of: dict[int, set[str]]) -> list[Node]:
    """Give a node at least the usual memory of its kind, since few jobs ask for all there is."""
    kinds = [(node.cpus, frozenset(partitions_of[index])) for index, node in enumerate(nodes)]
    sizes = defaultdict(list)
    for kind, node in zip(kinds, nodes, strict=True):
        sizes[kind].append(node.memory_mib)
    usual = {kind: median_low(memories) for kind, memories in sizes.items()}
    return [
        replace(node, memory_mib=max(node.memory_mib, usual[kind]))
        for kind, node in zip(kinds, nodes, strict=True)
    ]


def _partitions(
    ran: History, nodes: list[Node], members: dict[str, set[str]]
) -> tuple[Partition, ...]:
    """Make those that the jobs name. The default is for jobs that name none, or the busiest."""
    counts = Counter(ran["partition"].tolist())
    names = dict.fromkeys(name for text, _ in counts.most_common() for name in text.split(","))
    default = PARTITION if "" in names else next(iter(names))
    everywhere = tuple(node.name for node in nodes)
    partitions = {}
    for name in sorted(names, reverse=True):  # "" last, lest a real "all" hide some nodes from it
        hosts = members.get(name) if name else None
        held = tuple(filter(hosts.__contains__, everywhere)) if hosts else everywhere
        name = name or PARTITION
        partitions[name] = Partition(name, held, default=name == default)
    return tuple(partitions[name] for name in sorted(partitions))


def _all_fit(
    jobs: History, shares: Ints, nodes: list[Node], partitions: tuple[Partition, ...]
) -> bool:
    """Check the jobs whose own nodes are unknown."""
    by_name = {node.name: node for node in nodes}
    held = {partition.name: [by_name[name] for name in partition.nodes] for partition in partitions}
    asked = zip(jobs["partition"], jobs["constraint"], jobs["nodes"], *shares.tolist(), strict=True)
    for partition, constraint, width, cpus, memory, gpus in set(asked):
        wanted = feature_names(constraint)
        fitting = sum(
            node.cpus >= cpus
            and node.gpus >= gpus
            and not 0 < node.memory_mib < memory
            and wanted.issubset(node.features)
            for node in held[partition.partition(",")[0] or PARTITION]
        )
        if fitting < max(width, 1):
            return False
    return True


def _sizes(nodes: list[Node]) -> str:
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    return f"{cpus:,} CPU{'s' * (cpus > 1)}" + (
        f" and {gpus:,} GPU{'s' * (gpus > 1)}" if gpus else ""
    )
