"""A plan as a line of tasks, in which a change to a short window is judged in that window alone.

Each host runs its tasks in the line's order. What comes before a window fixes when its tasks can
start, and what comes after it fixes how long the rest takes. Both are worked out on demand.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints, inlined, inner
from slurm_advisor.workflows.evaluator import Arrays

HEADS, TAILS, STEPS, MOVES = range(4)  # the entries of `Line.marks`


class Line(NamedTuple):
    order: Ints  # by place
    place: Ints  # by task
    host: Ints
    finish: Floats  # true before the place marks[HEADS]
    tail: Floats  # from the task's start to the plan's end; true from the place marks[TAILS] on
    free: Floats  # by place and host: when the host has run what comes before that place
    rest: Floats  # by place and host: the tail of the host's next task from that place on
    marks: Ints
    trial_free: Floats
    kept_order: Ints  # by place: the window as it was before a move
    kept_host: Ints
    kept_finish: Floats


def new_line(order: Ints, host: Ints, hosts: int) -> Line:
    tasks = len(order)
    return Line(
        order.copy(),
        np.argsort(order),
        host.copy(),
        np.zeros(tasks),
        np.zeros(tasks),
        np.zeros((tasks + 1, hosts)),
        np.zeros((tasks + 1, hosts)),
        np.array([0, tasks, 0, 0], np.int64),
        np.zeros(hosts),
        order.copy(),
        host.copy(),
        np.zeros(tasks),
    )


@inlined
@inner
def _finish_after(arrays: Arrays, line: Line, task: int, start: float) -> float:
    host = line.host[task]
    for edge in range(arrays.parent_at[task], arrays.parent_at[task + 1]):
        parent = arrays.parents[edge]
        transfer = arrays.parent_bytes[edge] * arrays.s_per_byte[line.host[parent], host]
        start = max(start, line.finish[parent] + transfer)
    finish: float = start + arrays.time_s[task, host]
    return finish


@inlined
@inner
def _time_left(arrays: Arrays, line: Line, task: int, beyond: int) -> float:
    """Return the longest way from the task's finish to the end, by tasks from place `beyond` on."""
    host = line.host[task]
    left: float = line.rest[beyond, host]
    for edge in range(arrays.child_at[task], arrays.child_at[task + 1]):
        child = arrays.children[edge]
        way = arrays.child_bytes[edge] * arrays.s_per_byte[host, line.host[child]]
        left = max(left, way + line.tail[child] if line.place[child] >= beyond else 0.0)
    return left


@inlined
@inner
def open_window(arrays: Arrays, line: Line, first: int, beyond: int) -> float:
    """Bring the window up to date and keep a copy. Return the longest path through it."""
    line.marks[STEPS] += max(0, beyond - line.marks[HEADS]) + max(0, line.marks[TAILS] - first)
    for at in range(line.marks[HEADS], beyond):
        task = line.order[at]
        for host in range(len(line.trial_free)):
            line.free[at + 1, host] = line.free[at, host]
        line.finish[task] = _finish_after(arrays, line, task, line.free[at, line.host[task]])
        line.free[at + 1, line.host[task]] = line.finish[task]
    for at in range(line.marks[TAILS] - 1, first - 1, -1):
        task = line.order[at]
        for host in range(len(line.trial_free)):
            line.rest[at, host] = line.rest[at + 1, host]
        time_s = arrays.time_s[task, line.host[task]]
        line.tail[task] = time_s + _time_left(arrays, line, task, at + 1)
        line.rest[at, line.host[task]] = line.tail[task]
    line.marks[HEADS] = max(line.marks[HEADS], beyond)
    line.marks[TAILS] = min(line.marks[TAILS], first)
    longest = 0.0
    for at in range(first, beyond):
        task = line.kept_order[at] = line.order[at]
        line.kept_host[at], line.kept_finish[at] = line.host[task], line.finish[task]
        start = line.finish[task] - arrays.time_s[task, line.host[task]]
        longest = max(longest, start + line.tail[task])
    return longest


@inlined
@inner
def settle_window(arrays: Arrays, line: Line, first: int, beyond: int, limit: float) -> None:
    """Keep the changed window if no path through it exceeds `limit`, or else put it back.

    Paths that avoid the window cannot have grown.
    """
    for host in range(len(line.trial_free)):
        line.trial_free[host] = line.free[first, host]
    at = first
    while at < beyond:
        task = line.order[at]
        finish = _finish_after(arrays, line, task, line.trial_free[line.host[task]])
        if not finish + _time_left(arrays, line, task, beyond) <= limit:
            break
        line.finish[task] = line.trial_free[line.host[task]] = finish
        at += 1
    line.marks[STEPS] += 2 * (at - first + 1) + (beyond - first) // 2
    if at == beyond:
        line.marks[HEADS], line.marks[TAILS] = first, beyond
        for at in range(first, beyond):
            line.place[line.order[at]] = at
        return
    for at in range(first, beyond):
        task = line.order[at] = line.kept_order[at]
        line.host[task], line.finish[task] = line.kept_host[at], line.kept_finish[at]
