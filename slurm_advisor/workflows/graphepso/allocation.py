"""Conditional allocation (equations 9 and 10): each task's device, given where the others went."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints, inlined, inner, leaf
from slurm_advisor.workflows.evaluator import (
    Arrays,
    State,
    clear,
    earliest_start,
    new_state,
    place,
)
from slurm_advisor.workflows.graphepso.objectives import Fitness
from slurm_advisor.workflows.graphepso.orders import dag_most
from slurm_advisor.workflows.measures import dag_finish_s, energy_j
from slurm_advisor.workflows.problem import Problem, TaskSchedule, schedule_of
from slurm_advisor.workflows.ranks import mean_times, paths_below


class Prices(NamedTuple):
    """What a device costs a task, in seconds by which the task's own DAG would end later."""

    finish: float  # a second of the task's own finish
    overrun: float  # a second by which the whole batch would end later
    horizon_s: float  # the batch is taken to last this long at least
    load: float  # a second of work, for each that the server has done above the mean
    energy: Floats  # by host: a second of work
    scarcity: Floats  # by host: a second of work, for keeping off all the tasks yet to be placed
    tail_s: Floats  # by task: what must follow it
    due_s: Floats  # by DAG: it is taken to last this long at least
    sent_bytes: Floats  # by task: what the next task is taken to fetch from it
    mismatch: Floats  # by task: a unit of equation 10
    wanted_speed: Floats  # by task, from 0 to 1


class Layout(NamedTuple):
    dag: Ints
    server: Ints
    s_per_byte: Floats  # by host: its mean to the others
    speed: Floats  # by task and host: from 0 for the task's slowest host to 1 for its fastest
    misfit: Floats  # by task and host: the squared mismatch in memory, disk and bandwidth


RULES = 12  # the coordinates from which `Allocator.allocate` derives its prices


class Allocator:
    def __init__(self, problem: Problem, fitness: Fitness, reference: TaskSchedule) -> None:
        """`reference` is any fair plan. It tells what a joule or a second is worth in fitness."""
        arrays, hosts = problem.arrays, len(problem.server)
        self._arrays, self._state = arrays, new_state(arrays)
        rates = arrays.s_per_byte.mean(axis=1)
        self._layout = Layout(
            problem.dag, problem.server, rates, _speeds(problem), _misfits(problem)
        )
        self._mean_s, least_s = mean_times(arrays), arrays.time_s.min(axis=1)
        path_s = paths_below(arrays, least_s, float(rates.min()))
        self._tail_s, self._path_s = path_s - least_s, np.zeros(int(problem.dag.max()) + 1)
        self._path_s[problem.dag] = dag_most(problem, path_s)
        self._ends_s = dag_finish_s(problem, reference)
        self._sent = np.zeros(len(least_s))
        np.maximum.at(self._sent, arrays.parents, arrays.parent_bytes)
        unit_s = float(self._ends_s.sum()) / max(fitness.time, 1e-3)  # worth 1 in fitness
        busy_s = float((reference.finish - reference.start).sum()) / hosts or 1
        self._load = fitness.balance * unit_s / hosts / busy_s**2
        joule = fitness.energy * unit_s / (float(energy_j(problem, reference)) or 1)
        idle = problem.of_hosts("idle_watts")
        self._standing = joule * float(idle.sum())
        self._dynamic = joule * (problem.of_hosts("busy_watts") - idle)
        pace = arrays.time_s.sum(axis=0, where=problem.eligible) + 1e-9
        self._quickness = (self._mean_s @ problem.eligible + 1e-9) / pace
        self._crowd = len(self._ends_s) / hosts

    def allocate(self, order: Ints, rules: Floats, wanted_speed: Floats) -> TaskSchedule:
        """Make one plan. `rules` are from 0 to 1; a half gives each price its natural size."""
        prices, busy_s = self._prices(rules, wanted_speed), np.zeros(len(self._layout.server))
        _allocate(self._arrays, self._state, self._layout, prices, order, busy_s)
        return schedule_of(self._state)

    def _prices(self, rules: Floats, wanted_speed: Floats) -> Prices:
        horizon, tail, due, sent, steepness, path = rules[:6].tolist()
        finish, overrun, load, energy, scarcity, mismatch = (10 ** (3 * rules[6:] - 1.5)).tolist()
        return Prices(
            finish=0.005 * finish,
            overrun=overrun * self._standing,
            horizon_s=(0.3 + 0.7 * horizon) * float(self._ends_s.max()),
            load=0.2 * load * self._load,
            energy=energy * self._dynamic,
            scarcity=0.05 * scarcity * self._crowd * self._quickness ** (1 + 2 * steepness),
            tail_s=(0.4 + tail) * self._tail_s,
            due_s=np.maximum((0.4 + path) * self._path_s, due**1.3 * self._ends_s),
            sent_bytes=sent * self._sent,
            mismatch=0.001 * mismatch * self._mean_s,
            wanted_speed=np.ascontiguousarray(wanted_speed),
        )


def quantiles(values: Floats) -> Floats:
    """Scale by rank to between 0 and 1. Equal values stay equal."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2 / len(values)


def _speeds(problem: Problem) -> Floats:
    time_s = problem.arrays.time_s
    slowest = time_s.max(axis=1, where=problem.eligible, initial=0, keepdims=True)
    span = slowest - time_s.min(axis=1, keepdims=True)
    return np.asarray(np.divide(slowest - time_s, span, out=np.zeros_like(time_s), where=span > 0))


def _misfits(problem: Problem) -> Floats:
    received = np.bincount(problem.edge_children(), problem.arrays.parent_bytes, len(problem.tasks))
    needs = {name: problem.of_tasks(name) for name in ("memory_mib", "disk_mib")}
    misfit = np.zeros(problem.eligible.shape)
    for name, need in (needs | {"bandwidth_bytes_per_s": np.asarray(received, np.float64)}).items():
        misfit += np.subtract.outer(quantiles(need), quantiles(problem.of_hosts(name))) ** 2
    return misfit


@leaf
def _allocate(
    arrays: Arrays, state: State, layout: Layout, prices: Prices, order: Ints, busy_s: Floats
) -> None:
    """Give each task in turn its cheapest device. `busy_s` is by server."""
    clear(state)
    horizon_s, total_s = prices.horizon_s, 0.0
    for at in range(len(order)):
        task = order[at]
        dag, tail_s = layout.dag[task], prices.tail_s[task]
        parents_done = 0.0
        for edge in range(arrays.parent_at[task], arrays.parent_at[task + 1]):
            parents_done = max(parents_done, state.finish[arrays.parents[edge]])
        due_s, latest_s = prices.due_s[dag] - tail_s, horizon_s - tail_s
        mean_s, behind = total_s / len(layout.server), 1 - at / len(order)
        best, best_cost = -1, np.inf
        for host in range(len(layout.server)):
            time_s = arrays.time_s[task, host]
            if time_s == np.inf:
                continue
            gap = prices.wanted_speed[task] - layout.speed[task, host]
            cost = prices.mismatch[task] * np.sqrt(gap * gap + layout.misfit[task, host])
            excess_s = busy_s[layout.server[host]] + time_s / 2 - mean_s
            cost += time_s * (
                prices.energy[host] + behind * prices.scarcity[host] + prices.load * excess_s
            )
            needs_s = time_s + prices.sent_bytes[task] * layout.s_per_byte[host]
            # Most hosts lose even if they are free, and finding a gap is the dear part.
            if cost + _lateness(prices, parents_done + needs_s, due_s, latest_s) < best_cost:
                finish = earliest_start(arrays, state, task, host) + needs_s
                cost += _lateness(prices, finish, due_s, latest_s)
                if cost < best_cost:
                    best, best_cost = host, cost
        end_s = place(arrays, state, task, best) + tail_s
        prices.due_s[dag], horizon_s = max(prices.due_s[dag], end_s), max(horizon_s, end_s)
        time_s = state.finish[task] - state.start[task]
        busy_s[layout.server[state.host[task]]] += time_s
        total_s += time_s


@inlined
@inner
def _lateness(prices: Prices, finish: float, due_s: float, latest_s: float) -> float:
    late_s, overrun_s = max(0.0, finish - due_s), max(0.0, finish - latest_s)
    return prices.finish * finish + late_s + prices.overrun * overrun_s
