"""Preemption: the victim is cancelled, suspended, or loses its work and waits again."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table, inner, variable
from slurm_advisor.model.cluster import Cluster, Scheduler
from slurm_advisor.scheduler.backfill_pass import backfill_pass
from slurm_advisor.scheduler.backfill_plan import unbook
from slurm_advisor.scheduler.main_pass import main_pass
from slurm_advisor.scheduler.pass_queue import PassQueue
from slurm_advisor.scheduler.sorting import merge_sort
from slurm_advisor.scheduler.state import (
    MOST_JOBS,
    ClusterState,
    commit_trial,
    enqueue,
    release_children,
    stop,
    waiting_span,
)
from slurm_advisor.scheduler.suspension import (
    Suspended,
    has_room,
    lend_all,
    lend_cpus,
    room_to_suspend,
    suspend,
)
from slurm_advisor.scheduler.tables import CPUS, NEVER, TRES_KINDS, PassRules, record
from slurm_advisor.scheduler.timeline import adjust

REQUEUE_DELAY_S = 121  # Slurm lets the job's credential expire first
_CLASS = record("rank tier", flags="cancels suspends leads")


class Preemption(NamedTuple):
    """A *class* is a partition, or else a QOS. Of classes with the same victims, one `leads`."""

    classes: Table
    victims: Flags  # by the classes of the waiting job and of the running one
    covers: Flags  # whether the first class may preempt all that the second may
    by_partition: bool
    suspended: Suspended
    queue: Ints  # from here on, scratch space
    lifted: Ints
    scratch: Ints


_NO_PAIRS, _NO_JOBS = np.zeros((0, 0), bool), np.zeros(0, np.int64)
NO_PREEMPTION = Preemption(
    np.zeros(0, _CLASS), _NO_PAIRS, _NO_PAIRS, False, room_to_suspend(0), *[_NO_JOBS] * 3
)


def preemption_of(cluster: Cluster, scheduler: Scheduler, jobs: int) -> Preemption:
    """A QOS that the cluster lacks has the class after the last."""
    by_partition = scheduler.preempt_type == "partition_prio"
    if by_partition:
        modes = [each.preempt_mode for each in cluster.partitions]
        ranks = np.array([each.tier for each in cluster.partitions])
        victims = ranks[:, None] > ranks
    else:
        modes = [*(qos.preempt_mode or scheduler.preempt_mode for qos in cluster.qos), ""]
        ranks = np.array([*(qos.priority for qos in cluster.qos), 0])
        victims = np.zeros((len(ranks),) * 2, bool)
        for row, qos in enumerate(cluster.qos):
            victims[row, :-1] = [other.name in qos.preempts for other in cluster.qos]
        victims &= ~_reachable(victims).T  # Slurm refuses a loop, which would never end
    victims &= [any(word in mode for word in ("requeue", "cancel", "suspend")) for mode in modes]
    if not (scheduler.preempt_type and victims.any()):
        return NO_PREEMPTION
    classes = np.zeros(len(ranks), _CLASS)
    classes["rank"] = np.unique(ranks, return_inverse=True)[1]
    classes["cancels"] = ["cancel" in mode for mode in modes]
    classes["suspends"] = ["suspend" in mode for mode in modes]
    by_rank = ranks.argsort(kind="stable")
    leaders = by_rank[np.unique(victims[by_rank], axis=0, return_index=True)[1]]
    classes["tier"], classes["leads"][leaders] = ranks * by_partition, victims[leaders].any(axis=1)
    covers = np.asarray((victims[:, None] >= victims).all(axis=2))
    scratch = np.zeros((3, jobs), np.int64)
    return Preemption(classes, victims, covers, by_partition, room_to_suspend(jobs), *scratch)


def layers_suspended(preemption: Preemption) -> int:
    """Return how many suspended jobs may lie under a running one."""
    return len(np.unique(preemption.victims.sum(axis=0)[preemption.classes["suspends"]]))


def _reachable(edges: Flags) -> Flags:
    reach = edges.copy()
    for via in range(len(reach)):
        reach |= reach[:, via, None] & reach[via]
    return reach


@inner
def preempt_one(
    state: ClusterState,
    preemption: Preemption,
    rules: PassRules,
    pass_queue: PassQueue,
    partitions: Table,
    depth: int,
) -> bool:
    """Make a pass as if the victims were gone, and start its first job at their cost.

    It is a main pass of that `depth`, or with 0 one of backfill.
    """
    timeline, trial, jobs, now_s = state.timeline, state.trial, state.jobs, state.clock[0].now_s
    for kind in range(len(preemption.classes)):
        queue = preemption.queue[: _list_preemptors(state, preemption, kind)]
        lifted = preemption.lifted[: _lift_victims(state, preemption, kind) if len(queue) else 0]
        if len(lifted) == 0:
            continue
        pass_queue.cursor[0].least_tier = preemption.classes[kind].tier
        if depth:
            main_pass(timeline, trial, jobs, queue, rules, now_s, pass_queue, partitions, depth)
        else:
            backfill_pass(timeline, trial, jobs, queue, rules, now_s, pass_queue)
        pass_queue.cursor[0].least_tier, first = 0, 0
        while first < trial.size[0] and trial.slots[first].start_s > now_s:
            first += 1
        unbook(timeline, trial, min(first + 1, trial.size[0]))
        started = commit_trial(state)
        _put_back(state, preemption, lifted)
        if started:
            return True
    return False


@inner
def _list_preemptors(state: ClusterState, preemption: Preemption, kind: int) -> int:
    count, queue = 0, state.queue[waiting_span(state.clock)]
    for index in queue[: len(queue) * preemption.classes[kind].leads]:
        preemption.queue[count] = index
        covers = preemption.covers[state.facts[index].preempt_class, kind]
        count += covers and not state.jobs[index].het
    return count


@inner
def _class_running(state: ClusterState, preemption: Preemption, index: int) -> int:
    if preemption.by_partition:
        return int(
            state.timeline.candidate_partitions[state.booked.slots[index].candidate].partition
        )
    return int(state.facts[index].preempt_class)


@inner
def _lift_victims(state: ClusterState, preemption: Preemption, kind: int) -> int:
    """Take them off the timeline, and list them in the order in which Slurm spares them."""
    count = 0
    for index in state.running[: state.clock[0].running]:
        own = _class_running(state, preemption, index)
        if preemption.victims[kind, own] and not state.jobs[index].het:
            if preemption.classes[own].suspends:
                lend_cpus(state, preemption.suspended, index, variable(1))
            else:
                _apply_nodes(state, index, variable(1))
            rank = (preemption.classes[own].rank << 20) + state.jobs[index].nodes
            preemption.lifted[count] = -(rank * MOST_JOBS + index)
            count += 1
    merge_sort(preemption.lifted[:count], preemption.scratch)
    for position in range(count):
        preemption.lifted[position] = -preemption.lifted[position] % MOST_JOBS
    return count


@inner
def _apply_nodes(state: ClusterState, index: int, sign: int) -> None:
    """Its limits and licences stay taken, since Slurm preempts only for nodes."""
    timeline, slot = state.timeline, state.booked.slots[index]
    resources, intervals, stamps = timeline.resources, timeline.intervals, timeline.nodes.stamps
    for allocation in state.booked.allocations[slot.first_allocation : slot.end_allocation]:
        if resources[allocation.resource].is_node:
            adjust(resources, intervals, stamps, allocation, slot.from_s, slot.until_s, sign)


@inner
def _put_back(state: ClusterState, preemption: Preemption, lifted: Ints) -> None:
    """The CPUs of suspended jobs are in nobody's way."""
    suspended = preemption.suspended
    for index in lifted:
        if state.facts[index].end_s == NEVER:
            lend_cpus(state, suspended, index, variable(-1))
    lend_all(state, suspended, variable(1))
    for index in lifted:
        own = preemption.classes[_class_running(state, preemption, index)]
        if not own.suspends:
            stays = has_room(state, index, variable(TRES_KINDS))
            _apply_nodes(state, index, variable(-1))
            if not stays:
                _evict(state, index, own.cancels or state.jobs[index].no_requeue)
        elif state.facts[index].end_s < NEVER:
            if has_room(state, index, variable(CPUS + 1)):
                lend_cpus(state, suspended, index, variable(-1))
            else:
                suspend(state, suspended, index)
    lend_all(state, suspended, variable(-1))


@inner
def _evict(state: ClusterState, index: int, for_good: bool) -> None:
    clock, position, job, fact = state.clock[0], variable(0), state.jobs[index], state.facts[index]
    while state.running[position] != index:
        position += 1
    stop(state, position)
    fact.preemptions += 1
    if for_good:
        fact.end_s, state.finished[clock.finished] = clock.now_s, index
        clock.finished, clock.ended = clock.finished + 1, clock.ended + 1
        release_children(state, index)
    else:
        job.due_s, job.split = NEVER, True  # to the ledger it is a new job
        job.begin_s = fact.accrues_s = clock.now_s + REQUEUE_DELAY_S
        clock.restless_s = max(clock.restless_s, job.begin_s)
        enqueue(state, index)
