"""Which nodes each waiting job could use, and how much of each run lay on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from slurm_advisor.analysis.fairness.jobs import Flags, Floats, Ints, Names, PeriodRuns, alike
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.model.history import Run
from slurm_advisor.model.job import Request

_MOST_SETS = 24  # past these, a job goes by its partition and by whether it needs a GPU
_MOST_LISTED_HOSTS = 20_000_000
_SIZES = ("cpus", "memory_mib", "gpus")


class UsableNodes:
    """The cluster's description says what its nodes are. Of other nodes, the jobs on them do."""

    def __init__(self, jobs: PeriodRuns, cluster: Cluster) -> None:
        self._jobs, self._nodes = jobs, [node for node in cluster.nodes if not node.pool]
        self._on_gpus: Flags = (jobs.gpus > 0) | (jobs.history["shards"] > 0)
        self._sets: list[tuple[Flags, bool]] = []  # nodes, and whether a GPU is needed on them
        self.of_job = np.zeros(len(jobs.cpus), np.int64)  # its place among those
        if len(jobs.partitions.names) > 1 or self._nodes or self._on_gpus.any():
            self._survey(cluster)
            self._choose()

    def weights(self, number: int) -> Floats:
        """Return the CPUs that each run held there. To a GPU job, a GPU counts as its CPUs."""
        jobs = self._jobs
        if not self._sets:
            return jobs.cpus.astype(np.float64)
        nodes, needs_gpu = self._sets[number]
        there = np.bincount(self._list_of_host, nodes[self._hosts], len(self._lengths))
        # Where no nodes are recorded, a run without GPUs is taken to have kept off theirs.
        may_be = [
            (own & nodes).any() and (on_gpus or not needs_gpu or not (own & ~nodes).any())
            for own, on_gpus in self._sets
        ]
        lengths = self._lengths[self._lists]
        parts = np.where(
            lengths > 0, there[self._lists] / lengths.clip(1), np.array(may_be)[self.of_job]
        )
        if not needs_gpu:
            return parts * jobs.cpus
        known = [node for node, used in zip(self._nodes, nodes, strict=False) if used]
        cpus, gpus = sum(node.cpus for node in known), sum(node.gpus for node in known)
        if not gpus:
            cpus, gpus = jobs.cpus[jobs.gpus > 0].sum(), jobs.gpus.sum()
        held: Floats = parts * np.maximum(jobs.cpus, jobs.gpus * cpus / max(1, gpus))
        return held

    def _survey(self, cluster: Cluster) -> None:
        """Number the nodes, and find those of each partition and those with GPUs."""
        jobs, places = self._jobs, {node.name: at for at, node in enumerate(self._nodes)}

        def numbers(hosts: tuple[str, ...]) -> list[int]:
            return [places.setdefault(host, len(places)) for host in hosts]

        pools = {node.name for node in cluster.nodes if node.pool}
        stated = {p.name: numbers(p.nodes) for p in cluster.partitions if pools.isdisjoint(p.nodes)}
        described = len(places)
        texts, self._lists = Names.of(jobs.history["node_list"])
        lists = list(map(numbers, _expanded(texts)))
        self._lengths = np.fromiter(map(len, lists), np.int64)
        self._hosts = np.fromiter(chain.from_iterable(lists), np.int64)
        self._list_of_host = np.repeat(np.arange(len(lists)), self._lengths)
        names = sorted({name for each in jobs.partitions.names for name in each.split(",")})
        # Two more for each partition, one with GPUs, stand in where none of its nodes is known.
        count = len(places) + 2 * len(names)

        def seen_under(rows: Flags) -> Flags:
            used = np.bincount(self._lists[rows], minlength=len(lists)) > 0
            return np.bincount(self._hosts[used[self._list_of_host]], minlength=count) > 0

        self._has_gpus = seen_under(self._on_gpus)
        self._has_gpus[: len(self._nodes)] |= np.array([n.gpus > 0 for n in self._nodes], bool)
        self._has_gpus[len(places) :: 2] = True
        self._members: dict[str, Flags] = {}
        for at, name in enumerate(names):
            members = self._members[name] = seen_under(jobs.partitions.matching(name.__eq__))
            if stated.get(name):
                members[:described] = False
                members[stated[name]] = True
            if not members.any():
                members[len(places) + 2 * at :][:2] = True

    def _choose(self) -> None:
        jobs, history = self._jobs, self._jobs.history
        needs = self._needs()
        asked = [history["asked_partitions"], *needs]
        if self._nodes:
            asked += [history["constraint"], history["gpu_type"]]
        firsts, kinds = alike(jobs.partitions.of_job, self._on_gpus, *asked)
        runs = list(history.where(firsts))
        sizes = [np.array([getattr(n, size) for n in self._nodes]) for size in _SIZES]
        known: dict[tuple[bytes, bool], int] = {}

        def number(nodes: Flags, on_gpus: bool) -> int:
            if (key := (nodes.tobytes(), on_gpus)) not in known:
                known[key] = len(self._sets)
                self._sets.append((nodes, on_gpus))
            return known[key]

        rough, exact = np.zeros((2, len(firsts)), np.int64)
        each_kind = zip(firsts, runs, _matching(self._nodes, runs), strict=True)
        for kind, (row, run, matching) in enumerate(each_kind):
            names = {*run.partition.split(","), *run.asked_partitions.split(",")}
            names -= {""} if run.partition else set()
            nodes = np.any([self._members[name] for name in names if name in self._members], axis=0)
            if on_gpus := bool(self._on_gpus[row]):
                nodes = nodes & self._has_gpus if (nodes & self._has_gpus).any() else self._has_gpus
            rough[kind] = number(nodes, on_gpus)
            tests = [
                (has >= need[row]) | (has == 0) for has, need in zip(sizes, needs, strict=False)
            ]
            for passed in (*tests, *matching):
                fewer = nodes.copy()
                fewer[: len(passed)] &= passed
                nodes = fewer if fewer.any() else nodes  # the nodes may have changed since
            exact[kind] = number(nodes, on_gpus)
        kept = (-np.bincount(exact[kinds], jobs.queued_s)).argsort(kind="stable")[:_MOST_SETS]
        self.of_job = np.where(np.isin(exact, kept), exact, rough)[kinds]

    def _needs(self) -> list[Ints]:
        """What each job needs of a node, by `_SIZES`, rounded up to what some node has."""
        if not self._nodes:
            return []
        jobs, count = self._jobs, self._jobs.history["nodes"]
        # Slurm may divide a job's CPUs unevenly.
        totals = (jobs.cpus * (count == 1), jobs.history["memory_mib"], jobs.gpus)
        needs = []
        for size, total in zip(_SIZES, totals, strict=True):
            steps = np.unique([0, *(getattr(node, size) for node in self._nodes)])
            places = steps.searchsorted(np.where(count > 0, total // count.clip(1), 0))
            needs.append(np.append(steps, 0)[places])
        return needs


def _matching(nodes: Sequence[Node], runs: Sequence[Run]) -> Iterator[list[Flags]]:
    """Yield for each run the nodes that have its features and its type of GPU, if it names any."""
    if not nodes or not any(run.constraint or run.gpu_type for run in runs):
        yield from [[]] * len(runs)
        return
    from slurm_advisor.scheduler.shapes import NodeFilter  # loads the compiler

    # A node that is drained today was not so all along.
    chooser = NodeFilter(Cluster("", tuple(replace(node, usable=True) for node in nodes), ()))
    for run in runs:
        request = Request(constraint=run.constraint, gpu_type=run.gpu_type)
        yield [np.any(chooser.alternatives(request), axis=0)]


def _expanded(texts: list[str]) -> Iterator[tuple[str, ...]]:
    """A list that cannot be read, or one too many, counts as not recorded."""
    room = _MOST_LISTED_HOSTS
    for text in texts:
        try:
            hosts = expand(text) if room > 0 else ()
        except ValueError:
            hosts = ()
        room -= len(hosts)
        yield hosts
