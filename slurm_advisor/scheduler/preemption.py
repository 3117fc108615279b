"""Preemption by requeue: the victim loses its work and waits again."""

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Row, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.backfill_plan import apply_slot
from slurm_advisor.scheduler.passes import is_limited, start_now
from slurm_advisor.scheduler.state import ClusterState, commit_trial, enqueue, stop
from slurm_advisor.scheduler.tables import NEVER, RESOURCES
from slurm_advisor.scheduler.timeline import least_free
from slurm_advisor.scheduler.workload import Workload


def preemption_classes(workload: Workload, scheduler: Scheduler) -> tuple[Ints, Flags]:
    """Return each job's class, and which classes may requeue which; empty where none may."""
    cluster = workload.cluster
    classes = workload.machine.options["partition"][workload.jobs["first_option"]]
    table = np.zeros((0, 0), bool)
    if scheduler.preempt_type == "partition_prio":
        tiers = np.array([each.tier for each in cluster.partitions])
        requeues = np.array(["requeue" in each.preempt_mode for each in cluster.partitions])
        table = (tiers[:, None] > tiers) & requeues & workload.machine.overlap
    elif scheduler.preempt_type == "qos":
        classes, table = workload.qos, np.zeros((len(cluster.qos) + 1,) * 2, bool)
        for row, qos in enumerate(cluster.qos):
            for column, victim in enumerate(cluster.qos):
                mode = victim.preempt_mode or scheduler.preempt_mode
                table[row, column] = "requeue" in mode and victim.name in qos.preempts
        table &= ~_reachable(table).T  # Slurm refuses a loop, which would never end
    return classes, table if table.any() else np.zeros((0, 0), bool)


def _reachable(edges: Flags) -> Flags:
    reach = edges.copy()
    for via in range(len(reach)):
        reach |= reach[:, via, None] & reach[via]
    return reach


@leaf
def preempt(state: ClusterState, preempts: Flags, depth: int) -> int:
    """Start waiting jobs at the cost of running ones, and return how many.

    As in the main scheduler, the first job of a class that cannot start stops the rest of it.
    """
    clock, position, started, stopped = state.clock[0], 0, 0, 0
    now_s = clock.now_s
    while position < min(depth, clock.waiting):
        index = state.queue[position]
        kind = state.facts[index].preempt_class
        if is_limited(state.timeline, state.jobs[index], now_s):
            position += 1  # a limit is no reason to preempt, nor to hold up others
        elif stopped >> kind % 63 & 1 or not _displace(state, preempts[kind], index):
            stopped |= 1 << kind % 63
            position += 1
        else:
            started += 1
    return started


@leaf
def _displace(state: ClusterState, victims: Flags, index: int) -> bool:
    clock, timeline, booked = state.clock[0], state.timeline, state.booked
    running, may_preempt = state.running[: clock.running], False
    for is_victim in victims:
        may_preempt |= is_victim
    if not may_preempt:
        return False
    if start_now(timeline, state.trial, state.jobs, index, clock.now_s):
        commit_trial(state)  # an earlier victim left enough room
        return True
    for other in running:
        if victims[state.facts[other].preempt_class]:
            apply_slot(timeline, booked.shares, booked.slots[other], variable(1))
    fits = start_now(timeline, state.trial, state.jobs, index, clock.now_s)
    # Those that still fit beside it go back. The others are marked by having no start.
    for other in running:
        if victims[state.facts[other].preempt_class]:
            if not fits or _has_room(state, booked.slots[other]):
                apply_slot(timeline, booked.shares, booked.slots[other], variable(-1))
            else:
                state.jobs[other].start_s = NEVER
    _requeue_marked(state)
    commit_trial(state)
    return fits


@leaf
def _has_room(state: ClusterState, slot: Row) -> bool:
    now_s, timeline = state.clock[0].now_s, state.timeline
    for share in state.booked.shares[slot.first_share : slot.end_share]:
        lane = timeline.lanes[share.lane]
        for kind in range(RESOURCES):
            if least_free(lane, timeline.steps, now_s, now_s + 1, kind) < share.amounts[kind]:
                return False
    return True


@leaf
def _requeue_marked(state: ClusterState) -> None:
    position = variable(0)
    while position < state.clock[0].running:
        index = state.running[position]
        if state.jobs[index].start_s != NEVER:
            position += 1
            continue
        slot = state.booked.slots[index]
        slot.end_share = slot.first_share  # already given back
        stop(state, position)
        state.facts[index].preemptions += 1
        state.jobs[index].due_s = NEVER  # to the ledger it is a new job
        enqueue(state, index)
        position = variable(0)  # the heap has been reshuffled
