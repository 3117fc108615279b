"""The modelled cluster's state, and the three things that happen to a job."""

from math import exp
from typing import NamedTuple

import numpy as np

from slurm_advisor.backfill.plan import SLOT, Plan, apply_slot, make_plan, most_shares
from slurm_advisor.backfill.timeline import BEGINNING, Timeline, make_timeline
from slurm_advisor.compiled import Ints, Row, Table, leaf, variable
from slurm_advisor.simulation.workload import Workload
from slurm_advisor.tables import CPUS, NEVER, SHARE, record

_INDEX_BITS = 24
MOST_JOBS = 1 << _INDEX_BITS
_PRIORITY_BITS = 32

CLOCK = record(
    # How many jobs have arrived, wait, run and have ended.
    "now_s arrived waiting running finished "
    # When each scheduler next runs, or NEVER while it has no cause to.
    "main_s last_main_s full_main_s backfill_s "
    # When priorities are next set, and when the driver next gets its turn to advise.
    "calc_s poll_s "
    # When users were last ranked, and when a job last arrived or ended.
    "ranked_s event_s",
)
# `fixed_priority` is the part that neither age nor usage changes.
FACT = record("run_s end_s tier_rank preempt_class preemptions", floats="fixed_priority")
# `usage` is as of `settled_s`, in decayed CPU-seconds; `cpus` are in use now.
ACCOUNT = record("cpus settled_s", floats="usage fair_share")


class Weights(NamedTuple):
    age: float
    fair_share: float
    max_age_s: float
    decay_per_s: float


class World(NamedTuple):
    clock: Table  # one row
    timeline: Timeline  # running jobs until their limits
    trial: Plan  # the bookings of one pass
    booked: Plan  # a slot for each job, and room for its shares
    jobs: Table
    facts: Table  # what no scheduler may read
    queue: Ints  # waiting jobs, best first
    keys: Ints  # their sort keys
    running: Ints  # a heap, by end
    finished: Ints
    users: Table
    weights: Weights


def make_world(workload: Workload, weights: Weights, reservations: int) -> World:
    """Make an idle cluster on which at most `reservations` future starts are booked at once."""
    machine, count = workload.machine, len(workload.jobs)
    jobs = workload.jobs.take(np.arange(count))
    most_running = min(count, sum(node.cpus for node in workload.cluster.nodes))
    bookings = np.minimum(machine.lanes["amounts"][:, CPUS], most_running) + reservations + 1
    timeline = make_timeline(machine, np.zeros(0, SHARE), np.zeros(0, np.int64), jobs, bookings)
    trial = make_plan(timeline, jobs, min(count, most_running + reservations))
    slots = np.zeros(count, SLOT)
    shares = np.empty(_set_aside_shares(jobs, slots, len(machine.lanes)), SHARE)
    clock, facts = np.zeros(1, CLOCK), np.zeros(count, FACT)
    clock["now_s"] = clock["last_main_s"] = clock["ranked_s"] = BEGINNING
    for field in ("main_s", "full_main_s", "backfill_s", "calc_s", "poll_s"):
        clock[field] = NEVER
    facts["run_s"] = workload.true_runs_s
    facts["tier_rank"] = np.unique(-jobs["tier"], return_inverse=True)[1].clip(max=127)
    users = np.zeros(len(workload.users), ACCOUNT)
    users["fair_share"] = 1.0
    queue, keys, running, finished = np.zeros((4, count), np.int64)
    booked = Plan(slots, shares, np.zeros(1, np.int64))
    return World(
        clock, timeline, trial, booked, jobs, facts, queue, keys, running, finished, users, weights
    )


@leaf
def _set_aside_shares(jobs: Table, slots: Table, lanes: int) -> int:
    total = 0
    for index in range(len(jobs)):
        slot = slots[index]
        slot.job, slot.first_share, slot.end_share = index, total, total
        total += most_shares(jobs[index], lanes)
    return total


@leaf
def set_priority(job: Row, fact: Row, user: Row, weights: Weights, now_s: int) -> None:
    age = min(1.0, (now_s - job.eligible_s) / weights.max_age_s)
    job.fair_share = user.fair_share
    own = fact.fixed_priority + weights.age * age + weights.fair_share * user.fair_share
    job.priority = max(1, int(own))


@leaf
def sort_key(fact: Row, priority: int, index: int) -> int:
    """Pack tier, priority and age into one number. `index_of` gets the job back."""
    highest = (1 << _PRIORITY_BITS) - 1
    rank: int = (fact.tier_rank << _PRIORITY_BITS) + highest - min(priority, highest)
    return (rank << _INDEX_BITS) + index


def index_of(keys: Ints) -> Ints:
    return keys & (MOST_JOBS - 1)


@leaf
def enqueue(world: World, index: int) -> None:
    clock, job, fact = world.clock[0], world.jobs[index], world.facts[index]
    job.start_s = NEVER
    set_priority(job, fact, world.users[job.user], world.weights, clock.now_s)
    key, position = sort_key(fact, job.priority, index), clock.waiting
    while position and world.keys[position - 1] > key:
        world.keys[position] = world.keys[position - 1]
        world.queue[position] = world.queue[position - 1]
        position -= 1
    world.keys[position], world.queue[position] = key, index
    clock.waiting += 1


@leaf
def drop_started(world: World) -> None:
    clock, kept = world.clock[0], 0
    for position in range(clock.waiting):
        if world.jobs[world.queue[position]].start_s == NEVER:
            world.queue[kept], world.keys[kept] = world.queue[position], world.keys[position]
            kept += 1
    clock.waiting = kept


@leaf
def begin(world: World, index: int) -> None:
    """Start a job whose slot is already on the timeline."""
    clock, job, fact = world.clock[0], world.jobs[index], world.facts[index]
    job.start_s, job.factor, fact.end_s = clock.now_s, 0, clock.now_s + fact.run_s
    charge(world.users[job.user], world.weights, clock.now_s, job.cpus)
    clock.running += 1
    _place_in_heap(world.running, world.facts, clock.running, clock.running - 1, index)


@leaf
def stop(world: World, position: int) -> int:
    """Take the job at a position of the heap off its nodes, and return it."""
    clock, index = world.clock[0], int(world.running[position])
    job = world.jobs[index]
    apply_slot(world.timeline, world.booked.shares, world.booked.slots[index], variable(1))
    charge(world.users[job.user], world.weights, clock.now_s, -job.cpus)
    clock.running -= 1
    if position < clock.running:
        last = world.running[clock.running]
        _place_in_heap(world.running, world.facts, clock.running, position, last)
    return index


@leaf
def reorder_running(world: World) -> None:
    """Mend the heap after ends have changed."""
    for position in range(1, world.clock[0].running):
        _place_in_heap(world.running, world.facts, position + 1, position, world.running[position])


@leaf
def _place_in_heap(heap: Ints, facts: Table, size: int, hole: int, index: int) -> None:
    end_s = facts[index].end_s
    while hole and facts[heap[(hole - 1) // 2]].end_s > end_s:
        heap[hole], hole = heap[(hole - 1) // 2], (hole - 1) // 2
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and facts[heap[child + 1]].end_s < facts[heap[child]].end_s:
            child += 1
        if facts[heap[child]].end_s >= end_s:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = index


@leaf
def charge(user: Row, weights: Weights, now_s: int, more_cpus: int) -> None:
    """Bring a user's decayed usage up to now, then change the CPUs that they hold."""
    if user.usage or user.cpus:
        kept = exp(-weights.decay_per_s * (now_s - user.settled_s))
        user.usage = user.usage * kept + user.cpus * (1 - kept) / weights.decay_per_s
    user.settled_s = now_s
    user.cpus += more_cpus


@leaf
def next_event_s(world: World) -> int:
    clock, soonest_s = world.clock[0], NEVER
    if clock.arrived < len(world.jobs):
        soonest_s = world.jobs[clock.arrived].eligible_s
    if clock.running:
        soonest_s = min(soonest_s, world.facts[world.running[0]].end_s)
    return soonest_s


@leaf
def finish_due(world: World) -> int:
    """End the jobs whose time has come, and return how many."""
    clock = world.clock[0]
    before: int = clock.finished
    while clock.running and world.facts[world.running[0]].end_s <= clock.now_s:
        world.finished[clock.finished] = stop(world, variable(0))
        clock.finished += 1
    return int(clock.finished - before)


@leaf
def is_arrival_due(clock: Row, jobs: Table) -> bool:
    return bool(clock.arrived < len(jobs) and jobs[clock.arrived].eligible_s <= clock.now_s)


@leaf
def copy_slot(source: Plan, slot: Row, target: Plan) -> None:
    """Copy a slot and its shares to its job's own place."""
    kept = target.slots[slot.job]
    kept.start_s, kept.from_s, kept.until_s = slot.start_s, slot.from_s, slot.until_s
    kept.end_share = kept.first_share
    for share in range(slot.first_share, slot.end_share):
        target.shares[kept.end_share] = source.shares[share]
        kept.end_share += 1


@leaf
def commit_trial(world: World) -> int:
    """Start the jobs that a pass booked for now, forget its reservations, and count the starts."""
    started, trial = 0, world.trial
    for position in range(trial.size[0] - 1, -1, -1):
        slot = trial.slots[position]
        if slot.start_s > world.clock[0].now_s:
            apply_slot(world.timeline, trial.shares, slot, variable(1))
        else:
            copy_slot(trial, slot, world.booked)
            begin(world, slot.job)
            started += 1
    trial.size[0] = 0
    if started:
        drop_started(world)
    return started
