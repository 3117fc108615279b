"""Build the kernels' `Machine` from a cluster and the requests made of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.formats.gres import SHARED
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.job import Request
from slurm_advisor.model.recurrence import with_repeats
from slurm_advisor.scheduler.amounts import AmountLayout
from slurm_advisor.scheduler.limits import Counters
from slurm_advisor.scheduler.shapes import (
    NodeFilter,
    Shape,
    fewest_nodes,
    hosts_for,
    pooled,
    shapes_of,
)
from slurm_advisor.scheduler.tables import (
    BEGINNING,
    CANDIDATE_PARTITION,
    CLOSURE,
    COUNT,
    CPUS,
    GPUS,
    JOB,
    MEMORY,
    NEVER,
    PARTITION,
    RESOURCE,
    TRES_KINDS,
    USE,
    WHOLE_NODE,
    Machine,
    counted,
)
from slurm_advisor.scheduler.tres import (
    BILLING,
    CPU,
    GPU,
    MEM,
    Scarcity,
    Tres,
    billing_of,
    totals_of,
    tres_of,
)


class NodeCandidates(NamedTuple):
    """A request's shape and its rows in `Machine.candidate_partitions`."""

    shape: Shape
    first_candidate: int
    end_candidate: int
    fits: bool  # on the usable nodes, when they are empty


def fill_requests(jobs: Table, candidates_list: Sequence[NodeCandidates]) -> None:
    """Give each row of JOB its shape and candidate partitions."""
    codes, distinct = codes_of(candidates_list)
    rows = np.zeros(len(distinct), JOB)
    for row, candidates in zip(rows, distinct, strict=True):
        for field, value in candidates.shape._asdict().items():
            row[field] = value
        row["first_candidate"], row["end_candidate"] = (
            candidates.first_candidate,
            candidates.end_candidate,
        )
    for field in (*Shape._fields, "first_candidate", "end_candidate"):
        jobs[field] = rows[field][codes]


class MachineBuilder:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, nodes = cluster, cluster.nodes
        self.filter, self.counters = NodeFilter(cluster), Counters(cluster)
        self.partition_index = {each.name: index for index, each in enumerate(cluster.partitions)}
        self._node_resources = np.zeros(len(nodes), RESOURCE)
        self.layout = AmountLayout(nodes)
        self.node_amounts = list(map(self.layout.of_node, nodes))
        self._node_resources["amounts"] = np.reshape(self.node_amounts, (-1, TRES_KINDS))
        self._node_resources["pool"], self._node_resources["is_node"] = (
            [node.pool for node in nodes],
            True,
        )
        self._has_memory = cluster.scheduler.schedules_memory and any(n.memory_mib for n in nodes)
        self._pools = any(node.pool for node in nodes)
        self._threads = np.array([node.threads_per_core for node in nodes], np.int64)
        # Ours keep the site's order, and decide within its classes.
        self._node_resources["weight"] = [node.shown_weight for node in nodes]
        self._by_weight = self._node_resources["weight"].argsort(kind="stable")
        self._in_partition = [self.filter.named(each.nodes) for each in cluster.partitions]
        traits = np.array([self._node_resources["weight"], *self._in_partition])
        self._node_resources["like_previous"][1:] = ~np.diff(traits).any(axis=0)
        self._members: list[Ints] = [np.zeros(0, np.int64)]
        self._member_spans: dict[bytes, tuple[int, int]] = {}
        self._member_count = 0
        self._candidate_partitions: list[tuple[int, int, int, int, int, float, float]] = []
        self.scarcity = Scarcity(cluster)
        self.candidate_tres: list[Tres] = []
        self._gpu_mixes: dict[tuple[int, int], dict[str, float]] = {}
        self._uses: list[tuple[int, int]] = []
        self._candidates_list: dict[
            tuple[Request, tuple[tuple[int, int], ...]], NodeCandidates
        ] = {}
        self._stopped: dict[NodeCandidates, NodeCandidates] = {}
        self._use_spans: dict[tuple[tuple[int, int], ...], tuple[int, int]] = {}

    def site(self, request: Request, partitions: tuple[tuple[int, int], ...]) -> NodeCandidates:
        """Place a request in some partitions, each given by its index and a priority offset."""
        candidates = self._candidates_list.get((request, partitions))
        if candidates is None:
            candidates = self._candidates_list[request, partitions] = self._site(
                request, partitions
            )
        return candidates

    def _site(self, request: Request, partitions: tuple[tuple[int, int], ...]) -> NodeCandidates:
        request = self._as_granted(request, partitions)
        alternatives = self.filter.alternatives(request)
        choices = [
            (partition, offset, self._in_order(self._in_partition[partition] & allowed))
            for partition, offset in partitions
            for allowed in alternatives
        ]
        threads = 1
        if self._cluster.scheduler.whole_cores:
            threads = min((int(self._threads[n].min()) for *_, n in choices if len(n)), default=1)
        shapes = shapes_of(request, max(1, threads), self.layout)
        for shape in [pooled(shapes[0])] if self._pools else shapes:
            hosts = [hosts_for(shape, self._node_resources, nodes) for *_, nodes in choices]
            # A shape that spreads has forgotten how many nodes the job asked for.
            hosts = [h if self._pools or len(h) >= request.nodes else h[:0] for h in hosts]
            if fits := any(map(len, hosts)):
                break
        first = len(self._candidate_partitions)
        counts = (fewest_nodes(shape, self._node_resources, each) for each in hosts if len(each))
        fewest = min(counts, default=shape.nodes)
        for (index, offset, _), nodes in zip(choices, hosts, strict=True):
            partition, tres = (
                self._cluster.partitions[index],
                self._tres(request, shape, nodes, fewest),
            )
            billing = billing_of(
                {**tres, **self._gpus_by_type(tres, nodes)}, partition, self._cluster.scheduler
            )
            size = float(self.scarcity.size(tres[CPU], tres[MEM], tres[GPU], billing))
            self._candidate_partitions.append(
                (index, *self._span(nodes), partition.tier, offset, billing, size)
            )
            self.candidate_tres.append({**tres, BILLING: billing})
        return NodeCandidates(shape, first, len(self._candidate_partitions), fits)

    def _tres(self, request: Request, shape: Shape, hosts: Ints, nodes: int) -> Tres:
        """An exclusive job is charged for all the CPUs of its nodes, here the smallest."""
        cpus, per_node = shape.cpus, shape.per_node
        memory_mib = per_node[MEMORY] * nodes + shape.cpu_memory * cpus
        if len(hosts) and (shape.exclusive or shape.whole_memory):
            least = (
                self._node_resources["amounts"][hosts, : MEMORY + 1].min(axis=0) * nodes
            ).tolist()
            cpus = max(cpus, least[CPUS] * shape.exclusive)
            memory_mib = max(memory_mib, least[MEMORY] * shape.whole_memory)
        tres = tres_of(cpus, memory_mib, nodes, per_node[GPUS] * nodes)
        tres |= {f"license/{name.lower()}": count for name, count in request.licenses}
        if request.gpu_type:
            tres[f"{GPU}:{request.gpu_type.lower()}"] = tres[GPU]
        return tres | {f"gres/{name}": request.shards * nodes for name in SHARED if request.shards}

    def _gpus_by_type(self, tres: Tres, hosts: Ints) -> Tres:
        """A job that names no type is billed for the mix that its nodes have."""
        if not tres[GPU] or any(name.startswith(f"{GPU}:") for name in tres):
            return {}
        if (span := self._span(hosts)) not in self._gpu_mixes:
            totals = totals_of(self._cluster.nodes[node] for node in hosts)
            typed = (name for name in totals if name.startswith(f"{GPU}:"))
            self._gpu_mixes[span] = {name: totals[name] / max(1, totals[GPU]) for name in typed}
        return {name: part * tres[GPU] for name, part in self._gpu_mixes[span].items()}

    def without_nodes(self, candidates: NodeCandidates) -> NodeCandidates:
        """Keep a job's place in line in its partitions, but let no plan book it."""
        if candidates not in self._stopped:
            first, own = (
                len(self._candidate_partitions),
                slice(candidates.first_candidate, candidates.end_candidate),
            )
            self._candidate_partitions += [
                (candidate[0], 0, 0, *candidate[3:])
                for candidate in self._candidate_partitions[own]
            ]
            self.candidate_tres += self.candidate_tres[own]
            self._stopped[candidates] = candidates._replace(
                first_candidate=first, end_candidate=len(self._candidate_partitions)
            )
        return self._stopped[candidates]

    def billing(self, tres: Tres, partition: str) -> float:
        index = self.partition_index.get(partition)
        known = None if index is None else self._cluster.partitions[index]
        return billing_of(tres, known, self._cluster.scheduler)

    def _as_granted(self, request: Request, partitions: tuple[tuple[int, int], ...]) -> Request:
        if not self._has_memory:
            request = replace(
                request, memory_per_node_mib=0, memory_per_cpu_mib=0, whole_memory=False
            )
        known = self._cluster.partitions
        if self._cluster.scheduler.whole_nodes or all(known[at].exclusive for at, _ in partitions):
            return replace(request, exclusive=True)
        return request

    def needs(
        self,
        candidates: NodeCandidates,
        owner: tuple[str, str, str, str],
        licenses: tuple[tuple[str, int], ...],
    ) -> tuple[tuple[int, int], ...]:
        """Return what a job takes of each counter. `owner` is user, account, QOS and partition."""
        limits = self.counters.limit_uses(*owner, self.candidate_tres[candidates.first_candidate])
        return (*limits, *self.counters.license_uses(licenses))

    def uses(self, uses: tuple[tuple[int, int], ...]) -> tuple[int, int]:
        """Return the rows of these needs in `Machine.uses`."""
        if uses not in self._use_spans:
            self._use_spans[uses] = len(self._uses), len(self._uses) + len(uses)
            self._uses.extend(uses)
        return self._use_spans[uses]

    def build(self, now_s: int) -> Machine:
        spans = [self._span(self._in_order(mask)) for mask in self._in_partition]
        closures = self._closures(now_s)
        resources = np.zeros(len(self._node_resources) + len(self.counters.capacities), RESOURCE)
        resources[: len(self._node_resources)] = self._node_resources
        resources["amounts"][len(self._node_resources) :, COUNT] = self.counters.capacities
        resources["is_limit"][list(self.counters.limits)] = True
        resources["counts_nodes"][list(self.counters.node_limits)] = True
        resources["counts_jobs"][list(self.counters.job_limits)] = True
        resources["counts_minutes"][list(self.counters.minute_limits)] = True
        resources["reserved_s"] = NEVER
        np.minimum.at(resources["reserved_s"], closures["resource"], closures["start_s"])
        inside = np.array(self._in_partition, float).reshape(len(spans), len(self._node_resources))
        return Machine(
            resources=resources,
            members=np.concatenate((*self._members, np.zeros(len(resources), np.int64))),
            candidate_partitions=np.array(self._candidate_partitions, CANDIDATE_PARTITION),
            uses=np.array(self._uses, USE),
            partitions=np.array([(*span, False) for span in spans], PARTITION),
            overlap=inside @ inside.T > 0,
            closures=closures,
        )

    def _closures(self, now_s: int) -> Table:
        rows = []
        for reservation in with_repeats(self._cluster.reservations):
            if reservation.end_s > max(now_s, reservation.start_s):
                start_s = reservation.start_s if reservation.start_s > now_s else BEGINNING
                nodes = self.filter.named(reservation.nodes).nonzero()[0]
                taken = [(int(node), WHOLE_NODE) for node in nodes]
                taken += self.counters.license_uses(reservation.licenses)
                rows += [
                    (resource, start_s, reservation.end_s, counted(n)) for resource, n in taken
                ]
        return np.array(rows, CLOSURE)

    def _in_order(self, mask: Flags) -> Ints:
        return self._by_weight[mask[self._by_weight]]

    def _span(self, nodes: Ints) -> tuple[int, int]:
        key = nodes.tobytes()
        if key not in self._member_spans:
            self._member_spans[key] = self._member_count, self._member_count + len(nodes)
            self._members.append(nodes)
            self._member_count += len(nodes)
        return self._member_spans[key]
