"""Find a place on the cluster for what a past job asked, or say why there is none."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.dynamic_nodes import takes_dynamic_nodes
from slurm_advisor.model.history import WHOLE_MEMORY
from slurm_advisor.model.job import Request
from slurm_advisor.scheduler.machine import MachineBuilder, NodeCandidates

REQUEST_COLUMNS = (
    *("cpus", "nodes", "memory_mib", "gpus", "exclusive", "constraint"),
    *("gpu_type", "shards", "licenses", "asked_partitions", "partition"),
)

_UNKNOWN_PARTITION = "name a partition that the cluster lacks, and may run in any"
_NO_CONSTRAINT = "have a constraint or a GPU type that too few nodes meet, and run without it"
_OTHER_PARTITION = "do not fit their partition, and may run in any"
_UNEVEN_GPUS = "had more GPUs on some of their nodes than on others, and run with fewer"
_ONLY_DYNAMIC = (
    "partition {} has only dynamic nodes, which a snapshot lists and slurm.conf does not"
)
_LICENSE = re.compile(r"([^,:*|]+)(?:[:*](\d{1,9}))?")

Partitions = tuple[tuple[int, int], ...]


class Fit(NamedTuple):
    candidates: NodeCandidates
    partition: str  # the first that it tries
    assumptions: tuple[str, ...] = ()
    refusal: str = ""
    licenses: tuple[tuple[str, int], ...] = ()
    lists: bool = False  # it names several partitions


class Fitter:
    """Features and partitions change over a history, so these give way. Sizes never do."""

    def __init__(self, builder: MachineBuilder, cluster: Cluster) -> None:
        self._builder, self._partitions = builder, cluster.partitions
        self._cpus = sum(node.cpus for node in cluster.nodes if node.usable)
        # The first partition sets a job's tier, so a job of unknown place must not get the best.
        order = sorted(
            range(len(cluster.partitions)),
            key=lambda at: (not cluster.partitions[at].default, -len(cluster.partitions[at].nodes)),
        )
        self._anywhere: Partitions = tuple((index, 0) for index in order)

    def fit(self, *columns: Any) -> Fit:
        """Take one job's REQUEST_COLUMNS."""
        *asked_for, listed, used = columns
        request, named = _request(*asked_for), self._named(f"{listed},{used}")
        homes = [self._partitions[index] for index, _ in named]
        if homes and all(not each.nodes and takes_dynamic_nodes(each) for each in homes):
            refusal = _ONLY_DYNAMIC.format(homes[0].name)
            return Fit(self._builder.site(request, named), "", refusal=refusal)
        assumed = (_UNKNOWN_PARTITION,) if used and not named else ()
        own, loose = named or self._anywhere, replace(request, constraint="", gpu_type="")
        # An exclusive job gets whatever GPUs its nodes have.
        even = replace(loose, gpus=loose.gpus - loose.gpus % loose.nodes)
        for asked, partitions, also in (
            (request, own, ()),
            (loose, own, (_NO_CONSTRAINT,)),
            (request, self._anywhere, (_OTHER_PARTITION,)),
            (loose, self._anywhere, (_NO_CONSTRAINT, _OTHER_PARTITION)),
            (even, own, (_UNEVEN_GPUS,)),
        ):
            candidates = self._builder.site(asked, partitions)
            if candidates.fits:
                first, lists = self._partitions[partitions[0][0]].name, partitions is named
                return Fit(
                    candidates,
                    first,
                    assumed + also,
                    "",
                    request.licenses,
                    lists and len(named) > 1,
                )
        return Fit(candidates, "", refusal=self._why_unfit(loose))

    def _named(self, names: str) -> Partitions:
        known = self._builder.partition_index
        named = [known[name] for name in dict.fromkeys(names.split(",")) if name in known]
        named.sort(key=lambda at: (-self._partitions[at].tier, -self._partitions[at].job_factor))
        return tuple((index, 0) for index in named)

    def _why_unfit(self, request: Request) -> str:
        if request.cpus > self._cpus:
            return "more CPUs than the cluster has"
        without_memory = replace(request, memory_per_node_mib=0, memory_per_cpu_mib=0)
        if self._builder.site(without_memory, self._anywhere).fits:
            return "more memory than the nodes have"
        if self._builder.site(replace(without_memory, gpus=0, shards=0), self._anywhere).fits:
            return "more GPUs than the nodes have"
        return "more CPUs than a node or a partition has"


def _request(
    cpus: int,
    nodes: int,
    memory_mib: int,
    gpus: int,
    exclusive: bool,
    constraint: str,
    gpu_type: str,
    shards: int,
    licenses: str,
) -> Request:
    cpus, nodes, memory = max(1, int(cpus)), int(nodes), max(0, int(memory_mib))
    return Request(
        cpus=cpus,
        nodes=max(1, nodes),
        spreads=nodes <= 0,
        memory_per_node_mib=memory if nodes == 1 else 0,
        memory_per_cpu_mib=0 if nodes == 1 else memory // cpus,
        whole_memory=bool(memory_mib == WHOLE_MEMORY),
        gpus=int(gpus),
        exclusive=bool(exclusive),
        constraint=constraint,
        gpu_type=gpu_type if gpus else "",
        shards=-(-int(shards) // max(1, nodes)),
        licenses=tuple((name, int(count or 1)) for name, count in _LICENSE.findall(licenses)),
    )
