"""How much each run had of the nodes that a waiting job could use."""

from collections.abc import Iterator

import numpy as np

from slurm_advisor.analysis.fairness.jobs import PeriodRuns
from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.model.codes import codes_of
from slurm_advisor.replay.waiting.account import Waiting
from slurm_advisor.replay.waiting.record import RecordedCluster
from slurm_advisor.scheduler.tables import CPUS, GPUS, SHARDS

_MOST_SETS = 24  # past these, a job goes by its partitions and by whether it needs a GPU


def by_usable_nodes(jobs: PeriodRuns, waiting: Waiting) -> Iterator[tuple[Ints, Floats]]:
    """For each set of nodes, yield the looks that lacked room on it, and each run's CPUs there."""
    recorded, rows = waiting.recorded, waiting.looks["row"]
    looks = np.flatnonzero(waiting.is_behind_jobs & jobs.among[rows])
    requests, places = np.unique(recorded.tables.runs["request"][rows[looks]], return_inverse=True)
    exact, sets = codes_of(_usable(recorded, each, roughly=False) for each in requests.tolist())
    most = (-np.bincount(exact[places], waiting.waited_s[looks])).argsort(kind="stable")[
        :_MOST_SETS
    ]
    numbers, sets = codes_of(
        sets[number] if number in most else _usable(recorded, request, roughly=True)
        for request, number in zip(requests.tolist(), exact.tolist(), strict=True)
    )
    for number, (nodes, needs_gpu) in enumerate(sets):
        there = _cpus_there(jobs, recorded, np.frombuffer(nodes, bool), needs_gpu)
        yield looks[numbers[places] == number], there


def _usable(recorded: RecordedCluster, request: int, *, roughly: bool) -> tuple[bytes, bool]:
    """Return the mask of its nodes, and whether it needs a GPU on them."""
    tables, nodes = recorded.tables, np.zeros(len(recorded.node_amounts), bool)
    asked, needs_gpu = tables.requests[request], bool(tables.totals[request, [GPUS, SHARDS]].any())
    for candidate in tables.candidates[asked["first_candidate"] : asked["end_candidate"]]:
        if roughly:
            nodes |= recorded.inside[candidate["partition"]]
        else:
            nodes[tables.members[candidate["first_member"] : candidate["end_member"]]] = True
    if roughly and needs_gpu:
        nodes &= recorded.node_amounts[:, [GPUS, SHARDS]].any(axis=1)
    return nodes.tobytes(), needs_gpu


def _cpus_there(
    jobs: PeriodRuns, recorded: RecordedCluster, nodes: Flags, needs_gpu: bool
) -> Floats:
    """To a job that needs GPUs, a GPU counts as its part of the CPUs."""
    listed = np.diff(recorded.host_bounds)[recorded.node_lists]
    counts = np.diff(np.append(0, nodes[recorded.hosts].cumsum())[recorded.host_bounds])
    may_be = (recorded.inside @ nodes)[recorded.partitions]
    if (
        needs_gpu
    ):  # where no nodes are recorded, a run without GPUs is taken to have kept off theirs
        has_other_nodes = (recorded.inside @ ~nodes) | recorded.is_pool
        uses_gpus = (jobs.gpus > 0) | (jobs.history["shards"] > 0)
        may_be &= uses_gpus | ~has_other_nodes[recorded.partitions]
    parts = np.where(listed > 0, counts[recorded.node_lists] / listed.clip(1), may_be)
    cpus, gpus = recorded.node_amounts[nodes][:, [CPUS, GPUS]].sum(axis=0)
    there: Floats = parts * np.maximum(jobs.cpus, needs_gpu * jobs.gpus * cpus / max(1, gpus))
    return there
