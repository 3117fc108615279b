"""Preemption by requeue: the victim loses its work and waits again."""

from slurm_advisor.compiled import Flags, Row, leaf, variable
from slurm_advisor.scheduler.backfill_plan import apply_slot
from slurm_advisor.scheduler.passes import is_limited, start_now
from slurm_advisor.scheduler.state import ClusterState, commit_trial, enqueue, stop
from slurm_advisor.scheduler.tables import NEVER, RESOURCES
from slurm_advisor.scheduler.timeline import least_free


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
        enqueue(state, index)
        position = variable(0)  # the heap has been reshuffled
