"""Which nodes a request may use, and how it lies on them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.constraint import feature_names, is_per_node, satisfies
from slurm_advisor.model.job import Request
from slurm_advisor.scheduler.amounts import AmountLayout
from slurm_advisor.scheduler.tables import CPUS, MEMORY, Amounts

_ALL_ALIKE = re.compile(r"\[([^][&,()*]+)\]")  # [a|b]: every node has a, or every node has b


class Shape(NamedTuple):
    """The fields of a JOB row that its request decides."""

    cpus: int
    nodes: int
    task_cpus: int
    cpu_memory: int
    per_node: Amounts
    spreads: bool
    exclusive: bool
    whole_memory: bool


def is_modelled(request: Request) -> bool:
    """Say whether the planner's idea of this request is Slurm's."""
    constraint = request.constraint
    names_some_nodes = 0 < len(request.required_nodes) < request.nodes
    knows_constraint = is_per_node(constraint) or _ALL_ALIKE.fullmatch(constraint)
    return bool(knows_constraint and not names_some_nodes and not request.unmodelled)


class NodeFilter:
    """Masks over a cluster's nodes, remembered because queues repeat themselves."""

    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self.index = {node.name: index for index, node in enumerate(cluster.nodes)}
        self._usable = np.array([node.usable and node.cpus > 0 for node in cluster.nodes], bool)
        self._known: dict[tuple[str, str], Flags] = {}

    def named(self, names: Sequence[str]) -> Flags:
        mask = np.zeros(len(self._nodes), bool)
        mask[[self.index[name] for name in names if name in self.index]] = True
        return mask

    def alternatives(self, request: Request) -> list[Flags]:
        """Return node sets such that all of the job's nodes come from one of them."""
        allowed = self._usable
        if request.excluded_nodes:
            allowed = allowed & ~self.named(request.excluded_nodes)
        if len(request.required_nodes) >= max(1, request.nodes):
            allowed = allowed & self.named(request.required_nodes)
        if alike := _ALL_ALIKE.fullmatch(request.constraint):
            constraints = alike[1].split("|")
        elif is_per_node(request.constraint):
            constraints = [request.constraint]
        else:
            constraints = ["|".join(sorted(feature_names(request.constraint)))]
        return [allowed & self._matching(each, request.gpu_type) for each in constraints]

    def _matching(self, constraint: str, gpu_type: str) -> Flags:
        if (constraint, gpu_type) not in self._known:
            names = feature_names(constraint)
            allocated = [frozenset(names.intersection(node.features)) for node in self._nodes]
            verdicts = {features: satisfies(features, constraint) for features in set(allocated)}
            matches = [
                verdicts[features] and (not gpu_type or gpu_type in (node.gpu_types or [gpu_type]))
                for node, features in zip(self._nodes, allocated, strict=True)
            ]
            self._known[constraint, gpu_type] = np.array(matches, bool)
        return self._known[constraint, gpu_type]


def shapes_of(request: Request, threads: int, layout: AmountLayout) -> list[Shape]:
    """Return the ways to lay a request on nodes, the likeliest first."""
    nodes = max(1, request.nodes, len(request.required_nodes))
    cpus = max(request.cpus, nodes)
    task_cpus = _round_up(max(1, min(request.cpus_per_task, cpus)), threads)

    def even(count: int) -> Shape:
        total = max(cpus, count) if threads == 1 else count * _round_up(-(-cpus // count), threads)
        return Shape(
            cpus=total,
            nodes=count,
            task_cpus=task_cpus,
            cpu_memory=request.memory_per_cpu_mib,
            per_node=layout.per_node(request, count),
            spreads=False,
            exclusive=request.exclusive,
            whole_memory=request.whole_memory,
        )

    spread = even(1)._replace(spreads=True)
    if request.gpus:
        most = min(request.gpus, nodes + 64) if request.spreads else nodes
        return [even(count) for count in range(nodes, max(nodes, most) + 1)]
    if request.spreads and nodes == 1 and cpus > task_cpus:
        return [spread]
    # On unequal nodes Slurm divides the tasks unevenly.
    return [even(nodes), spread] if nodes > 1 else [even(nodes)]


def pooled(shape: Shape) -> Shape:
    """Return the same totals as one request to a pool."""
    return shape._replace(
        nodes=1,
        per_node=tuple(amount * shape.nodes for amount in shape.per_node),
        spreads=False,
        exclusive=False,
        whole_memory=False,
    )


def hosts_for(shape: Shape, resources: Table, candidates: Ints) -> Ints:
    """Return the candidates big enough to take part, or none if together they are too few."""
    offers = _offers(shape, resources, candidates)
    enough = offers.sum() >= (shape.cpus if shape.spreads else shape.nodes)
    hosts: Ints = candidates[offers > 0] if enough else candidates[:0]
    return hosts


def fewest_nodes(shape: Shape, resources: Table, hosts: Ints) -> int:
    """Return on how few of its hosts a job can lie."""
    if not shape.spreads:
        return shape.nodes
    largest_first = -np.sort(-_offers(shape, resources, hosts))
    return int(largest_first.cumsum().searchsorted(shape.cpus)) + 1


def _offers(shape: Shape, resources: Table, candidates: Ints) -> Ints:
    """Return what each empty node can give: CPUs to a job that spreads, and else 1 or 0."""
    spare = resources["amounts"][candidates] - shape.per_node
    least = shape.task_cpus if shape.spreads else -(-shape.cpus // shape.nodes)
    usable = spare[:, CPUS]
    if shape.cpu_memory:
        usable = np.minimum(usable, spare[:, MEMORY] // shape.cpu_memory)
    able = (usable >= least) & (spare >= 0).all(axis=1)
    offers: Ints = able * (usable - usable % least if shape.spreads else 1)
    return offers


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
