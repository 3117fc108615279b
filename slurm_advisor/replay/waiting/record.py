"""Lay out a history on its cluster, so that the sweep can say why a job waited at any moment."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.formats.history.suspensions import in_pieces
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.replay.waiting.het_parts import HetParts
from slurm_advisor.replay.waiting.limits import count_runs
from slurm_advisor.replay.waiting.sweep import (
    EVENLY,
    FILLS_NODES,
    LOOK,
    NO_ROOM,
    RUN,
    Rivals,
    State,
    Tables,
    date_limits,
    sweep,
)
from slurm_advisor.scheduler.job_rows import limits_and_runs
from slurm_advisor.scheduler.machine import MachineBuilder, fill_requests
from slurm_advisor.scheduler.requests import REQUEST_COLUMNS, Fitter
from slurm_advisor.scheduler.tables import CPUS, JOB, MEMORY, TRES_KINDS

_LEAST_PLACED = 0.9  # of the runs, for node lists to show the load
_MOST_LISTED_HOSTS = 20_000_000
_MOST_PARTS = 1_000_000  # of runs on nodes; wider runs are taken to lie evenly
_LARGEST_TRIED = 3  # of the jobs for which a waiting one may have been kept back


class RecordedCluster:
    """Jobs go by their rows in the history. `cluster` is as `past_cluster.throughout` gives it."""

    def __init__(self, history: History, cluster: Cluster) -> None:
        self.is_pool, count = any(node.pool for node in cluster.nodes), len(history)
        self._hets = HetParts(in_pieces(history), count, is_pool=self.is_pool)
        history, builder = self._hets.history, MachineBuilder(cluster)
        runs, fitter = np.zeros(len(history), RUN), Fitter(builder, cluster)
        runs["request"], asked = codes_of(
            zip(*(history[name].tolist() for name in REQUEST_COLUMNS), strict=True)
        )
        fits = [fitter.fit(*request) for request in asked]
        requests = np.zeros(len(fits), JOB)
        fill_requests(requests, [fit.candidates for fit in fits])
        self._counters, self.limits = count_runs(history, cluster, builder, fits, runs)
        machine = builder.build(now_s=0)
        runs["eligible_s"], runs["start_s"] = history["eligible_s"], history["start_s"]
        runs["end_s"] = runs["start_s"] + history["run_s"]
        firsts = {"first_candidate": requests["first_candidate"][runs["request"]]}
        runs["limit_s"], _ = limits_and_runs(
            history, np.arange(len(runs)), cluster, machine, firsts
        )
        # What runs in a reservation is an outage to the others.
        reserved = np.array(
            [each.reservation for each in cluster.outages if each.reservation], object
        )
        ran = (runs["start_s"] != UNKNOWN) & (history["run_s"] > 0)
        ran = np.flatnonzero(ran & ~np.isin(history["reservation"], reserved))

        usable = np.array([node.usable for node in cluster.nodes])
        self.node_amounts: Ints = machine.resources["amounts"][: len(usable)] * usable[:, None]
        # By partition and node. The last stands for one that the cluster lacks.
        self.inside: Flags = np.array(
            [
                *(builder.filter.named(each.nodes) for each in cluster.partitions),
                np.ones_like(usable),
            ]
        )
        codes, names = codes_of(history["partition"])
        places = [builder.partition_index.get(name, len(cluster.partitions)) for name in names]
        self.partitions: Ints = np.array(places, np.int64)[codes]
        self.node_lists, texts = codes_of(history["node_list"])
        self.host_bounds, self.hosts = _joined(_expanded(texts, builder.filter.index))
        is_placed = np.diff(self.host_bounds)[self.node_lists[ran]] > 0
        self.by_node = bool(
            not self.is_pool and is_placed.sum() >= _LEAST_PLACED * max(1, len(ran))
        )
        if self.by_node:
            sites = self.node_amounts, self.host_bounds, self.hosts
        else:
            sites = _sums_of_partitions(self.inside, self.node_amounts)
        runs["sites"] = self.node_lists if self.by_node else self.partitions
        totals = _totals(requests)
        widths = np.diff(self.host_bounds)[self.node_lists]
        runs["first_part"], self._part_count = EVENLY, 0
        if self.by_node:
            listed = np.diff(
                np.append(0, self.node_amounts[self.hosts, CPUS].cumsum())[self.host_bounds]
            )
            self._part_count = _place_parts(runs, ran, requests, widths, listed[self.node_lists])
        self.tables = Tables(
            runs=runs,
            by_start=ran[np.lexsort((widths[ran], runs["start_s"][ran]))],
            by_end=ran[runs["end_s"][ran].argsort(kind="stable")],
            requests=requests,
            totals=totals,
            sizes=(totals / self.node_amounts.sum(axis=0).clip(1)).max(axis=1),
            can_run=np.array([not fit.refusal for fit in fits]),
            candidates=machine.candidate_partitions,
            members=machine.members,
            stranded=np.zeros((len(machine.candidate_partitions), TRES_KINDS), np.int64),
            by_node=self.by_node,
            capacities=sites[0],
            node_cpus=self.node_amounts[:, CPUS].copy(),
            site_bounds=sites[1],
            sites=sites[2],
            uses=np.column_stack((machine.uses["resource"], machine.uses["amount"])),
            **_outages(cluster, builder.filter.index),
        )
        self._widths = np.array([request[REQUEST_COLUMNS.index("nodes")] for request in asked])
        self._rivals = _rivals(self.tables, machine.overlap)
        date_limits(self.tables, self._counters)
        self.partitions, self.node_lists = self.partitions[:count], self.node_lists[:count]

    def look(self, rows: Ints, times_s: Ints) -> Table:
        """Say why each job was not running at its time, in a table of LOOK."""
        return self._hets.look(partial(self._swept, self.tables, room_only=False), rows, times_s)

    def had_room(self, rows: Ints, times_s: Ints) -> Flags:
        """Say whether each job surely fitted at its time, whatever the limits and outages."""
        tables = self.tables if self.by_node else self.tables._replace(stranded=self._stranded)
        looks = self._hets.look(partial(self._swept, tables, room_only=True), rows, times_s)
        fitted: Flags = looks["cause"] != NO_ROOM
        return fitted

    @cached_property
    def _stranded(self) -> Ints:
        """A job's part of a node is not split, so jobs of three GPUs leave one in four idle."""
        tables, stranded = self.tables, np.zeros_like(self.tables.stranded)
        kinds = [np.unique(self.node_amounts[n], axis=0, return_counts=True) for n in self.inside]
        for request in np.flatnonzero(self._widths > 0).tolist():
            on_a_node = -(-tables.totals[request] // (1 if self.is_pool else self._widths[request]))
            for at in range(*tables.requests[["first_candidate", "end_candidate"]][request].item()):
                sizes, counts = kinds[tables.candidates["partition"][at]]
                stranded[at] = counts @ (sizes % on_a_node.clip(1) * (sizes >= on_a_node))
        return stranded

    def _swept(self, tables: Tables, rows: Ints, times_s: Ints, *, room_only: bool) -> Table:
        order, looks = times_s.argsort(kind="stable"), np.zeros(len(rows), LOOK)
        looks["row"], looks["time_s"] = rows[order], times_s[order]
        state = State(
            free=tables.capacities.copy(),
            parts=np.zeros((self._part_count, TRES_KINDS), np.int64),
            counters=self._counters.copy(),
            next_outage=tables.outage_bounds.copy(),
            largest=np.full(2 * len(self._rivals.rows), -1),
            tried=np.zeros(_LARGEST_TRIED, np.int64),
        )
        sweep(tables, self._rivals, state, looks, room_only)
        looks[order] = looks.copy()
        return looks


def _place_parts(runs: Table, ran: Ints, requests: Table, widths: Ints, their_cpus: Ints) -> int:
    """Give rows of `State.parts` to the runs that share several nodes, and return how many."""
    cpus, exclusive, whole_memory = (
        requests[name][runs["request"]] for name in ("cpus", "exclusive", "whole_memory")
    )
    fills = (exclusive | whole_memory).astype(bool) | ((widths > 1) & (cpus >= their_cpus))
    runs["first_part"][fills] = FILLS_NODES
    rows = ran[(widths[ran] > 1) & ~fills[ran]]
    rows = rows[widths[rows].argsort(kind="stable")]
    rows = rows[widths[rows].cumsum() <= _MOST_PARTS]
    runs["first_part"][rows] = widths[rows].cumsum() - widths[rows]
    return int(widths[rows].sum())


def _totals(requests: Table) -> Ints:
    """Return what each request takes over all its nodes."""
    totals: Ints = requests["per_node"] * requests["nodes"][:, None]
    totals[:, CPUS] = requests["cpus"]
    totals[:, MEMORY] += requests["cpus"] * requests["cpu_memory"]
    return totals


def _joined(lists: Iterable[Sequence[int]]) -> tuple[Ints, Ints]:
    """Return where each list begins and the last ends, and their items."""
    kept = list(lists)
    bounds = np.cumsum([0, *map(len, kept)], dtype=np.int64)
    return bounds, np.fromiter(chain.from_iterable(kept), np.int64)


def _expanded(node_lists: list[str], index: dict[str, int]) -> Iterator[list[int]]:
    """A list that cannot be read, as where sacct cut it short, or one too many, names no node."""
    room = _MOST_LISTED_HOSTS
    for text in node_lists:
        try:
            hosts = expand(text) if room > 0 else ()
        except ValueError:
            hosts = ()
        room -= len(hosts)
        yield [index[name] for name in hosts if name in index]


def _sums_of_partitions(inside: Flags, node_amounts: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each partition's capacity, and the partitions that its load counts in."""
    members = inside.astype(float)
    lies_within = members @ (1 - members).T == 0
    outer = (np.flatnonzero(each).tolist() for each in lies_within)
    # Partitions with the same nodes lie within each other, so each bears the load of both.
    return inside @ node_amounts, *_joined(outer)


def _outages(cluster: Cluster, index: dict[str, int]) -> dict[str, Ints]:
    found = sorted(
        (index[name] + len(index) * bool(each.reservation), each.start_s, each.end_s)
        for each in cluster.outages
        for name in each.nodes
        if name in index and each.start_s < each.end_s
    )
    rows = np.array(found, np.int64).reshape(-1, 3)
    bounds = rows[:, 0].searchsorted(np.arange(2 * len(index) + 1))
    return {"outage_bounds": bounds, "outages": rows[:, 1:].copy()}


def _rivals(tables: Tables, overlap: Flags) -> Rivals:
    runs = tables.runs
    rows = np.flatnonzero((runs["start_s"] > runs["eligible_s"]) & tables.can_run[runs["request"]])
    homes = tables.candidates["partition"][tables.requests["first_candidate"]][
        runs["request"][rows]
    ]
    order = np.lexsort((runs["start_s"][rows], homes))
    rows, bounds = rows[order], homes[order].searchsorted(np.arange(len(overlap) + 1))
    by_arrival, sizes = runs["eligible_s"][rows].argsort(), tables.sizes[runs["request"][rows]]
    return Rivals(rows, runs["start_s"][rows], bounds, by_arrival, sizes, overlap)
