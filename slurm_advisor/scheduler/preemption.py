"""Preemption by requeue, where the victim loses its work and waits again, and by cancel."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Row, Table, inner, leaf, variable
from slurm_advisor.model.cluster import Cluster, Scheduler
from slurm_advisor.scheduler.backfill_plan import unbook
from slurm_advisor.scheduler.line import Line
from slurm_advisor.scheduler.passes import backfill_pass, main_pass
from slurm_advisor.scheduler.sorting import shell_sort
from slurm_advisor.scheduler.state import (
    MOST_JOBS,
    ClusterState,
    commit_trial,
    enqueue,
    release_children,
    stop,
)
from slurm_advisor.scheduler.tables import NEVER, RESOURCES, PassRules, record
from slurm_advisor.scheduler.timeline import adjust, least_free

REQUEUE_DELAY_S = 121  # Slurm lets the job's credential expire first
_CLASS = record("rank tier", flags="cancels leads")


class Preemption(NamedTuple):
    """A *class* is a partition, or else a QOS. Of classes with the same victims, one `leads`."""

    classes: Table
    victims: Flags  # by the classes of the waiting job and of the running one
    covers: Flags  # whether the first class may preempt all that the second may
    by_partition: bool
    queue: Ints  # from here on, scratch space
    lifted: Ints


_NO_PAIRS, _NO_JOBS = np.zeros((0, 0), bool), np.zeros(0, np.int64)
NO_PREEMPTION = Preemption(np.zeros(0, _CLASS), _NO_PAIRS, _NO_PAIRS, False, _NO_JOBS, _NO_JOBS)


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
    victims &= ["requeue" in mode or "cancel" in mode for mode in modes]
    if not (scheduler.preempt_type and victims.any()):
        return NO_PREEMPTION
    classes = np.zeros(len(ranks), _CLASS)
    classes["rank"] = np.unique(ranks, return_inverse=True)[1]
    classes["cancels"] = ["cancel" in mode for mode in modes]
    by_rank = ranks.argsort(kind="stable")
    leaders = by_rank[np.unique(victims[by_rank], axis=0, return_index=True)[1]]
    classes["tier"], classes["leads"][leaders] = ranks * by_partition, victims[leaders].any(axis=1)
    covers = np.asarray((victims[:, None] >= victims).all(axis=2))
    return Preemption(classes, victims, covers, by_partition, *np.zeros((2, jobs), np.int64))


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
    line: Line,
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
        line.cursor[0].least_tier = preemption.classes[kind].tier
        if depth:
            main_pass(timeline, trial, jobs, queue, rules, now_s, line, partitions, depth)
        else:
            backfill_pass(timeline, trial, jobs, queue, rules, now_s, line)
        line.cursor[0].least_tier, first = 0, 0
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
    count = 0
    for index in state.queue[: state.clock[0].waiting * preemption.classes[kind].leads]:
        preemption.queue[count] = index
        count += preemption.covers[state.facts[index].preempt_class, kind]
    return count


@inner
def _class_running(state: ClusterState, preemption: Preemption, index: int) -> int:
    if preemption.by_partition:
        return int(state.timeline.options[state.booked.slots[index].option].partition)
    return int(state.facts[index].preempt_class)


@inner
def _lift_victims(state: ClusterState, preemption: Preemption, kind: int) -> int:
    """Take them off the timeline, and list them in the order in which Slurm spares them."""
    count = 0
    for index in state.running[: state.clock[0].running]:
        own = _class_running(state, preemption, index)
        if preemption.victims[kind, own]:
            _apply_nodes(state, index, variable(1))
            rank = (preemption.classes[own].rank << 20) + state.jobs[index].nodes
            preemption.lifted[count] = -(rank * MOST_JOBS + index)
            count += 1
    shell_sort(preemption.lifted[:count])
    for position in range(count):
        preemption.lifted[position] = -preemption.lifted[position] % MOST_JOBS
    return count


@inner
def _apply_nodes(state: ClusterState, index: int, sign: int) -> None:
    """Its limits and licences stay taken, since Slurm preempts only for nodes."""
    timeline, slot = state.timeline, state.booked.slots[index]
    for share in state.booked.shares[slot.first_share : slot.end_share]:
        lane = timeline.lanes[share.lane]
        if lane.is_node:
            adjust(lane, timeline.steps, slot.from_s, slot.until_s, share, sign)


@inner
def _put_back(state: ClusterState, preemption: Preemption, lifted: Ints) -> None:
    clock, booked = state.clock[0], state.booked
    for index in lifted:
        stays = _has_room(state, booked.slots[index])
        _apply_nodes(state, index, variable(-1))
        if stays:
            continue
        position, job, fact = variable(0), state.jobs[index], state.facts[index]
        while state.running[position] != index:
            position += 1
        stop(state, position)
        fact.preemptions += 1
        if preemption.classes[_class_running(state, preemption, index)].cancels:
            fact.end_s, state.finished[clock.finished] = clock.now_s, index
            clock.finished, clock.ended = clock.finished + 1, clock.ended + 1
            release_children(state, index)
        else:
            job.due_s, job.split = NEVER, True  # to the ledger it is a new job
            job.begin_s = fact.accrues_s = clock.now_s + REQUEUE_DELAY_S
            clock.restless_s = max(clock.restless_s, job.begin_s)
            enqueue(state, index)


@leaf
def _has_room(state: ClusterState, slot: Row) -> bool:
    now_s, timeline = state.clock[0].now_s, state.timeline
    for share in state.booked.shares[slot.first_share : slot.end_share]:
        lane = timeline.lanes[share.lane]
        for kind in range(RESOURCES * lane.is_node):
            if least_free(lane, timeline.steps, now_s, now_s + 1, kind) < share.amounts[kind]:
                return False
    return True
