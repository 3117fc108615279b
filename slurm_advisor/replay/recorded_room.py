"""What was free at given moments of the record: on each node, and under each limit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.scheduler.shapes import Shape, hosts_for
from slurm_advisor.scheduler.tables import COUNT, CPUS, MEMORY, RESOURCES, WHOLE_NODE
from slurm_advisor.scheduler.workload import Workload

_LEAST_PLACED = 0.9  # of the jobs, for node lists to show the load


class _Holdings(NamedTuple):
    """Rows of a job, a place where it holds something, and which of `amounts` that is."""

    jobs: Ints
    places: Ints
    kinds: Ints
    amounts: Ints


class RecordedRoom:
    """Without node lists, a job's load is spread over its partition and room is a sum."""

    def __init__(self, history: History, workload: Workload, moments_s: Ints) -> None:
        self._workload, self._moments_s = workload, moments_s
        jobs, machine = workload.jobs, workload.machine
        starts_s, runs_s = history["start_s"][workload.rows], history["run_s"][workload.rows]
        self._first = moments_s.searchsorted(starts_s)
        self._end = moments_s.searchsorted(starts_s + runs_s)
        running = np.flatnonzero((self._first < self._end) & (starts_s != UNKNOWN))
        self._capacities = machine.lanes["amounts"][: len(workload.cluster.nodes)]
        self._free = machine.lanes[: len(self._capacities)].copy()
        self._counts = np.zeros(len(machine.lanes), np.int64)
        # For run minutes: amounts times the ends of their limits, from the first moment.
        self._ends, self._now_s = np.zeros(len(machine.lanes), np.int64), 0
        self._ends_s = starts_s + jobs["limit_s"] - moments_s[0]
        self._running = running
        self._on_nodes = self._by_node(history["node_list"][workload.rows[running]])
        self.by_node = self._on_nodes is not None
        self.partitions: Ints = machine.options["partition"][jobs["first_option"]]

    def moments(self) -> Iterator[int]:
        """Step through the moments. The other methods speak of the one last yielded."""
        jobs, uses, running = self._workload.jobs, self._workload.machine.uses, self._running
        each = np.arange(len(running))
        owners, rows = _ranges(jobs["first_use"][running], jobs["end_use"][running])
        counted = _Holdings(running[owners], uses["lane"][rows], rows, uses["amount"])
        ends = uses["amount"][rows] * self._ends_s[counted.jobs]
        minutes = counted._replace(kinds=np.arange(len(rows)), amounts=ends)
        held = self._on_nodes or _Holdings(
            running, self.partitions[running], each, self.totals(running)
        )
        spread = None if self._on_nodes else self._spread()
        load = np.zeros((len(self._free if spread is None else spread[0].T), RESOURCES), np.int64)
        steps = (
            self._sweep(held, load),
            self._sweep(counted, self._counts),
            self._sweep(minutes, self._ends),
        )
        for moment_s, *_ in zip(self._moments_s.tolist(), *steps, strict=True):
            if spread is None:
                self._free["amounts"] = np.maximum(0, self._capacities - load)
            else:
                self._left = self._capacities - (spread @ load.T[:, :, None])[:, :, 0].T
            self._now_s = moment_s - int(self._moments_s[0])
            yield moment_s

    def is_limited(self, job: int) -> bool:
        """A limit that the record exceeds was not in force then, or counts in another way."""
        lanes, used_up = self._workload.machine.lanes, self._used_up(job)
        return bool((lanes["is_limit"][used_up] | lanes["counts_jobs"][used_up]).any())

    def fits(self, job: int, closed: Flags | None = None) -> bool:
        row, machine = self._workload.jobs[job], self._workload.machine
        if len(self._used_up(job)):
            return False
        for option in machine.options[row["first_option"] : row["end_option"]]:
            nodes = machine.members[option["first_member"] : option["end_member"]]
            if self._fits_on(job, nodes if closed is None else nodes[~closed[nodes]]):
                return True
        return False

    def totals(self, chosen: Ints) -> Ints:
        """Return what each of these jobs takes over all its nodes."""
        jobs = self._workload.jobs
        totals: Ints = jobs["per_node"][chosen] * jobs["nodes"][chosen, None]
        totals[:, CPUS] = jobs["cpus"][chosen]
        totals[:, MEMORY] += jobs["cpus"][chosen] * jobs["cpu_memory"][chosen]
        return totals

    def _fits_on(self, job: int, nodes: Ints) -> bool:
        if not self.by_node:
            needs = self.totals(np.array([job]))[0]
            return bool(((self._left[nodes].sum(axis=0) > needs - 0.5) | (needs == 0)).all())
        shape = Shape(*self._workload.jobs[list(Shape._fields)][job].item())
        if shape.exclusive or shape.whole_memory:
            nodes = nodes[self._free["amounts"][nodes, CPUS] == self._capacities[nodes, CPUS]]
        return len(hosts_for(shape, self._free, nodes)) > 0

    def _used_up(self, job: int) -> Ints:
        row, machine = self._workload.jobs[job], self._workload.machine
        uses = machine.uses[row["first_use"] : row["end_use"]]
        held, timed = self._counts[uses["lane"]], machine.lanes["counts_minutes"][uses["lane"]]
        held = np.where(timed, self._ends[uses["lane"]] - held * self._now_s, held)
        left = machine.lanes["amounts"][uses["lane"], COUNT] - held
        needs = uses["amount"] * np.where(timed, row["limit_s"], 1)
        lanes: Ints = uses["lane"][(left >= 0) & (left < needs)]
        return lanes

    def _by_node(self, node_lists: Ints) -> _Holdings | None:
        """How a job lay on its nodes is not recorded, so it is taken to lie evenly."""
        index = {node.name: at for at, node in enumerate(self._workload.cluster.nodes)}
        codes, texts = codes_of(node_lists)
        lists = [[index[name] for name in _hosts(text) if name in index] for text in texts]
        sizes = np.array([len(each) for each in lists], np.int64)
        if not len(codes) or (sizes[codes] > 0).mean() < _LEAST_PLACED:
            return None
        ends = sizes.cumsum()
        owners, rows = _ranges((ends - sizes)[codes], ends[codes])
        amounts = self.totals(self._running) // np.maximum(1, sizes[codes, None])
        jobs = self._workload.jobs
        amounts[(jobs["exclusive"] | jobs["whole_memory"])[self._running], CPUS] = WHOLE_NODE
        nodes = np.fromiter((node for each in lists for node in each), np.int64)
        return _Holdings(self._running[owners], nodes[rows], owners, amounts)

    def _spread(self) -> Floats:
        """By resource, node and partition: the node's part of what the partition has."""
        machine = self._workload.machine
        parts = np.zeros((RESOURCES, len(self._capacities), len(machine.partitions)))
        for at, partition in enumerate(machine.partitions):
            nodes = machine.members[partition["first_member"] : partition["end_member"]]
            parts[:, nodes, at] = self._capacities[nodes].T
        shares: Floats = parts / np.maximum(1, parts.sum(axis=1, keepdims=True))
        return shares

    def _sweep(self, holdings: _Holdings, load: Ints) -> Iterator[None]:
        """Bring `load` up to each moment in turn."""
        sides = []
        for sign, moments in ((1, self._first[holdings.jobs]), (-1, self._end[holdings.jobs])):
            order = moments.argsort(kind="stable")
            bounds = moments[order].searchsorted(np.arange(len(self._moments_s) + 1))
            sides.append((sign, order, bounds.tolist()))
        for at in range(len(self._moments_s)):
            for sign, order, bounds in sides:
                if bounds[at] < bounds[at + 1]:
                    rows = order[bounds[at] : bounds[at + 1]]
                    amounts = sign * holdings.amounts[holdings.kinds[rows]]
                    np.add.at(load, holdings.places[rows], amounts)
            yield


def _ranges(firsts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """List every number of every range, each with the place of its range."""
    sizes = ends - firsts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (ends - sizes.cumsum())[owners]


def _hosts(node_list: str) -> tuple[str, ...]:
    try:
        return expand(node_list)
    except ValueError:  # as where sacct cut it short
        return ()
