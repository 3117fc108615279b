"""Show a method the jobs that a pass of the model is about to start, and carry out its answer."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.placement.choice import MOST_JOBS, Nodes, Prospects, StartingJobs
from slurm_advisor.advise.placement.survey import (
    NODE_ALLOCATION,
    apportion,
    blank_jobs,
    blank_prospects,
    survey,
)
from slurm_advisor.compiled import Flags, Floats, Ints, Row, Table, inner, leaf, variable
from slurm_advisor.replay.placement.interference import Sharing, share_of
from slurm_advisor.scheduler.backfill_plan import apply_slot
from slurm_advisor.scheduler.node_limits import has_node_limit
from slurm_advisor.scheduler.passes import is_limited
from slurm_advisor.scheduler.state import ClusterState, waiting_span
from slurm_advisor.scheduler.tables import CPUS, GPUS, NEVER, record
from slurm_advisor.scheduler.timeline import least_free
from slurm_advisor.scheduler.workload import Workload

# A job's predicted end, when to predict it anew, and the last choice in which it was to start.
_GUESS = record("end_s stale_s choice", flags="shown")
_COUNTS = record("choices least_wait_s interval_s")


class ChoiceTables(NamedTuple):
    jobs: StartingJobs  # these three have room for MOST_JOBS
    prospects: Prospects
    slots: Ints  # where each job is in the trial
    classes: Floats  # by job, as they were known at its submission
    guesses: Table
    counts: Table  # one row
    allocations: Table  # from here on, scratch space
    loads: Floats
    sums: Floats
    widest: Ints
    awaited: Flags
    closed_at: Ints


def make_choice_tables(
    state: ClusterState, workload: Workload, classes: Floats, least_wait_s: int, interval_s: int
) -> ChoiceTables:
    nodes, counts = len(workload.cluster.nodes), np.zeros(1, _COUNTS)
    counts["least_wait_s"], counts["interval_s"] = least_wait_s, interval_s
    return ChoiceTables(
        blank_jobs(MOST_JOBS),
        blank_prospects(MOST_JOBS, nodes),
        np.zeros(MOST_JOBS, np.int64),
        classes,
        np.zeros(len(state.jobs), _GUESS),
        counts,
        np.empty(len(state.booked.allocations), NODE_ALLOCATION),
        np.zeros((nodes, 3)),
        np.zeros((nodes, 3)),
        np.zeros(len(workload.machine.partitions), np.int64),
        np.zeros(nodes, bool),
        np.zeros(nodes, np.int64),
    )


@leaf
def open_choice(
    state: ClusterState, tables: ChoiceTables, sharing: Sharing, partitions: Table, count: int
) -> bool:
    """Describe what the `count` jobs off their nodes would meet. False where there is no choice."""
    nodes, depth = sharing.nodes, state.clock[0].depth  # 0 for backfill
    _mark_waiting(state, tables, nodes, partitions, depth)
    allocations = tables.allocations[: _list_allocations(state, tables, nodes, count)]
    measured_s = state.clock[0].now_s - tables.counts[0].interval_s
    _measure_loads(state, sharing, tables.loads, measured_s)
    apportion(allocations, tables.loads, tables.sums, measured_s)
    for at in range(count):
        _measure_room(state, tables, at, len(nodes.speed))
    return (
        survey(
            tables.jobs, count, nodes, allocations, tables.loads, tables.awaited, tables.prospects
        )
        > 0
    )


@leaf
def close_choice(state: ClusterState, tables: ChoiceTables, count: int) -> None:
    """Book each of those jobs on the node that is now its pick."""
    for at in range(count):
        slot = state.trial.slots[tables.slots[at]]
        state.trial.allocations[slot.first_allocation].resource = tables.jobs.pick[at]
        apply_slot(state.timeline, state.trial.allocations, slot, variable(-1))


@leaf
def take_off_nodes(state: ClusterState, tables: ChoiceTables) -> int:
    """Unbook the trial's starts that may be hinted, and return how many."""
    clock, counts, trial, shown = state.clock[0], tables.counts[0], state.trial, tables.jobs
    counts.choices, count = counts.choices + 1, 0
    for position in range(trial.size[0]):
        slot = trial.slots[position]
        if slot.start_s > clock.now_s:
            continue
        job, allocation, guess = (
            state.jobs[slot.job],
            trial.allocations[slot.first_allocation],
            tables.guesses[slot.job],
        )
        guess.choice = counts.choices
        alone = slot.end_allocation - slot.first_allocation == 1 + job.end_use - job.first_use
        may_hint = alone and job.movable and not (job.exclusive or job.whole_memory)
        may_hint &= not has_node_limit(state.timeline, job)
        waited_s = clock.now_s - job.eligible_s
        if may_hint and count < MOST_JOBS and waited_s >= counts.least_wait_s:
            apply_slot(state.timeline, trial.allocations, slot, variable(1))
            tables.slots[count], shown.key[count], shown.pick[count] = (
                position,
                slot.job,
                allocation.resource,
            )
            shown.start_s[count], shown.run_s[count] = clock.now_s, guess.end_s - clock.now_s
            shown.limit_s[count], shown.waited_s[count] = job.limit_s, waited_s
            for axis in range(GPUS + 1):
                shown.needs[count, axis] = allocation.amounts[axis]
                shown.classes[count, axis] = tables.classes[slot.job, axis]
            count += 1
    return count


@inner
def _mark_waiting(
    state: ClusterState, tables: ChoiceTables, nodes: Nodes, partitions: Table, depth: int
) -> None:
    """Find the nodes that wide jobs wait for, and from which start on a main pass had shut each."""
    clock, counts, timeline, started = state.clock[0], tables.counts[0], state.timeline, 0
    for node in range(len(tables.awaited)):
        tables.awaited[node], tables.closed_at[node] = False, NEVER
    for partition in range(len(partitions)):
        tables.widest[partition] = 0
    for index in state.queue[waiting_span(state.clock)]:
        job = state.jobs[index]
        if tables.guesses[index].choice == counts.choices:
            started += 1
            continue
        if is_limited(timeline, job, clock.now_s):
            continue
        cpus = NEVER // 4 if job.exclusive or job.nodes > 1 else job.cpus
        for candidate in timeline.candidate_partitions[job.first_candidate : job.end_candidate]:
            if cpus > tables.widest[candidate.partition]:
                tables.widest[candidate.partition] = cpus
                span = partitions[candidate.partition]
                members = timeline.members[span.first_member : span.end_member]
                is_wide = False
                for node in members:
                    is_wide |= 2 * cpus > nodes.capacity[node, 0]
                for node in members:
                    tables.awaited[node] |= is_wide
                    if depth:
                        tables.closed_at[node] = min(tables.closed_at[node], started)


@inner
def _list_allocations(state: ClusterState, tables: ChoiceTables, nodes: Nodes, lifted: int) -> int:
    """List the allocations of the running jobs, and of the starting ones that we may not move."""
    clock, trial, count, at = state.clock[0], state.trial, variable(0), 0
    for index in state.running[: clock.running]:
        slot = state.booked.slots[index]
        count = _add_allocation(tables, nodes, state.booked.allocations, slot, count)
    for position in range(trial.size[0]):
        if at < lifted and tables.slots[at] == position:
            at += 1
        elif trial.slots[position].start_s <= clock.now_s:
            count = _add_allocation(tables, nodes, trial.allocations, trial.slots[position], count)
    return count


@inner
def _add_allocation(
    tables: ChoiceTables, nodes: Nodes, allocations: Table, slot: Row, count: int
) -> int:
    classes = tables.classes[slot.job]
    for allocation in allocations[slot.first_allocation : slot.end_allocation]:
        if allocation.resource < len(nodes.speed):
            row, node = tables.allocations[count], allocation.resource
            row.node, row.share = node, allocation.amounts[CPUS] / nodes.capacity[node, CPUS]
            row.start_s, row.end_s = slot.start_s, tables.guesses[slot.job].end_s
            row.cpu, row.memory, row.io = classes[0], classes[1], classes[2]
            count += 1
    return count


@inner
def _measure_loads(state: ClusterState, sharing: Sharing, loads: Floats, measured_s: int) -> None:
    """Stand in for the nodes' agents, whose last samples miss the newest jobs."""
    for node in range(len(loads)):
        loads[node, 0] = loads[node, 1] = loads[node, 2] = 0.0
    for index in state.running[: state.clock[0].running]:
        slot, usage = state.booked.slots[index], sharing.usages[index]
        for allocation in state.booked.allocations[slot.first_allocation : slot.end_allocation]:
            if allocation.resource < len(loads) and slot.start_s <= measured_s:
                part = share_of(state.jobs[index], slot, allocation, sharing.nodes)
                for axis, use in enumerate((usage.activity, usage.footprint, usage.io)):
                    loads[allocation.resource, axis] += part * use


@inner
def _measure_room(state: ClusterState, tables: ChoiceTables, at: int, nodes: int) -> None:
    """Slurm goes by the time limit, and keeps to the partition in which it found room."""
    timeline, position, room = state.timeline, tables.slots[at], tables.prospects.room[at]
    slot = state.trial.slots[position]
    job, found = state.jobs[slot.job], False
    for node in range(nodes):
        room[node, 0] = room[node, 1] = room[node, 2] = -1.0
    for candidate in timeline.candidate_partitions[job.first_candidate : job.end_candidate]:
        members = timeline.members[candidate.first_member : candidate.end_member]
        for node in members:
            found |= node == tables.jobs.pick[at]
        if found:
            for node in members:
                if position < tables.closed_at[node] or node == tables.jobs.pick[at]:
                    for kind in range(GPUS + 1):
                        room[node, kind] = least_free(
                            timeline.resources[node],
                            timeline.intervals,
                            slot.start_s,
                            slot.until_s,
                            kind,
                        )
            break
