"""What nodes do to jobs, and jobs to nodes: speed, slowdown from neighbours, power and balance."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.placement.choice import Nodes
from slurm_advisor.compiled import Flags, Floats, Ints, Row, Table, inner, leaf
from slurm_advisor.scheduler.state import ClusterState, reorder_running
from slurm_advisor.scheduler.tables import CPUS, NEVER, record

SUSPEND_AFTER_S = 600  # how long an empty node stays on, at a site that saves power
_JOULES_A_KWH = 3.6e6

# What a job really does with each of its CPUs: how hard it presses on each class of resource,
# the part of the time that it computes, and its memory against a CPU's share of a usual node's.
JOB_USAGE = record("", floats="cpu memory io activity footprint")
# `left_s` is the work that remained at `since_s`, in seconds of the record. `run` counts starts.
_PROGRESS = record("run since_s due_s", floats="left_s stretch")
# The habits of a node's jobs, summed by their allocations.
_NODE = record("jobs off_s", floats="cpu memory io activity use used_s")
_TOTALS = record("first_s last_s", floats="joules off_joules spread_s")


class Sharing(NamedTuple):
    nodes: Nodes
    usable: Flags
    slowdown: Floats  # by the class that suffers and the class beside it
    usages: Table  # by job; no method may read these
    progress: Table
    states: Table
    totals: Table  # one row


class NodeUse(NamedTuple):
    """The arrays go by job."""

    runs_s: Ints  # as it ran here
    lost_s: Ints  # how much longer it needed, where it was cut at its limit
    nodes: Ints  # the first of its nodes
    measures: dict[str, float]


def make_sharing(
    nodes: Nodes, usable: Flags, slowdown: Floats, usages: Table, from_s: int
) -> Sharing:
    states, totals = np.zeros(len(usable), _NODE), np.zeros(1, _TOTALS)
    states["off_s"] = totals["first_s"] = totals["last_s"] = from_s
    progress = np.zeros(len(usages), _PROGRESS)
    return Sharing(nodes, usable, slowdown, usages, progress, states, totals)


def outcome_of(state: ClusterState, sharing: Sharing, moved: int) -> NodeUse:
    jobs, facts, totals = state.jobs, state.facts, sharing.totals[0]
    ends_s = facts["end_s"] - facts["suspended_s"]
    runs_s, lost_s = ends_s - jobs["start_s"], sharing.progress["due_s"] - ends_s
    span_s = max(1, totals["last_s"] - totals["first_s"])
    measures = {
        "mean_run_s": runs_s.mean(),
        "mean_uncut_response_s": (facts["end_s"] + lost_s - jobs["eligible_s"]).mean(),
        "cut_jobs": ((lost_s > 0) & (facts["run_s"] < jobs["limit_s"])).sum(),
        "imbalance": totals["spread_s"] / span_s,
        "long_run_imbalance": sharing.states["used_s"][sharing.usable].std() / span_s,
        "energy_kwh": totals["joules"] / _JOULES_A_KWH,
        "energy_always_on_kwh": (totals["joules"] + totals["off_joules"]) / _JOULES_A_KWH,
        "moved_jobs": moved,
    }
    nodes = state.booked.allocations["resource"][state.booked.slots["first_allocation"]]
    return NodeUse(runs_s, lost_s, nodes, {name: float(each) for name, each in measures.items()})


@leaf
def settle(state: ClusterState, sharing: Sharing) -> None:
    """Jobs have started or ended: close the books on the time before, and move the others' ends."""
    clock, booked, states = state.clock[0], state.booked, sharing.states
    _account(sharing, clock.now_s)
    for index in state.running[: clock.running]:
        if state.facts[index].end_s == NEVER:  # suspended
            continue
        slot, usage = booked.slots[index], sharing.usages[index]
        for allocation in booked.allocations[slot.first_allocation : slot.end_allocation]:
            if allocation.resource < len(states):
                on_node = states[allocation.resource]
                part = share_of(state.jobs[index], slot, allocation, sharing.nodes)
                on_node.jobs, on_node.off_s = on_node.jobs + 1, NEVER
                on_node.cpu += part * usage.cpu
                on_node.memory += part * usage.memory
                on_node.io += part * usage.io
                on_node.activity += part * usage.activity
                on_node.use += part * (usage.activity + usage.footprint + usage.io) / 3
    for index in state.running[: clock.running]:
        job, fact = state.jobs[index], state.facts[index]
        if fact.end_s < NEVER:
            _pace(job, fact, sharing.progress[index], _stretch(state, sharing, index), clock.now_s)
    reorder_running(state)


@inner
def share_of(job: Row, slot: Row, allocation: Row, nodes: Nodes) -> float:
    """Return the share of a node that a job works on. An exclusive job may hold more."""
    cpus: float = allocation.amounts[CPUS]
    if job.exclusive:
        count = slot.end_allocation - slot.first_allocation - (job.end_use - job.first_use)
        cpus = min(cpus, job.cpus / count)
    return float(cpus / nodes.capacity[allocation.resource, 0])


@inner
def _account(sharing: Sharing, now_s: int) -> None:
    """Charge the time since the last change, and clear the nodes."""
    totals, nodes = sharing.totals[0], sharing.nodes
    span_s, count, total, squares = now_s - totals.last_s, 0, 0.0, 0.0
    for node in range(len(sharing.states)):
        on_node, idle = sharing.states[node], nodes.idle_watts[node]
        if not sharing.usable[node]:
            continue
        on_s = max(0, min(now_s, on_node.off_s) - totals.last_s)
        totals.joules += on_s * idle + span_s * (nodes.full_watts[node] - idle) * on_node.activity
        totals.off_joules += (span_s - on_s) * idle
        count, total, squares = count + 1, total + on_node.use, squares + on_node.use * on_node.use
        on_node.used_s += span_s * on_node.use
        if on_node.jobs:
            on_node.jobs, on_node.off_s = 0, now_s + SUSPEND_AFTER_S
            on_node.cpu = on_node.memory = on_node.io = on_node.activity = on_node.use = 0.0
    totals.spread_s += span_s * sqrt(max(0.0, (squares - total * total / count) / count))
    totals.last_s = now_s


@inner
def _stretch(state: ClusterState, sharing: Sharing, index: int) -> float:
    """Return how many seconds a second of the record takes now. The slowest node decides."""
    slot, usage, worst = state.booked.slots[index], sharing.usages[index], 0.0
    for allocation in state.booked.allocations[slot.first_allocation : slot.end_allocation]:
        if allocation.resource < len(sharing.states):
            on_node, slowed = sharing.states[allocation.resource], 1.0
            part = share_of(state.jobs[index], slot, allocation, sharing.nodes)
            for kind, own in enumerate((usage.cpu, usage.memory, usage.io)):
                slowed += own * sharing.slowdown[kind, 0] * (on_node.cpu - part * usage.cpu)
                slowed += own * sharing.slowdown[kind, 1] * (on_node.memory - part * usage.memory)
                slowed += own * sharing.slowdown[kind, 2] * (on_node.io - part * usage.io)
            worst = max(worst, slowed / sharing.nodes.speed[allocation.resource])
    return worst


@inner
def _pace(job: Row, fact: Row, progress: Row, stretch: float, now_s: int) -> None:
    """`progress` goes by a clock that stands still while the job is suspended."""
    now_s -= fact.suspended_s
    if progress.run <= fact.preemptions:
        progress.run, progress.left_s = fact.preemptions + 1, fact.run_s
    elif stretch == progress.stretch:
        return
    else:
        progress.left_s -= (now_s - progress.since_s) / progress.stretch
    progress.since_s, progress.stretch = now_s, stretch
    progress.due_s = now_s + max(1, round(progress.left_s * stretch))
    fact.end_s = min(progress.due_s, job.start_s + job.limit_s) + fact.suspended_s
