"""Play Slurm's passes forward until one job starts. They go by limits; jobs end when told."""

import numpy as np

from slurm_advisor.compiled import Ints, Table, inner, leaf, variable
from slurm_advisor.scheduler.backfill_plan import (
    SLOT,
    BackfillPlan,
    apply_slot,
    make_plan,
    open_slot,
)
from slurm_advisor.scheduler.passes import backfill_pass, main_pass
from slurm_advisor.scheduler.tables import CPUS, NEVER, PassRules, Queue
from slurm_advisor.scheduler.timeline import BEGINNING, Timeline, make_timeline

UNDECIDED = -1
_OVERRUN_S = 60  # how much longer we expect of a job that is past its limit


def starts_now(queue: Queue, target: int) -> bool:
    """Say whether Slurm's next pass over `queue.pending`, in that order, starts this row."""
    jobs, now_s = queue.pending, queue.now_s
    timeline, plan = _by_limits(queue)
    order = np.arange(target + 1)
    if queue.rules.depth:
        backfill_pass(timeline, plan, jobs, order, queue.rules, now_s, *_scratch(queue))
    else:
        main_pass(timeline, plan, jobs, order, queue.machine.partitions.copy(), now_s)
    slots = plan.slots[: plan.size[0]]
    return bool(((slots["job"] == target) & (slots["start_s"] == now_s)).any())


def play(queue: Queue, target: int, passes: int) -> int:
    """Return a row's start if each job runs its `run_s`; NEVER; or UNDECIDED after `passes`."""
    jobs, running, held = queue.pending, queue.running, queue.held
    timeline, trial = _by_limits(queue)
    slots = np.zeros(len(running) + len(jobs), SLOT)
    bounds = held["job"].searchsorted(np.arange(len(running) + 1))
    first = slots[: len(running)]
    first["from_s"], first["until_s"] = BEGINNING, _limit_ends_s(queue)
    first["first_share"], first["end_share"] = bounds[:-1], bounds[1:]
    booked = BackfillPlan(
        slots, np.concatenate((held, trial.shares), dtype=held.dtype), np.array([len(running)])
    )
    ends_s = np.full(len(slots), NEVER)
    ends_s[: len(running)] = np.minimum(running["start_s"] + running["run_s"], first["until_s"])
    jobs["start_s"] = NEVER
    order, partitions = np.arange(len(jobs)), queue.machine.partitions.copy()
    tables = (timeline, trial, booked, ends_s, jobs, order, partitions)
    reopenings_s, (tested, counts) = np.unique(queue.machine.closures["end_s"]), _scratch(queue)
    return _play(*tables, reopenings_s, queue.rules, queue.now_s, target, passes, tested, counts)


def _limit_ends_s(queue: Queue) -> Ints:
    ends_s = queue.running["start_s"] + queue.running["limit_s"]
    return np.where(ends_s > queue.now_s, ends_s, queue.now_s + _OVERRUN_S)


def _by_limits(queue: Queue) -> tuple[Timeline, BackfillPlan]:
    count, machine = len(queue.pending), queue.machine
    bookings = np.minimum(machine.lanes["amounts"][:, CPUS] + queue.rules.reservations, count) + 1
    timeline = make_timeline(machine, queue.held, _limit_ends_s(queue), queue.pending, bookings)
    return timeline, make_plan(timeline, queue.pending, count)


def _scratch(queue: Queue) -> tuple[Ints, Ints]:
    return np.empty(len(queue.pending), np.int64), np.zeros(len(queue.users), np.int64)


@leaf
def _play(
    timeline: Timeline,
    trial: BackfillPlan,
    booked: BackfillPlan,
    ends_s: Ints,
    jobs: Table,
    order: Ints,
    partitions: Table,
    reopenings_s: Ints,
    rules: PassRules,
    now_s: int,
    target: int,
    passes: int,
    tested: Ints,
    user_counts: Ints,
) -> int:
    for _ in range(passes):
        main_pass(timeline, trial, jobs, order, partitions, now_s)
        order = order[: _commit(timeline, trial, booked, ends_s, jobs, order, now_s)]
        backfill_pass(timeline, trial, jobs, order, rules, now_s, tested, user_counts)
        order = order[: _commit(timeline, trial, booked, ends_s, jobs, order, now_s)]
        if jobs[target].start_s < NEVER:
            return now_s
        now_s = _next_end(timeline, booked, ends_s, reopenings_s, now_s)
        if now_s == NEVER:
            return NEVER
    return UNDECIDED


@inner
def _commit(
    timeline: Timeline,
    trial: BackfillPlan,
    booked: BackfillPlan,
    ends_s: Ints,
    jobs: Table,
    order: Ints,
    now_s: int,
) -> int:
    """Start what a pass booked for now, forget the rest, and return how many still wait."""
    for position in range(trial.size[0] - 1, -1, -1):
        tried = trial.slots[position]
        if tried.start_s > now_s:
            apply_slot(timeline, trial.shares, tried, variable(1))
            continue
        job = jobs[tried.job]
        job.start_s, ends_s[booked.size[0]] = now_s, now_s + job.run_s
        slot = open_slot(booked, tried.job, now_s, job.limit_s, now_s)
        for share in range(tried.first_share, tried.end_share):
            booked.shares[slot.end_share] = trial.shares[share]
            slot.end_share += 1
    trial.size[0] = waiting = 0
    for index in order:
        if jobs[index].start_s == NEVER:
            order[waiting] = index
            waiting += 1
    return waiting


@inner
def _next_end(
    timeline: Timeline, booked: BackfillPlan, ends_s: Ints, reopenings_s: Ints, now_s: int
) -> int:
    """Go to the next end of a job or of a reservation, and free what ends then."""
    next_s = NEVER
    for end_s in reopenings_s:
        if end_s > now_s:
            next_s = min(next_s, end_s)
    for index in range(booked.size[0]):
        next_s = min(next_s, ends_s[index])
    for index in range(booked.size[0]):
        if ends_s[index] == next_s < NEVER:
            apply_slot(timeline, booked.shares, booked.slots[index], variable(1))
            ends_s[index] = NEVER
    return next_s
