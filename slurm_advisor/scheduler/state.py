"""The modelled cluster's state, and the three things that happen to a job."""

from math import expm1
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inner, leaf, plain, variable
from slurm_advisor.scheduler.accrual import NO_ACCRUAL, Accrual, ask_to_accrue, pass_accrual_on
from slurm_advisor.scheduler.backfill_plan import (
    SLOT,
    BackfillPlan,
    apply_slot,
    make_plan,
    most_allocations,
)
from slurm_advisor.scheduler.pass_queue import places_of
from slurm_advisor.scheduler.tables import (
    ALLOCATION,
    BEGINNING,
    CPUS,
    NEVER,
    NO_LINKS,
    Machine,
    record,
)
from slurm_advisor.scheduler.timeline import Timeline, make_timeline

_INDEX_BITS = 24
MOST_JOBS = 1 << _INDEX_BITS
_PRIORITY_BITS = 32
_NOTHING_ALLOCATED = np.zeros(0, ALLOCATION)
DEPENDENT = NEVER - 1  # the start of a job that has been submitted, and waits for others

CLOCK = record(
    # How many jobs have arrived, wait, run and have ended.
    "now_s arrived waiting running finished "
    # When each scheduler next runs, or NEVER while it has no cause to.
    "main_s last_main_s full_main_s backfill_s "
    # When priorities are next set, and when the driver next gets its turn to advise.
    "calc_s poll_s "
    # When users were last ranked, and when a job last arrived or ended.
    "ranked_s event_s "
    # When a hook wants its turn, and a job at whose start the loop ends, or -1.
    "alarm_s watched "
    # Until when time alone may let a job start, so that the passes have to go on.
    "restless_s "
    # The last phase made in this moment, its pass's depth, and its starts and ends so far.
    "phase depth started ended "
    # Where the waiting jobs begin in the queue. They leave at its head, so that moves.
    "head "
    # How many running jobs are suspended, and up to when that has been counted.
    "suspended tended_s",
)
# `fixed_priority` is the part that neither age nor usage changes. Age counts from `accrues_s`.
# `unmet` counts the jobs that it still waits for. One that was `cancelled` only ever waited.
# One that is `ageless` is `in_line` at its first cap on accrual. While it is suspended it has
# `left_s` to run, and its `end_s` is NEVER.
FACT = record(
    "run_s end_s tier_rank preempt_class preemptions unmet first_link accrues_s rate "
    "first_cap end_cap next_in_line suspensions suspended_s left_s",
    floats="fixed_priority usage_factor",
    flags="cancelled ageless in_line",
)
# `usage` is as of `settled_s`, in decayed billing-seconds. `rate` is the bill of what runs now.
ACCOUNT = record("rate settled_s", floats="usage fair_share")
_RATE_UNIT = 1024  # rates are whole numbers, so that they return to exactly zero


class PriorityWeights(NamedTuple):
    age: float
    fair_share: float
    max_age_s: float
    decay_per_s: float


class ClusterState(NamedTuple):
    clock: Table  # one row
    timeline: Timeline  # running jobs until their limits
    trial: BackfillPlan  # the bookings of one pass
    booked: BackfillPlan  # a slot for each job, and room for its allocations
    jobs: Table
    facts: Table  # what no scheduler may read
    links: Table  # by parent
    queue: Ints  # waiting jobs, best first: see `waiting_span`
    keys: Ints  # their sort keys
    running: Ints  # a heap, by end
    finished: Ints
    users: Table
    weights: PriorityWeights
    accrual: Accrual


def make_state(
    machine: Machine,
    jobs: Table,
    runs_s: Ints,
    weights: PriorityWeights,
    reservations: int,
    links: Table = NO_LINKS,
    allocated: Table = _NOTHING_ALLOCATED,
) -> ClusterState:
    """Make a cluster on which at most `reservations` future starts are booked at once.

    `jobs` are in order of arrival. Those that `allocated` names come first, and run already.
    """
    count, resources, jobs = len(jobs), machine.resources, jobs.copy()
    cpus = resources["amounts"][:, CPUS]
    most_running = min(count, int(cpus[resources["is_node"]].sum()))
    bookings = np.minimum(cpus, most_running) + reservations + 1
    timeline = make_timeline(machine, allocated, jobs["start_s"] + jobs["limit_s"], jobs, bookings)
    trial = make_plan(timeline, jobs, min(places_of(jobs), most_running + reservations))
    slots = np.zeros(count, SLOT)
    allocations = np.empty(
        _set_aside_allocations(jobs, slots, len(resources), len(allocated)), ALLOCATION
    )
    clock, facts = np.zeros(1, CLOCK), np.zeros(count, FACT)
    clock["now_s"] = clock["last_main_s"] = clock["ranked_s"] = BEGINNING
    for field in ("main_s", "full_main_s", "backfill_s", "calc_s", "poll_s", "alarm_s"):
        clock[field] = NEVER
    clock["watched"] = -1
    clock["restless_s"] = NEVER if resources["counts_minutes"].any() else BEGINNING
    facts["run_s"], facts["accrues_s"], facts["usage_factor"] = runs_s, jobs["eligible_s"], 1
    facts["tier_rank"] = np.unique(-jobs["tier"], return_inverse=True)[1].clip(max=127)
    links = np.sort(links, order="parent", kind="stable")
    facts["unmet"] = np.bincount(links["child"], minlength=count)
    facts["first_link"] = links["parent"].searchsorted(np.arange(count))
    users = np.zeros(jobs["user"].max() + 1, ACCOUNT)
    users["fair_share"] = 1.0
    queue, keys, running, finished = np.zeros((4, count), np.int64)
    booked = BackfillPlan(slots, allocations, np.zeros(1, np.int64))
    tables = (jobs, facts, links, queue, keys, running, finished, users)
    state = ClusterState(clock, timeline, trial, booked, *tables, weights, NO_ACCRUAL)
    if len(allocated):
        _resume(state, allocated)
    return state


def _resume(state: ClusterState, allocated: Table) -> None:
    count = int(allocated["job"][-1]) + 1
    jobs, slots, facts = state.jobs[:count], state.booked.slots[:count], state.facts[:count]
    state.booked.allocations[: len(allocated)] = allocated
    bounds = allocated["job"].searchsorted(np.arange(count + 1))
    slots["first_allocation"], slots["end_allocation"] = bounds[:-1], bounds[1:]
    slots["start_s"], slots["from_s"] = jobs["start_s"], BEGINNING
    slots["until_s"] = jobs["start_s"] + jobs["limit_s"]
    facts["end_s"] = jobs["start_s"] + facts["run_s"]
    state.running[:count] = facts["end_s"].argsort(kind="stable")  # which is a heap
    state.clock["arrived"] = state.clock["running"] = count


@leaf
def _set_aside_allocations(jobs: Table, slots: Table, resources: int, total: int) -> int:
    for index in range(len(jobs)):
        slot = slots[index]
        slot.job, slot.first_allocation, slot.end_allocation = index, total, total
        total += most_allocations(jobs[index], resources)
    return total


@leaf
def set_priority(job: Row, fact: Row, user: Row, weights: PriorityWeights, now_s: int) -> None:
    age = 0.0 if fact.ageless else min(1.0, max(0, now_s - fact.accrues_s) / weights.max_age_s)
    job.fair_share = user.fair_share
    own = fact.fixed_priority + weights.age * age + weights.fair_share * user.fair_share
    job.priority = max(1, int(min(own, 2.0**_PRIORITY_BITS - 1)))


@leaf
def sort_key(fact: Row, priority: int, index: int) -> int:
    """Pack tier, priority and age into one number."""
    highest = (1 << _PRIORITY_BITS) - 1
    rank: int = (fact.tier_rank << _PRIORITY_BITS) + highest - min(priority, highest)
    return (rank << _INDEX_BITS) + index


@leaf
def enqueue(state: ClusterState, index: int) -> None:
    clock, job, fact = state.clock[0], state.jobs[index], state.facts[index]
    job.start_s = NEVER
    if fact.end_cap > fact.first_cap:
        ask_to_accrue(state.accrual, state.jobs, state.facts, index)
    set_priority(job, fact, state.users[job.user], state.weights, clock.now_s)
    key, first, end = sort_key(fact, job.priority, index), clock.head, clock.head + clock.waiting
    is_near_head = clock.waiting and key < state.keys[(first + end) // 2]
    if first and (is_near_head or end == len(state.queue)):
        position = first + _keys_below(state.keys[first:end], key) - 1
        _move_down(state.keys[first - 1 : position + 1])
        _move_down(state.queue[first - 1 : position + 1])
        clock.head -= 1
    else:
        position = first + _keys_below(state.keys[first:end], key)
        _move_up(state.keys[position : end + 1])
        _move_up(state.queue[position : end + 1])
    state.keys[position], state.queue[position] = key, index
    clock.waiting += 1


@inner
def _keys_below(keys: Ints, key: int) -> int:
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if keys[middle] > key else (middle + 1, high)
    return low


@inner
def _move_down(values: Ints) -> None:
    for at in range(len(values) - 1):
        values[np.uint64(at)] = values[np.uint64(at + 1)]


@inner
def _move_up(values: Ints) -> None:
    for at in range(len(values) - 1, 0, -1):
        values[np.uint64(at)] = values[np.uint64(at - 1)]


@plain
def waiting_span(clocks: Table) -> slice:
    """Return where the waiting jobs lie in the queue, and their keys."""
    clock = clocks[0]
    return slice(clock["head"], clock["head"] + clock["waiting"])


@inner
def admit(state: ClusterState, ended: int) -> None:
    """Queue the jobs that arrive now, and those that waited for the last `ended` to finish."""
    clock, jobs, facts = state.clock[0], state.jobs, state.facts
    while is_arrival_due(clock, jobs):
        jobs[clock.arrived].start_s = DEPENDENT
        if not facts[clock.arrived].unmet:
            enqueue(state, clock.arrived)
        clock.arrived += 1
    for parent in state.finished[clock.finished - ended : clock.finished]:
        release_children(state, parent)


@inner
def release_children(state: ClusterState, parent: int) -> None:
    clock = state.clock[0]
    for link in state.links[state.facts[parent].first_link :]:
        if link.parent != parent:
            break
        fact = state.facts[link.child]
        fact.unmet -= 1
        if not fact.unmet and link.child < clock.arrived:
            state.jobs[link.child].eligible_s = fact.accrues_s = clock.now_s  # as in Slurm
            enqueue(state, link.child)


@leaf
def drop_started(state: ClusterState, count: int) -> None:
    """Take out of the queue the `count` jobs that wait no more."""
    clock, found = state.clock[0], 0
    end = clock.head
    while found < count:
        found, end = found + (state.jobs[state.queue[end]].start_s != NEVER), end + 1
    for index in state.queue[clock.head : end if len(state.accrual.caps) else 0]:
        if state.jobs[index].start_s != NEVER and not state.facts[index].ageless:
            pass_accrual_on(state.accrual, state.jobs, state.facts, index, clock.now_s)
    for position in range(end - 1, clock.head - 1, -1):
        if state.jobs[state.queue[position]].start_s == NEVER:
            end -= 1
            state.queue[end], state.keys[end] = state.queue[position], state.keys[position]
    clock.head, clock.waiting = end, clock.waiting - count


@leaf
def begin(state: ClusterState, index: int) -> None:
    """Start a job whose slot is already on the timeline."""
    clock, job, fact = state.clock[0], state.jobs[index], state.facts[index]
    slot = state.booked.slots[index]
    job.start_s, job.factor, fact.end_s = clock.now_s, 0, clock.now_s + fact.run_s
    if job.time_min_s:
        job.limit_s, fact.end_s = slot.until_s - clock.now_s, min(fact.end_s, slot.until_s)
    fact.rate = int(
        state.timeline.candidate_partitions[slot.candidate].billing * fact.usage_factor * _RATE_UNIT
    )
    charge(state.users[job.user], state.weights, clock.now_s, fact.rate)
    clock.running += 1
    _place_in_heap(state.running, state.facts, clock.running, clock.running - 1, index)


@leaf
def stop(state: ClusterState, position: int) -> int:
    """Take the job at a position of the heap off its nodes, and return it."""
    clock, index = state.clock[0], int(state.running[position])
    job = state.jobs[index]
    apply_slot(state.timeline, state.booked.allocations, state.booked.slots[index], variable(1))
    charge(state.users[job.user], state.weights, clock.now_s, -state.facts[index].rate)
    clock.running -= 1
    if position < clock.running:
        last = state.running[clock.running]
        _place_in_heap(state.running, state.facts, clock.running, position, last)
    return index


@leaf
def reorder_running(state: ClusterState) -> None:
    """Mend the heap after ends have changed."""
    for position in range(1, state.clock[0].running):
        _place_in_heap(state.running, state.facts, position + 1, position, state.running[position])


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
def charge(user: Row, weights: PriorityWeights, now_s: int, more: int) -> None:
    """Bring a user's decayed usage up to now, then change the rate at which it grows."""
    if user.usage or user.rate:
        lost = -expm1(-weights.decay_per_s * (now_s - user.settled_s))
        user.usage += (user.rate / _RATE_UNIT / weights.decay_per_s - user.usage) * lost
    user.settled_s = now_s
    user.rate += more


@leaf
def next_event_s(state: ClusterState) -> int:
    clock = state.clock[0]
    soonest_s: int = clock.alarm_s
    if clock.arrived < len(state.jobs):
        soonest_s = min(soonest_s, state.jobs[clock.arrived].eligible_s)
    if clock.running:
        soonest_s = min(soonest_s, state.facts[state.running[0]].end_s)
    return soonest_s


@leaf
def finish_due(state: ClusterState) -> int:
    """End the jobs whose time has come, and return how many."""
    clock = state.clock[0]
    before: int = clock.finished
    while clock.running and state.facts[state.running[0]].end_s <= clock.now_s:
        state.finished[clock.finished] = stop(state, variable(0))
        clock.finished += 1
    return int(clock.finished - before)


@leaf
def is_arrival_due(clock: Row, jobs: Table) -> bool:
    return bool(clock.arrived < len(jobs) and jobs[clock.arrived].eligible_s <= clock.now_s)


@leaf
def copy_slot(source: BackfillPlan, slot: Row, target: BackfillPlan) -> None:
    """Copy a slot and its allocations to its job's own place."""
    kept = target.slots[slot.job]
    kept.start_s, kept.from_s, kept.until_s = slot.start_s, slot.from_s, slot.until_s
    kept.candidate, kept.end_allocation = slot.candidate, kept.first_allocation
    for allocation in range(slot.first_allocation, slot.end_allocation):
        target.allocations[kept.end_allocation] = source.allocations[allocation]
        kept.end_allocation += 1


@leaf
def commit_trial(state: ClusterState) -> int:
    """Start the jobs that a pass booked for now, forget its reservations, and count the starts."""
    started, trial = 0, state.trial
    for position in range(trial.size[0] - 1, -1, -1):
        slot = trial.slots[position]
        if slot.start_s > state.clock[0].now_s:
            apply_slot(state.timeline, trial.allocations, slot, variable(1))
        else:
            copy_slot(trial, slot, state.booked)
            begin(state, slot.job)
            started += 1
    trial.size[0] = 0
    if started:
        drop_started(state, started)
    return started
