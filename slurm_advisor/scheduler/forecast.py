"""When jobs start if Slurm is given an order.

Slurm's own pass, by time limits, says who starts now. The rest follow in a conservative plan
by predicted run times, since Slurm plans afresh whenever a job ends.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inner, kernel, variable
from slurm_advisor.scheduler.backfill_pass import backfill_pass
from slurm_advisor.scheduler.backfill_plan import (
    BackfillPlan,
    apply_slot,
    book_earliest,
    book_from,
    make_plan,
    open_slot,
    unbook,
)
from slurm_advisor.scheduler.het_jobs import book_parts
from slurm_advisor.scheduler.pass_queue import PassQueue, make_pass_queue, places_of
from slurm_advisor.scheduler.sorting import filled
from slurm_advisor.scheduler.tables import NEVER, PassRules, Queue
from slurm_advisor.scheduler.timeline import Timeline, make_timeline

BY_LIMITS = np.inf
_UNPLANNED = -1
_OVERRUN_S = 60  # how much longer we expect of a job that is past its limit
# A job that fits now by predictions, but not by limits, is held back by a reservation ahead of it.
# To forecast it for now would hide the gain of lifting it.
_HELD_BACK_S = 1800


class Forecaster(NamedTuple):
    """`timeline` and `plan` hold the latest forecast."""

    timeline: Timeline
    plan: BackfillPlan
    by_limits: Timeline
    slurm_pass: BackfillPlan
    pass_queue: PassQueue


@kernel
def timeline_of(queue: Queue, jobs: Table, bookings: int, caution: float) -> Timeline:
    """Lay out the running jobs, with room to book some of `jobs`.

    Each ends `caution` standard deviations after its predicted mean, or else BY_LIMITS.
    """
    ends_s = np.empty(len(queue.running), np.int64)
    for index in range(len(ends_s)):
        job = queue.running[index]
        end_s = job.start_s + (job.limit_s if caution == BY_LIMITS else _cautious_s(job, caution))
        ends_s[index] = end_s if end_s > queue.now_s else queue.now_s + _OVERRUN_S
    room = filled(len(queue.machine.resources), bookings)
    return make_timeline(queue.machine, queue.allocated, ends_s, jobs, room)


@inner
def _cautious_s(job: Row, caution: float) -> int:
    return int(max(1, min(job.limit_s, job.run_s + caution * job.deviation_s)))


@kernel
def make_forecaster(queue: Queue, jobs: Table) -> Forecaster:
    count, places = len(jobs), places_of(jobs)
    timeline = timeline_of(queue, jobs, places, 0.0)
    by_limits = timeline_of(queue, jobs, places, BY_LIMITS)
    plan, slurm_pass = make_plan(timeline, jobs, count), make_plan(by_limits, jobs, places)
    pass_queue = make_pass_queue(jobs, len(queue.users), len(queue.machine.partitions), queue.rules)
    return Forecaster(timeline, plan, by_limits, slurm_pass, pass_queue)


@kernel
def forecast(
    forecaster: Forecaster, jobs: Table, order: Ints, rules: PassRules, now_s: int
) -> Ints:
    """Return each job's expected start, or NEVER."""
    timeline, plan, by_limits, slurm_pass, pass_queue = forecaster
    backfill_pass(by_limits, slurm_pass, jobs, order, rules, now_s, pass_queue)
    starts_s = filled(len(jobs), variable(_UNPLANNED))
    unbook(timeline, plan, variable(0))
    for started in slurm_pass.slots[: slurm_pass.size[0]]:
        if started.start_s == now_s:
            run_s = jobs[started.job].run_s
            if jobs[started.job].time_min_s:
                run_s = min(run_s, started.until_s - now_s)
            slot = open_slot(plan, started.job, now_s, run_s, now_s)
            for allocation in range(started.first_allocation, started.end_allocation):
                plan.allocations[slot.end_allocation] = slurm_pass.allocations[allocation]
                slot.end_allocation += 1
            apply_slot(timeline, plan.allocations, slot, variable(-1))
            starts_s[started.job] = now_s
    unbook(by_limits, slurm_pass, variable(0))
    from_s = now_s
    for last in (False, True):  # one that gets no reservation takes what the others leave
        for index in order:
            job = jobs[index]
            is_last = job.never_reserves or job.priority + job.factor < job.threshold
            if starts_s[index] == _UNPLANNED and is_last == last:
                if job.het:
                    book_parts(timeline, plan, jobs, order, job.het, now_s, starts_s)
                else:
                    starts_s[index] = _book_later(timeline, plan, jobs, index, now_s, from_s)
                if now_s < starts_s[index] < NEVER:
                    from_s = now_s + _HELD_BACK_S
    return starts_s


@inner
def _book_later(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, index: int, now_s: int, from_s: int
) -> int:
    """Book a job that Slurm's pass has not started. If it has room now, not before `from_s`."""
    start_s = book_earliest(timeline, plan, jobs, index, now_s)
    if start_s == now_s < from_s:
        unbook(timeline, plan, plan.size[0] - 1)
        return book_from(timeline, plan, jobs, index, now_s, from_s)
    return start_s
