"""Build the kernels' `Machine` from a cluster and the requests made of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.job import Request
from slurm_advisor.scheduler.limits import Counters
from slurm_advisor.scheduler.resources import Resources
from slurm_advisor.scheduler.shapes import (
    NodeFilter,
    Shape,
    fewest_nodes,
    hosts_for,
    pooled,
    shapes_of,
)
from slurm_advisor.scheduler.tables import (
    CLOSURE,
    COUNT,
    GPUS,
    JOB,
    LANE,
    MEMORY,
    OPTION,
    PARTITION,
    RESOURCES,
    USE,
    WHOLE_NODE,
    Machine,
    counted,
)
from slurm_advisor.scheduler.timeline import BEGINNING


class NodeCandidates(NamedTuple):
    """A request's shape and its rows in `Machine.options`."""

    shape: Shape
    first_option: int
    end_option: int
    fits: bool  # on the usable nodes, when they are empty
    fewest_nodes: int = 1


def fill_requests(jobs: Table, candidates_list: Sequence[NodeCandidates]) -> None:
    """Give each row of JOB its shape and options."""
    codes, distinct = codes_of(candidates_list)
    rows = np.zeros(len(distinct), JOB)
    for row, candidates in zip(rows, distinct, strict=True):
        for field, value in candidates.shape._asdict().items():
            row[field] = value
        row["first_option"], row["end_option"] = candidates.first_option, candidates.end_option
    for field in (*Shape._fields, "first_option", "end_option"):
        jobs[field] = rows[field][codes]


class MachineBuilder:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, nodes = cluster, cluster.nodes
        self.filter, self.counters = NodeFilter(cluster), Counters(cluster)
        self.partition_index = {each.name: index for index, each in enumerate(cluster.partitions)}
        self._node_lanes = np.zeros(len(nodes), LANE)
        self.resources = Resources(nodes)
        self.node_amounts = list(map(self.resources.of_node, nodes))
        self._node_lanes["amounts"] = np.reshape(self.node_amounts, (-1, RESOURCES))
        self._node_lanes["pool"], self._node_lanes["is_node"] = [node.pool for node in nodes], True
        self._has_memory = cluster.scheduler.schedules_memory and any(n.memory_mib for n in nodes)
        self._pools = any(node.pool for node in nodes)
        self._threads = np.array([node.threads_per_core for node in nodes], np.int64)
        # Ours keep the site's order, and decide within its classes.
        self._by_weight = np.argsort([node.shown_weight for node in nodes], kind="stable")
        self._in_partition = [self.filter.named(each.nodes) for each in cluster.partitions]
        self._members: list[Ints] = [np.zeros(0, np.int64)]
        self._member_spans: dict[bytes, tuple[int, int]] = {}
        self._member_count = 0
        self._options: list[tuple[int, int, int, int, int]] = []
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
        shapes = shapes_of(request, max(1, threads), self.resources)
        for shape in [pooled(shapes[0])] if self._pools else shapes:
            hosts = [hosts_for(shape, self._node_lanes, nodes) for *_, nodes in choices]
            # A shape that spreads has forgotten how many nodes the job asked for.
            hosts = [h if self._pools or len(h) >= request.nodes else h[:0] for h in hosts]
            if fits := any(map(len, hosts)):
                break
        first = len(self._options)
        for (partition, offset, _), nodes in zip(choices, hosts, strict=True):
            tier = self._cluster.partitions[partition].tier
            self._options.append((partition, *self._span(nodes), tier, offset))
        counts = (fewest_nodes(shape, self._node_lanes, each) for each in hosts if len(each))
        return NodeCandidates(
            shape, first, len(self._options), fits, min(counts, default=shape.nodes)
        )

    def without_nodes(self, candidates: NodeCandidates) -> NodeCandidates:
        """Keep a job's place in line in its partitions, but let no plan book it."""
        if candidates not in self._stopped:
            first, options = (
                len(self._options),
                self._options[candidates.first_option : candidates.end_option],
            )
            self._options += [
                (partition, 0, 0, tier, offset) for partition, _, _, tier, offset in options
            ]
            self._stopped[candidates] = candidates._replace(
                first_option=first, end_option=len(self._options)
            )
        return self._stopped[candidates]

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
        shape = candidates.shape
        memory = shape.per_node[MEMORY] * shape.nodes + shape.cpu_memory * shape.cpus
        amounts = (
            1,
            shape.cpus,
            memory,
            shape.per_node[GPUS] * shape.nodes,
            candidates.fewest_nodes,
        )
        return (*self.counters.limit_uses(*owner, amounts), *self.counters.license_uses(licenses))

    def uses(self, uses: tuple[tuple[int, int], ...]) -> tuple[int, int]:
        """Return the rows of these needs in `Machine.uses`."""
        if uses not in self._use_spans:
            self._use_spans[uses] = len(self._uses), len(self._uses) + len(uses)
            self._uses.extend(uses)
        return self._use_spans[uses]

    def build(self, now_s: int) -> Machine:
        spans = [self._span(self._in_order(mask)) for mask in self._in_partition]
        closures = self._closures(now_s)
        lanes = np.zeros(len(self._node_lanes) + len(self.counters.capacities), LANE)
        lanes[: len(self._node_lanes)] = self._node_lanes
        lanes["amounts"][len(self._node_lanes) :, COUNT] = self.counters.capacities
        lanes["is_limit"][list(self.counters.limits)] = True
        lanes["counts_nodes"][list(self.counters.node_limits)] = True
        inside = np.array(self._in_partition, float).reshape(len(spans), len(self._node_lanes))
        return Machine(
            lanes=lanes,
            members=np.concatenate((*self._members, np.zeros(len(lanes), np.int64))),
            options=np.array(self._options, OPTION),
            uses=np.array(self._uses, USE),
            partitions=np.array([(*span, False) for span in spans], PARTITION),
            overlap=inside @ inside.T > 0,
            closures=closures,
        )

    def _closures(self, now_s: int) -> Table:
        rows = []
        for reservation in self._cluster.reservations:
            if reservation.end_s > max(now_s, reservation.start_s):
                start_s = reservation.start_s if reservation.start_s > now_s else BEGINNING
                nodes = self.filter.named(reservation.nodes).nonzero()[0]
                taken = [(int(node), WHOLE_NODE) for node in nodes]
                taken += self.counters.license_uses(reservation.licenses)
                rows += [(lane, start_s, reservation.end_s, counted(n)) for lane, n in taken]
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
