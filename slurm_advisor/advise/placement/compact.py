"""Hint a job of several nodes to one switch, where Slurm would scatter it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.placement.hints import Placement
from slurm_advisor.advise.placement.prefer import hint_features, hinted_feature, may_hint, spell
from slurm_advisor.advise.placement.room import is_awake, wide_jobs_wait
from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.model.imminent_start import ImminentStart
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.switches import nodes_below, slurm_packs

MIN_GAIN = 0.05  # of the dilation; a Prefer is not free of risk

Cpus = dict[int, int]  # by index into Cluster.nodes


class _Option(NamedTuple):
    """In order of merit."""

    dilation: float
    spare_nodes: int  # few, so that larger jobs still find a switch
    switch: str
    feature: str
    pick: Cpus


def switch_features(cluster: Cluster) -> dict[str, str]:
    """For each switch worth a hint, name our feature that exactly its nodes have, or ""."""
    holders = defaultdict(set)
    for node, features in zip(cluster.nodes, hint_features(cluster.nodes), strict=True):
        for feature in features:
            holders[feature].add(node.name)
    by_nodes = {frozenset(names): feature for feature, names in sorted(holders.items())}
    first_above: dict[frozenset[str], str] = {}
    for switch, names in nodes_below(cluster.switches).items():
        if 1 < len(names) < len(cluster.nodes):
            first_above.setdefault(names, switch)
    return {switch: by_nodes.get(names, "") for names, switch in first_above.items()}


def compacted(
    snapshot: Snapshot,
    imminent_starts: Sequence[ImminentStart],
    placements: Mapping[str, Placement],
    settings: PlacementSettings,
) -> dict[str, Placement]:
    """Return `placements`, with hints for the openings that one switch would serve better."""
    cluster, result = snapshot.cluster, dict(placements)
    wide = [imminent for imminent in imminent_starts if _may_compact(imminent)]
    if not wide or not cluster.switches or slurm_packs(cluster):
        return result
    if not any((features := switch_features(cluster)).values()):
        return result
    search = _Search(snapshot, imminent_starts, placements, features)
    for imminent in wide:
        if found := search.place(imminent):
            option, why = found
            hint = spell(imminent.job.request.constraint, option.feature)
            names = tuple(cluster.nodes[node].name for node in sorted(option.pick))
            result[imminent.job_id] = Placement(names, hint * settings.hint_queued_jobs, why)
    return result


def slurms_pick(nodes: Sequence[Node], free: Cpus, count: int, cpus: int) -> Cpus:
    """Choose at least `count` nodes and `cpus` CPUs, as cons_tres does with no topology.

    Neighbours of one weight form runs. The lightest goes first; then the smallest that is enough,
    or else the largest. Return nothing if the job does not fit.
    """
    places = groupby(enumerate(sorted(free)), lambda at: (at[1] - at[0], nodes[at[1]].shown_weight))
    runs = [[node for _, node in run] for _, run in places]
    pick: Cpus = {}

    def rank(run: list[int]) -> tuple[int, bool, int]:
        size = sum(free[node] for node in run)
        is_short = len(run) < count or size < cpus
        return nodes[run[0]].shown_weight, is_short, -size if is_short else size

    while count > 0 or cpus > 0:
        if not runs:
            return {}
        runs.remove(run := min(runs, key=rank))
        if count <= 1 and (enough := [node for node in run if free[node] >= cpus]):
            run = [min(enough, key=free.__getitem__)]
        for node in run:
            if count > 0 or cpus > 0:
                pick[node] = max(1, min(free[node], cpus))
                count, cpus = count - 1, cpus - free[node]
    return pick


def _may_compact(imminent: ImminentStart) -> bool:
    job = imminent.job
    return len(imminent.planned) > 1 and not job.request.required_nodes and may_hint(job)


class _Search:
    """Places one job after another, leaving every other opening its room."""

    def __init__(
        self,
        snapshot: Snapshot,
        imminent_starts: Sequence[ImminentStart],
        placements: Mapping[str, Placement],
        features: Mapping[str, str],
    ) -> None:
        from slurm_advisor.advise.placement.topology.spread import (
            Spread,
        )  # networkx is slow to import

        cluster = snapshot.cluster
        self._nodes, self._spread = cluster.nodes, Spread(cluster.switches)
        self._whole_nodes = cluster.scheduler.whole_nodes
        self._exclusive = {each.name for each in cluster.partitions if each.exclusive}
        index = {node.name: at for at, node in enumerate(cluster.nodes)}
        below = nodes_below(cluster.switches)
        self._switches = [
            (switch, feature, [index[name] for name in below[switch]])
            for switch, feature in features.items()
            if feature
        ]
        self._busy = {index.get(share.node) for job in snapshot.jobs for share in job.allocation}
        self._awaited = wide_jobs_wait(snapshot, {imminent.job_id for imminent in imminent_starts})
        self._set_asided = np.zeros((len(cluster.nodes), 3), np.int64)
        self._places = {
            each.job_id: [index[name] for name in placements[each.job_id].nodes]
            for each in imminent_starts
        }
        for imminent in imminent_starts:
            self._set_aside(imminent, 1)

    def place(self, imminent: ImminentStart) -> tuple[_Option, str] | None:
        self._set_aside(imminent, -1)
        found = self._choose(imminent)
        if found:
            self._places[imminent.job_id] = list(found[0].pick)
        self._set_aside(imminent, 1)
        return found

    def _set_aside(self, imminent: ImminentStart, sign: int) -> None:
        needs = np.array((imminent.cpus, imminent.memory_mib, imminent.gpus))
        self._set_asided[self._places[imminent.job_id]] += sign * needs

    def _choose(self, imminent: ImminentStart) -> tuple[_Option, str] | None:
        free = self._free(imminent)
        own = self._pick(imminent, free)
        if not own or not all(self._spread.knows(self._nodes[node].name) for node in own):
            return None
        options = sorted(self._options(imminent, free, own))
        for option in options:
            if option.feature == hinted_feature(imminent.job):
                return option, f"switch {option.switch} still has room"
        before = self._dilation(imminent, own)
        if not options or not options[0].dilation < before * (1 - MIN_GAIN):
            return None
        best = options[0]
        instead = "nodes that no switch joins" if math.isinf(before) else f"{before:.1f}"
        return best, (
            f"under switch {best.switch} its mean dilation is {best.dilation:.1f},"
            f" where Slurm's pick has {instead}"
        )

    def _options(self, imminent: ImminentStart, free: Cpus, own: Cpus) -> Iterator[_Option]:
        for switch, feature, members in self._switches:
            inside = {node: free[node] for node in members if node in free}
            pick = self._pick(imminent, inside)
            if pick and self._is_harmless(imminent, pick, own):
                dilation = round(self._dilation(imminent, pick), 9)
                yield _Option(dilation, len(inside) - len(pick), switch, feature, pick)

    def _is_harmless(self, imminent: ImminentStart, pick: Cpus, own: Cpus) -> bool:
        """Use no more of the nodes that the site, or a waiting job, would rather keep."""
        ours, slurms = ([self._nodes[node] for node in each] for each in (pick, own))
        return (
            max(node.weight for node in ours) <= max(node.weight for node in slurms)
            and sum(node.gpus > 0 for node in ours) <= sum(node.gpus > 0 for node in slurms)
            and all(map(is_awake, ours))
            and (
                self._awaited.isdisjoint(imminent.job.partitions)
                or len(pick.keys() - self._busy) <= len(own.keys() - self._busy)
            )
        )

    def _free(self, imminent: ImminentStart) -> Cpus:
        """Count the CPUs that the job could have on each node that can hold a part of it."""
        request = imminent.job.request
        room = np.array(imminent.room, np.int64).reshape(-1, 4)
        nodes = room[:, 0]
        cpus, memory_mib, gpus = (room[:, 1:] - self._set_asided[nodes]).T
        least_cpus, least_mib = imminent.cpus, imminent.memory_mib
        if request.exclusive or self._whole_nodes or self._exclusive >= {*imminent.job.partitions}:
            whole = np.array([self._nodes[node].cpus for node in nodes.tolist()])
            cpus = np.where(cpus < whole, 0, cpus)
            least_cpus = -(-request.cpus // request.nodes)
            least_mib = request.memory_per_node_mib or request.memory_per_cpu_mib * least_cpus
        if request.spreads:
            if request.memory_per_cpu_mib:
                cpus = np.minimum(cpus, memory_mib // request.memory_per_cpu_mib)
                least_mib = 0
            cpus, least_cpus = cpus - cpus % request.cpus_per_task, request.cpus_per_task
        fits = (cpus >= least_cpus) & (memory_mib >= least_mib) & (gpus >= imminent.gpus)
        return dict(zip(nodes[fits].tolist(), cpus[fits].tolist(), strict=True))

    def _pick(self, imminent: ImminentStart, free: Cpus) -> Cpus:
        request = imminent.job.request
        count = request.nodes if request.spreads else len(imminent.planned)
        return slurms_pick(self._nodes, free, count, request.cpus)

    def _dilation(self, imminent: ImminentStart, pick: Cpus) -> float:
        tasks = pick if imminent.job.request.spreads else dict.fromkeys(pick, 1)
        return self._spread.dilation({self._nodes[node].name: n for node, n in tasks.items()})
