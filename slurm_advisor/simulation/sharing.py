"""What nodes do to jobs, and jobs to nodes: speed, slowdown from neighbours, power and balance."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints, Row, Table, inner, leaf
from slurm_advisor.placement.choice import Nodes
from slurm_advisor.simulation.world import World, reorder_running
from slurm_advisor.tables import CPUS, NEVER, record

SUSPEND_AFTER_S = 600  # how long an empty node stays on, at a site that saves power
_JOULES_A_KWH = 3.6e6

# What a job really does with each of its CPUs: how hard it presses on each class of resource,
# the part of the time that it computes, and its memory against a CPU's share of a usual node's.
HABIT = record("", floats="cpu memory io activity footprint")
# `left_s` is the work that remained at `since_s`, in seconds of the record. `run` counts starts.
_PROGRESS = record("run since_s due_s", floats="left_s stretch")
# The habits of a node's jobs, summed by their shares.
_NODE = record("jobs off_s", floats="cpu memory io activity use used_s")
_TOTALS = record("first_s last_s", floats="joules off_joules spread_s")


class Sharing(NamedTuple):
    nodes: Nodes
    usable: Flags
    slowdown: Floats  # by the class that suffers and the class beside it
    habits: Table  # by job; no method may read these
    progress: Table
    states: Table
    totals: Table  # one row


class Outcome(NamedTuple):
    """The arrays go by job."""

    runs_s: Ints  # as it ran here
    lost_s: Ints  # how much longer it needed, where it was cut at its limit
    nodes: Ints  # the first of its nodes
    measures: dict[str, float]


def make_sharing(
    nodes: Nodes, usable: Flags, slowdown: Floats, habits: Table, from_s: int
) -> Sharing:
    states, totals = np.zeros(len(usable), _NODE), np.zeros(1, _TOTALS)
    states["off_s"] = totals["first_s"] = totals["last_s"] = from_s
    progress = np.zeros(len(habits), _PROGRESS)
    return Sharing(nodes, usable, slowdown, habits, progress, states, totals)


def outcome_of(world: World, sharing: Sharing, moved: int) -> Outcome:
    jobs, facts, totals = world.jobs, world.facts, sharing.totals[0]
    runs_s, lost_s = facts["end_s"] - jobs["start_s"], sharing.progress["due_s"] - facts["end_s"]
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
    nodes = world.booked.shares["lane"][world.booked.slots["first_share"]]
    return Outcome(runs_s, lost_s, nodes, {name: float(each) for name, each in measures.items()})


@leaf
def settle(world: World, sharing: Sharing) -> None:
    """Jobs have started or ended: close the books on the time before, and move the others' ends."""
    clock, booked, states = world.clock[0], world.booked, sharing.states
    _account(sharing, clock.now_s)
    for index in world.running[: clock.running]:
        slot, habit = booked.slots[index], sharing.habits[index]
        for share in booked.shares[slot.first_share : slot.end_share]:
            if share.lane < len(states):
                state = states[share.lane]
                part = share_of(world.jobs[index], slot, share, sharing.nodes)
                state.jobs, state.off_s = state.jobs + 1, NEVER
                state.cpu += part * habit.cpu
                state.memory += part * habit.memory
                state.io += part * habit.io
                state.activity += part * habit.activity
                state.use += part * (habit.activity + habit.footprint + habit.io) / 3
    for index in world.running[: clock.running]:
        stretch = _stretch(world, sharing, index)
        _pace(world.jobs[index], world.facts[index], sharing.progress[index], stretch, clock.now_s)
    reorder_running(world)


@inner
def share_of(job: Row, slot: Row, share: Row, nodes: Nodes) -> float:
    """Return the share of a node that a job works on. An exclusive job may hold more."""
    cpus: float = share.amounts[CPUS]
    if job.exclusive:
        count = slot.end_share - slot.first_share - (job.end_use - job.first_use)
        cpus = min(cpus, job.cpus / count)
    return float(cpus / nodes.capacity[share.lane, 0])


@inner
def _account(sharing: Sharing, now_s: int) -> None:
    """Charge the time since the last change, and clear the nodes."""
    totals, nodes = sharing.totals[0], sharing.nodes
    span_s, count, total, squares = now_s - totals.last_s, 0, 0.0, 0.0
    for node in range(len(sharing.states)):
        state, idle = sharing.states[node], nodes.idle_watts[node]
        if not sharing.usable[node]:
            continue
        on_s = max(0, min(now_s, state.off_s) - totals.last_s)
        totals.joules += on_s * idle + span_s * (nodes.full_watts[node] - idle) * state.activity
        totals.off_joules += (span_s - on_s) * idle
        count, total, squares = count + 1, total + state.use, squares + state.use * state.use
        state.used_s += span_s * state.use
        if state.jobs:
            state.jobs, state.off_s = 0, now_s + SUSPEND_AFTER_S
            state.cpu = state.memory = state.io = state.activity = state.use = 0.0
    totals.spread_s += span_s * sqrt(max(0.0, (squares - total * total / count) / count))
    totals.last_s = now_s


@inner
def _stretch(world: World, sharing: Sharing, index: int) -> float:
    """Return how many seconds a second of the record takes now. The slowest node decides."""
    slot, habit, worst = world.booked.slots[index], sharing.habits[index], 0.0
    for share in world.booked.shares[slot.first_share : slot.end_share]:
        if share.lane < len(sharing.states):
            state, slowed = sharing.states[share.lane], 1.0
            part = share_of(world.jobs[index], slot, share, sharing.nodes)
            for kind, own in enumerate((habit.cpu, habit.memory, habit.io)):
                slowed += own * sharing.slowdown[kind, 0] * (state.cpu - part * habit.cpu)
                slowed += own * sharing.slowdown[kind, 1] * (state.memory - part * habit.memory)
                slowed += own * sharing.slowdown[kind, 2] * (state.io - part * habit.io)
            worst = max(worst, slowed / sharing.nodes.speed[share.lane])
    return worst


@inner
def _pace(job: Row, fact: Row, progress: Row, stretch: float, now_s: int) -> None:
    if progress.run <= fact.preemptions:
        progress.run, progress.left_s = fact.preemptions + 1, fact.run_s
    elif stretch == progress.stretch:
        return
    else:
        progress.left_s -= (now_s - progress.since_s) / progress.stretch
    progress.since_s, progress.stretch = now_s, stretch
    progress.due_s = now_s + max(1, round(progress.left_s * stretch))
    fact.end_s = min(progress.due_s, job.start_s + job.limit_s)
