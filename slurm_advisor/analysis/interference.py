"""Tell from a history whether jobs of one class slow each other enough to be worth node hints.

Runs are compared with their like: the same user, name and CPUs. The question is whether they took
longer where their class held more of their node. What the class held of the whole partition is
allowed for, since a busy shared file system slows a job on any node.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.advise.prediction.classes import fit_classes
from slurm_advisor.advise.prediction.demand import (
    demands_of,
    levels_of,
    measured_rows,
    typical_mib_per_cpu,
)
from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.model.advice import JobClass
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.job import stem_of

WORTH_HINTS = 0.05  # of all jobs' run time
_FEWEST_RUNS = 50  # of a class
_STRETCHES = 20  # runs that are near in time are alike by chance, so stretches are the samples
_STUDENT = 2.86  # 99% with that many, as three classes are tried
_LEAST_UNSLOWED = 0.2  # of a run, so that a noisy slope gives no wild slowdown
_LEAST_SPREAD = 0.01  # of a node: below this, all runs had the same company


class Crowding(NamedTuple):
    """A class whose jobs surely slow each other."""

    job_class: JobClass
    runs: int
    slowdown: float  # as [placement.slowdown] takes it
    avoidable: float  # the least part of all run time that an even spread would have saved


class Interference(NamedTuple):
    runs: int  # that could be judged: on one node, and with usage on record
    crowded: tuple[Crowding, ...] = ()

    @property
    def avoidable(self) -> float:
        return sum(each.avoidable for each in self.crowded)

    @property
    def is_worth_hints(self) -> bool:
        return self.avoidable >= WORTH_HINTS


def interference_in(history: History, cluster: Cluster) -> Interference:
    node_cpus, rows = {node.name: node.cpus for node in cluster.nodes}, measured_rows(history)
    on_one_node = np.array([name in node_cpus for name in history["node_list"][rows]], bool)
    rows = rows[on_one_node & (history["start_s"][rows] != UNKNOWN)]
    if len(rows) < _FEWEST_RUNS:
        return Interference(0)
    runs = {
        name: history[name][rows]
        for name in ("user", "name", "cpus", "node_list", "partition", "start_s", "run_s", "state")
    }
    names, spellings = codes_of(runs["name"])
    stems = codes_of(map(stem_of, spellings))[0][names]
    likes, _ = codes_of(zip(runs["user"], stems.tolist(), runs["cpus"].tolist(), strict=True))
    levels = levels_of(demands_of(history, rows), typical_mib_per_cpu(cluster))
    # By its like, since a run that was slowed looks less of its class.
    shares = fit_classes(levels).memberships(levels)
    classes = np.argmax([np.bincount(likes, column) for column in shares.T], axis=0)[likes]

    nodes, hosts = codes_of(runs["node_list"])
    partitions, _ = codes_of(runs["partition"])
    sizes = np.array([max(1, node_cpus[name]) for name in hosts])
    used = np.unique(partitions * len(hosts) + nodes)
    partition_sizes = np.bincount(used // len(hosts), sizes[used % len(hosts)])
    on_node = _others_cpus(nodes * len(JobClass) + classes, runs) / sizes[nodes]
    overall = _others_cpus(partitions * len(JobClass) + classes, runs) / partition_sizes[partitions]

    all_run_s, crowded = history["run_s"][history["finished"]].clip(0).sum(), []
    for at, job_class in enumerate(JobClass):
        own = np.flatnonzero((classes == at) & (runs["state"] == "COMPLETED"))
        own = own[runs["start_s"][own].argsort(kind="stable")]
        run_s, near, far = runs["run_s"][own], on_node[own], overall[own]
        slope, least = _slope(likes[own], np.log(run_s), near, far)
        if least > 0:
            saved_s = run_s @ -np.expm1(least * (far - near))
            # The config's figure is against a job alone, and the slope against the usual company.
            slowdown = slope / max(_LEAST_UNSLOWED, 1 - slope * near.mean())
            part = max(0.0, float(saved_s / all_run_s))
            crowded.append(Crowding(job_class, len(own), float(slowdown), part))
    return Interference(len(rows), tuple(crowded))


def _others_cpus(places: Ints, runs: dict[str, NDArray[Any]]) -> Floats:
    """Return the CPUs that other runs in the same place held, as a mean over each run."""
    cpus, run_s, count = runs["cpus"], runs["run_s"], len(places)
    times_s = np.concatenate((runs["start_s"], runs["start_s"] + run_s))
    order = np.lexsort((times_s, np.tile(places, 2)))
    # A place's last event leaves it empty, so nothing is carried into the next.
    held = np.concatenate((cpus, -cpus))[order].cumsum()
    so_far = np.zeros(2 * count, np.int64)
    so_far[order[1:]] = (held[:-1] * np.diff(times_s[order])).cumsum()
    others: Floats = (so_far[count:] - so_far[:count]) / run_s - cpus
    return others


def _slope(likes: Ints, effect: Floats, cause: Floats, rival: Floats) -> Sequence[float]:
    """Fit `effect` to `cause` within each like, with `rival` held still. Add its lower bound."""
    if (np.bincount(likes)[likes] > 1).sum() < _FEWEST_RUNS:
        return 0.0, 0.0
    effect, cause, rival = (
        each - np.bincount(likes, each)[likes] / np.bincount(likes)[likes]
        for each in (effect, cause, rival)
    )
    both = np.column_stack((effect, cause))
    effect, cause = (both - rival[:, None] @ np.linalg.lstsq(rival[:, None], both, 1e-9)[0]).T
    if cause.std() < _LEAST_SPREAD:
        return 0.0, 0.0
    # Leave out a stretch at a time, so that one odd week cannot make the case.
    stretches = np.arange(len(likes)) * _STRETCHES // len(likes)
    above, below = np.bincount(stretches, cause * effect), np.bincount(stretches, cause * cause)
    without = (above.sum() - above) / (below.sum() - below).clip(1e-12)
    slope = float(above.sum() / below.sum())
    return slope, slope - _STUDENT * float(without.std()) * (_STRETCHES - 1) ** 0.5
