"""How good a schedule is. Those that return arrays take a population too, and give one a plan."""

import numpy as np

from slurm_advisor.compiled import Floats
from slurm_advisor.model.workflow import Measures
from slurm_advisor.workflows.bounds import lower_bound_s
from slurm_advisor.workflows.problem import Problem, TaskSchedule
from slurm_advisor.workflows.ranks import paths_below


def busy_s(problem: Problem, schedule: TaskSchedule) -> Floats:
    """Return each host's busy time, along the last axis."""
    hosts, rows = len(problem.server), np.atleast_2d(schedule.host)
    cells = rows + hosts * np.arange(len(rows))[:, None]
    sums = np.bincount(cells.ravel(), (schedule.finish - schedule.start).ravel(), hosts * len(rows))
    return np.asarray(sums, np.float64).reshape(*schedule.host.shape[:-1], hosts)


def energy_j(problem: Problem, schedule: TaskSchedule) -> Floats:
    """Every host draws its idle watts until the last task ends, and its busy watts while busy."""
    idle, busy = problem.of_hosts("idle_watts"), problem.of_hosts("busy_watts")
    standing = schedule.finish.max(axis=-1) * idle.sum()
    return np.asarray(standing + busy_s(problem, schedule) @ (busy - idle))


def dag_finish_s(problem: Problem, schedule: TaskSchedule) -> Floats:
    """Return each DAG's last finish, along the last axis."""
    order = np.argsort(problem.dag, kind="stable")
    firsts = np.flatnonzero(np.diff(problem.dag[order], prepend=-1))
    return np.maximum.reduceat(schedule.finish[..., order], firsts, axis=-1)


def cost(problem: Problem, schedule: TaskSchedule) -> float:
    """Each host is paid from its first start to its last finish, by the second."""
    first, last = np.full(len(problem.server), np.inf), np.zeros(len(problem.server))
    np.minimum.at(first, schedule.host, schedule.start)
    np.maximum.at(last, schedule.host, schedule.finish)
    return float((last - first).clip(0) @ problem.of_hosts("price_per_hour")) / 3600


def critical_path_s(problem: Problem) -> float:
    """Return SLR's denominator: the longest path at each task's least time, with no transfers."""
    return float(paths_below(problem.arrays, problem.arrays.time_s.min(axis=1), 0.0).max())


def one_host_s(problem: Problem) -> float:
    """Return speed-up's numerator: all tasks in a row on the best single host.

    Where no host may run them all, each task counts at its least time.
    """
    time_s = problem.arrays.time_s
    least = float(time_s.sum(axis=0).min())
    return least if least < np.inf else float(time_s.min(axis=1).sum())


def measure(problem: Problem, schedule: TaskSchedule) -> Measures:
    makespan, path_s, busy = schedule.makespan, critical_path_s(problem), busy_s(problem, schedule)
    server = problem.server[schedule.host]
    apart = server[problem.arrays.parents] != server[problem.edge_children()]
    bound_s = lower_bound_s(problem)
    return Measures(
        makespan_s=makespan,
        lower_bound_s=makespan if np.isclose(bound_s, makespan, 1e-9, 0) else bound_s,
        slr=makespan / path_s if path_s else None,
        speedup=one_host_s(problem) / makespan if makespan else None,
        energy_j=float(energy_j(problem, schedule)),
        balance=float(busy.mean() / busy.max()) if busy.any() else 1.0,
        cost=cost(problem, schedule),
        mean_dag_finish_s=float(dag_finish_s(problem, schedule).mean()),
        moved_bytes=float(problem.arrays.parent_bytes[apart].sum()),
    )
