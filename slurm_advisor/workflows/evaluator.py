"""The one evaluator under every method: transfers, insertion into gaps, and eligibility.

All but `new_state` are leaves, which Python and other kernels may call. A method either hands
`evaluate` an order and a choice of hosts, or builds a plan itself with `clear` and `place`.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints, inlined, leaf

EARLIEST = -1  # in place of a host: the one where the task would finish first


class Arrays(NamedTuple):
    """Tasks are numbered parents first. Task t has parents[parent_at[t]:parent_at[t+1]]."""

    time_s: Floats  # by task and host; infinite where the host may not run the task
    s_per_byte: Floats  # by sending and receiving host
    parent_at: Ints
    parents: Ints
    parent_bytes: Floats
    child_at: Ints
    children: Ints
    child_bytes: Floats


class State(NamedTuple):
    """A plan in the making."""

    host: Ints  # by task
    start: Floats
    finish: Floats
    filled: Ints  # by host: the tasks on it
    widest_gap: Floats  # by host: no gap is wider
    slot_start: Floats  # by host, in order of time
    slot_finish: Floats


def new_state(arrays: Arrays) -> State:
    tasks, hosts = arrays.time_s.shape
    return State(
        np.zeros(tasks, np.int64),
        np.zeros(tasks),
        np.zeros(tasks),
        np.zeros(hosts, np.int64),
        np.zeros(hosts),
        np.empty((hosts, tasks)),
        np.empty((hosts, tasks)),
    )


@leaf
def clear(state: State) -> None:
    for host in range(len(state.filled)):
        state.filled[host] = 0
        state.widest_gap[host] = 0.0


@inlined
@leaf
def data_ready(arrays: Arrays, state: State, task: int, host: int) -> float:
    """Return when the last of the task's inputs would reach the host. Its parents are placed."""
    ready = 0.0
    for edge in range(arrays.parent_at[task], arrays.parent_at[task + 1]):
        parent = arrays.parents[edge]
        transfer = arrays.parent_bytes[edge] * arrays.s_per_byte[state.host[parent], host]
        ready = max(ready, state.finish[parent] + transfer)
    return ready


@inlined
@leaf
def first_fit(state: State, host: int, ready: float, time_s: float) -> float:
    """Return the first start, from `ready` on, at which the host is free for that long."""
    slot = state.filled[host] - 1
    if slot < 0:
        return ready
    found: float = max(ready, state.slot_finish[host, slot])
    if time_s > state.widest_gap[host] + 1e-9 * found:
        return found
    while slot >= 0 and ready + time_s <= state.slot_start[host, slot]:
        start = max(ready, state.slot_finish[host, slot - 1]) if slot else ready
        if start + time_s <= state.slot_start[host, slot]:
            found = start
        slot -= 1
    return found


@inlined
@leaf
def earliest_start(arrays: Arrays, state: State, task: int, host: int) -> float:
    ready = data_ready(arrays, state, task, host)
    return first_fit(state, host, ready, arrays.time_s[task, host])


@inlined
@leaf
def earliest_finish(arrays: Arrays, state: State, task: int) -> tuple[int, float]:
    """Return the eligible host where the task would finish first, and that time."""
    best, best_finish = 0, np.inf
    for host in range(len(state.filled)):
        time_s = arrays.time_s[task, host]
        if time_s < best_finish:
            finish = earliest_start(arrays, state, task, host) + time_s
            if finish < best_finish:
                best, best_finish = host, finish
    return best, best_finish


@inlined
@leaf
def place(arrays: Arrays, state: State, task: int, host: int) -> float:
    """Put the task in the host's first gap that fits, and return its finish.

    A host that may not run the task counts as EARLIEST, so no method can break trust.
    """
    if host < 0 or arrays.time_s[task, host] == np.inf:
        host, _ = earliest_finish(arrays, state, task)
    start = earliest_start(arrays, state, task, host)
    finish: float = start + arrays.time_s[task, host]
    slot = state.filled[host]
    while slot and state.slot_finish[host, slot - 1] > start:
        state.slot_start[host, slot] = state.slot_start[host, slot - 1]
        state.slot_finish[host, slot] = state.slot_finish[host, slot - 1]
        slot -= 1
    state.slot_start[host, slot], state.slot_finish[host, slot] = start, finish
    gap = start - state.slot_finish[host, slot - 1] if slot else start
    state.widest_gap[host] = max(state.widest_gap[host], gap)
    state.filled[host] += 1
    state.host[task], state.start[task], state.finish[task] = host, start, finish
    return finish


@leaf
def evaluate(arrays: Arrays, state: State, order: Ints, hosts: Ints) -> float:
    """Place the tasks in `order`, parents first, each on hosts[task]. Return the makespan."""
    clear(state)
    makespan = 0.0
    for at in range(len(order)):
        makespan = max(makespan, place(arrays, state, order[at], hosts[order[at]]))
    return makespan


@leaf
def evaluate_rows(
    arrays: Arrays, state: State, orders: Ints, hosts: Ints, start: Floats, finish: Floats
) -> None:
    """Evaluate a plan a row, and leave in `hosts` those that were used. One order may serve all."""
    for row in range(len(hosts)):
        evaluate(arrays, state, orders[row % len(orders)], hosts[row])
        for task in range(len(state.host)):
            hosts[row, task] = state.host[task]
            start[row, task], finish[row, task] = state.start[task], state.finish[task]
