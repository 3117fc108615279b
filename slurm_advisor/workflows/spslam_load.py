"""SPSLAM's three resources: what tasks demand, their classes, and how evenly hosts are loaded."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.prediction.fuzzy import fit_centres, memberships_of
from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.workflows.problem import Problem, TaskSchedule
from slurm_advisor.workflows.ranks import mean_times

RESOURCES = ("cpu", "memory", "io")


class HostUse(NamedTuple):
    time_s: Floats  # by task and host
    cpu_share: Floats  # by task
    demand: Floats  # by task and resource
    capacity: Floats  # by host and resource

    def seconds(self, task: int | Ints, host: int | Ints) -> Floats:
        """Return for how long the task would fill each of the host's resources."""
        time_s, filled = self.time_s[task, host], self.demand[task] / self.capacity[host]
        filled[..., 0] = time_s * self.cpu_share[task]
        filled[..., 1] = time_s * np.minimum(filled[..., 1], 1)
        return filled


def usage_of(problem: Problem) -> HostUse:
    return HostUse(
        problem.arrays.time_s, _cpu_share(problem), demands(problem), capacities(problem)
    )


def demands(problem: Problem) -> Floats:
    """Return each task's CPU seconds, MiB of memory and bytes of I/O.

    Where no task states its memory, each holds the most that it passes to one child. One that
    states no I/O reads and writes what its edges carry.
    """
    arrays, tasks, children = problem.arrays, len(problem.tasks), problem.edge_children()
    memory_mib, io_bytes = problem.of_tasks("memory_mib"), problem.of_tasks("io_bytes")
    if not memory_mib.any():
        np.maximum.at(memory_mib, arrays.parents, arrays.parent_bytes / 2**20)
    read, sent = (
        np.bincount(end, arrays.parent_bytes, tasks) for end in (children, arrays.parents)
    )
    cpu_s = mean_times(arrays) * _cpu_share(problem)
    return np.column_stack((cpu_s, memory_mib, np.where(io_bytes > 0, io_bytes, read + sent)))


def capacities(problem: Problem) -> Floats:
    """Return each host's speed, MiB of memory and bytes a second."""
    memory_mib, rate = problem.of_hosts("memory_mib"), problem.of_hosts("bandwidth_bytes_per_s")
    memory_mib[memory_mib == 0] = memory_mib.max() or max(1.0, demands(problem)[:, 1].max())
    rate[rate == 0] = problem.platform.bandwidth_bytes_per_s
    return np.column_stack((problem.of_hosts("speed"), memory_mib, rate))


def hard_classes(amounts: Floats) -> Ints:
    """Name each row for its largest scaled column."""
    classes: Ints = _scaled(amounts).argmax(axis=1)
    return classes


def fuzzy_classes(amounts: Floats, seed: int) -> Ints:
    """Cluster the rows by fuzzy c-means, and name the clusters one to one for the resources."""
    points, count = _scaled(amounts), len(RESOURCES)
    if len(np.unique(points, axis=0)) < count:
        return hard_classes(amounts)
    centres = fit_centres(points, np.random.default_rng(seed).dirichlet([1] * count, len(points)))
    names = max(permutations(range(count)), key=lambda each: centres[range(count), each].sum())
    classes: Ints = np.array(names)[memberships_of(points, centres).argmax(axis=1)]
    return classes


def utilisation(usage: HostUse, schedule: TaskSchedule) -> Floats:
    """Return the share of each host's resources in use, averaged over the makespan."""
    used_s = np.zeros_like(usage.capacity)
    np.add.at(used_s, schedule.host, usage.seconds(np.arange(len(schedule.host)), schedule.host))
    return used_s / (schedule.makespan or 1.0)


def load_balance(usage: HostUse, schedule: TaskSchedule) -> float:
    """The paper's LB (11), a variance: 0 is even. A host's load is the mean of its three."""
    return float(utilisation(usage, schedule).mean(axis=1).var())


def _cpu_share(problem: Problem) -> Floats:
    busy = problem.of_tasks("cpu_use") / problem.of_tasks("cpus").clip(1)
    return np.where(np.isnan(busy), 1.0, busy.clip(0, 1))


def _scaled(amounts: Floats) -> Floats:
    """Equation (2), on logarithms: otherwise a few huge tasks push all others into one corner."""
    logs = np.log1p(amounts)
    spans = np.ptp(logs, axis=0)
    scaled: Floats = (logs - logs.min(axis=0)) / np.where(spans > 0, spans, 1)
    return scaled
