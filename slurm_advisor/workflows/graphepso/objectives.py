"""Time, energy and balance (the paper's equations 14 to 18), and one fitness from the three."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.workflows.measures import dag_finish_s, energy_j
from slurm_advisor.workflows.problem import Problem, TaskSchedule

_LEAST_RATIO = 0.01  # of a server's use to the mean; the logarithm of none is undefined
_TINY = 1e-9


class Objectives(NamedTuple):
    """One entry for each plan."""

    time_s: Floats  # the mean of the DAGs' last finishes
    energy_j: Floats
    balance: Floats  # up to 1


@dataclass(frozen=True, slots=True)
class Fitness:
    time: float = 1.0
    energy: float = 1.0
    balance: float = 0.25
    as_printed: bool = False  # equation 27, which has no weights

    def of(self, found: Objectives) -> Floats:
        """Higher is fitter. Logarithms weigh relative changes, so units do not matter."""
        if self.as_printed:
            time, energy = (1 / np.log2(np.maximum(each, 2)) for each in found[:2])
            return np.asarray(time + energy + np.log2(1 + found.balance))
        time, energy = (np.log(each + _TINY) for each in found[:2])
        return np.asarray(self.balance * found.balance - self.time * time - self.energy * energy)


class Meter:
    """Measures populations of plans for one problem."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._children = problem, problem.edge_children()
        self._servers = int(problem.server.max()) + 1
        on_gpu = problem.of_tasks("gpus") > 0
        self._needs = np.array(
            [~on_gpu, on_gpu, *map(problem.of_tasks, ("memory_mib", "disk_mib"))]
        )
        # Hosts that may run none of the tasks are not to blame for standing idle.
        hosts = [problem.eligible[tasks].any(axis=0) for tasks in (~on_gpu, on_gpu)]
        devices = [np.bincount(problem.server, each, self._servers) for each in hosts]
        self._usable = devices[0] + devices[1] > 0
        shared = map(self._capacity, ("memory_mib", "disk_mib", "bandwidth_bytes_per_s"))
        self._capacities = np.array([*devices, *shared])[:, None, self._usable]

    def objectives(self, plans: TaskSchedule) -> Objectives:
        time_s = dag_finish_s(self._problem, plans).mean(axis=-1)
        return Objectives(time_s, energy_j(self._problem, plans), self._balance(plans))

    def _capacity(self, name: str) -> Floats:
        """By server. Unless all are known, all count as equal."""
        capacity = np.zeros(self._servers)
        np.maximum.at(capacity, self._problem.server, self._problem.of_hosts(name))
        return capacity if capacity.all() else np.ones(self._servers)

    def _balance(self, plans: TaskSchedule) -> Floats:
        """Half for the least busy server against the busiest, half for even use of resources."""
        arrays, run_s = self._problem.arrays, plans.finish - plans.start
        cells = self._problem.server[plans.host] + self._servers * np.arange(len(run_s))[:, None]
        senders, receivers = cells[:, arrays.parents], cells[:, self._children]
        moved = (senders != receivers) * arrays.parent_bytes
        held = [self._by_server(cells, run_s * need) for need in self._needs]
        used = np.array(
            [*held, self._by_server(senders, moved) + self._by_server(receivers, moved)]
        )
        busy_s, present = used[0] + used[1], self._capacities > 0
        share = used / np.where(present, self._capacities, 1)
        mean = share.sum(axis=2, keepdims=True) / present.sum(axis=2, keepdims=True).clip(1)
        counted = present & (mean > 0)
        ratio = np.divide(share, mean, out=np.ones_like(share), where=counted).clip(_LEAST_RATIO)
        evenness = np.exp(-np.abs(np.log(ratio)).sum(axis=0) / counted.sum(axis=0).clip(1))
        spread = (busy_s.min(axis=1) + _TINY) / (busy_s.max(axis=1) + _TINY)
        return np.asarray((spread + evenness.mean(axis=1)) / 2)

    def _by_server(self, cells: Ints, amounts: Floats) -> Floats:
        sums = np.bincount(cells.ravel(), amounts.ravel(), len(cells) * self._servers)
        return np.asarray(sums.reshape(len(cells), -1)[:, self._usable], np.float64)
