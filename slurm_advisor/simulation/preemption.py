"""Preemption by requeue: the victim loses its work and waits again."""

from slurm_advisor.backfill.plan import apply_slot
from slurm_advisor.backfill.slurm_pass import is_limited, start_now
from slurm_advisor.backfill.timeline import least_free
from slurm_advisor.compiled import Flags, Row, leaf, variable
from slurm_advisor.simulation.world import World, commit_trial, enqueue, stop
from slurm_advisor.tables import NEVER, RESOURCES


@leaf
def preempt(world: World, preempts: Flags, depth: int) -> int:
    """Start waiting jobs at the cost of running ones, and return how many.

    As in the main scheduler, the first job of a class that cannot start stops the rest of it.
    """
    clock, position, started, stopped = world.clock[0], 0, 0, 0
    now_s = clock.now_s
    while position < min(depth, clock.waiting):
        index = world.queue[position]
        kind = world.facts[index].preempt_class
        if is_limited(world.timeline, world.jobs[index], now_s):
            position += 1  # a limit is no reason to preempt, nor to hold up others
        elif stopped >> kind % 63 & 1 or not _displace(world, preempts[kind], index):
            stopped |= 1 << kind % 63
            position += 1
        else:
            started += 1
    return started


@leaf
def _displace(world: World, victims: Flags, index: int) -> bool:
    clock, timeline, booked = world.clock[0], world.timeline, world.booked
    running, may_preempt = world.running[: clock.running], False
    for is_victim in victims:
        may_preempt |= is_victim
    if not may_preempt:
        return False
    if start_now(timeline, world.trial, world.jobs, index, clock.now_s):
        commit_trial(world)  # an earlier victim left enough room
        return True
    for other in running:
        if victims[world.facts[other].preempt_class]:
            apply_slot(timeline, booked.shares, booked.slots[other], variable(1))
    fits = start_now(timeline, world.trial, world.jobs, index, clock.now_s)
    # Those that still fit beside it go back. The others are marked by having no start.
    for other in running:
        if victims[world.facts[other].preempt_class]:
            if not fits or _has_room(world, booked.slots[other]):
                apply_slot(timeline, booked.shares, booked.slots[other], variable(-1))
            else:
                world.jobs[other].start_s = NEVER
    _requeue_marked(world)
    commit_trial(world)
    return fits


@leaf
def _has_room(world: World, slot: Row) -> bool:
    now_s, timeline = world.clock[0].now_s, world.timeline
    for share in world.booked.shares[slot.first_share : slot.end_share]:
        lane = timeline.lanes[share.lane]
        for kind in range(RESOURCES):
            if least_free(lane, timeline.steps, now_s, now_s + 1, kind) < share.amounts[kind]:
                return False
    return True


@leaf
def _requeue_marked(world: World) -> None:
    position = variable(0)
    while position < world.clock[0].running:
        index = world.running[position]
        if world.jobs[index].start_s != NEVER:
            position += 1
            continue
        slot = world.booked.slots[index]
        slot.end_share = slot.first_share  # already given back
        stop(world, position)
        world.facts[index].preemptions += 1
        enqueue(world, index)
        position = variable(0)  # the heap has been reshuffled
