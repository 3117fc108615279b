"""Simulated annealing that sweeps along the line, so that a move costs only its window."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints, inlined, inner, leaf, variable
from slurm_advisor.workflows.evaluator import Arrays
from slurm_advisor.workflows.ranks import fill_order
from slurm_advisor.workflows.search.line import (
    HEADS,
    MOVES,
    STEPS,
    TAILS,
    Line,
    open_window,
    settle_window,
)
from slurm_advisor.workflows.search.moves import exchange_hosts, move_cluster, room, shift, trade

_TRIES = 3  # at each place of a sweep
# A draw below one of these picks that move; above them all, two hosts exchange their tasks.
_REASSIGN, _SHIFT, _RELOCATE, _TRADE, _CLUSTER = 0.2, 0.35, 0.6, 0.87, 0.96


class Cooling(NamedTuple):
    first_s: float  # temperatures
    last_s: float
    pressure: float  # paths within this many temperatures of the makespan count as critical
    thrift: Floats  # by host: what a second of added work counts, beside the path
    per_step: float  # the share of the run that one step of evaluation uses up
    per_move: float
    reach: float  # the widest window


class Best(NamedTuple):
    order: Ints
    host: Ints
    priority: Floats  # scratch, by task
    waiting: Ints
    heap: Ints


@leaf
def anneal(arrays: Arrays, line: Line, best: Best, cooling: Cooling, seed: int) -> None:
    """Leave in `best` the shortest plan seen between sweeps."""
    np.random.seed(seed)
    tasks, shortest, backwards = len(line.order), np.inf, False
    while True:
        makespan = open_window(arrays, line, variable(0), tasks)
        if makespan < shortest:
            shortest = makespan
            for at in range(tasks):
                best.order[at], best.host[at] = line.order[at], line.host[at]
        done = line.marks[STEPS] * cooling.per_step + line.marks[MOVES] * cooling.per_move
        if done >= 1:
            return
        heat_s = cooling.first_s * (cooling.last_s / cooling.first_s) ** done
        _reorder(arrays, line, best, makespan)
        backwards = not backwards
        for at in range(tasks * _TRIES):
            near = tasks - 1 - at // _TRIES if backwards else at // _TRIES
            _try_move(arrays, line, cooling, near, heat_s, makespan - cooling.pressure * heat_s)


@inlined
@inner
def _reorder(arrays: Arrays, line: Line, best: Best, makespan: float) -> None:
    """Line the tasks up by time, somewhere between earliest and latest. No host's order changes."""
    late = np.random.random()
    for task in range(len(line.order)):
        time_s = arrays.time_s[task, line.host[task]]
        start = (1 - late) * (line.finish[task] - time_s) + late * (makespan - line.tail[task])
        best.priority[task] = -start - time_s * np.random.random()
    fill_order(arrays, best.priority, line.order, best.waiting, best.heap)
    for at in range(len(line.order)):
        line.place[line.order[at]] = at
    line.marks[HEADS], line.marks[TAILS] = 0, len(line.order)


@inlined
@inner
def _some_host(arrays: Arrays, line: Line, task: int) -> int:
    """Draw the host of a parent or child, or else any other."""
    parents = arrays.parent_at[task + 1] - arrays.parent_at[task]
    links = parents + arrays.child_at[task + 1] - arrays.child_at[task]
    drawn, host = int(np.random.random() * 2 * links), line.host[task]
    if drawn < parents:
        host = line.host[arrays.parents[arrays.parent_at[task] + drawn]]
    elif drawn < links:
        host = line.host[arrays.children[arrays.child_at[task] + drawn - parents]]
    if host == line.host[task]:
        hosts = len(line.trial_free)
        host = (host + 1 + int(np.random.random() * (hosts - 1))) % hosts
    return int(host)


@inlined
@inner
def _try_move(
    arrays: Arrays, line: Line, cooling: Cooling, near: int, heat_s: float, slack_to_s: float
) -> None:
    line.marks[MOVES] += 1
    task, kind, drawn = line.order[near], np.random.random(), 2 * np.random.random() - 1
    distance = int(cooling.reach ** abs(drawn)) if kind >= _REASSIGN else 0
    far = min(max(near + (distance if drawn > 0 else -distance), 0), len(line.order) - 1)
    if kind < _RELOCATE:
        far = room(arrays, line, near, far)
    first, beyond = min(near, far), max(near, far) + 1
    limit = max(open_window(arrays, line, first, beyond), slack_to_s)
    target = _some_host(arrays, line, task)
    if kind < _RELOCATE:
        shift(line, near, far)
        if not _REASSIGN <= kind < _SHIFT:
            line.host[task] = target
    elif kind < _TRADE:
        trade(arrays, line, near, far)
    elif kind < _CLUSTER:
        move_cluster(arrays, line, near, far, target)
    else:
        exchange_hosts(line, first, beyond, line.host[task], target)
    added_s = 0.0
    for at in range(first, beyond):
        each = line.kept_order[at]
        new, old = line.host[each], line.kept_host[at]
        added_s += arrays.time_s[each, new] * cooling.thrift[new]
        added_s -= arrays.time_s[each, old] * cooling.thrift[old]
    limit -= heat_s * np.log(1 - np.random.random()) + added_s
    settle_window(arrays, line, first, beyond, limit)
