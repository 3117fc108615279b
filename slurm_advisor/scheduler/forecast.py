"""When jobs start if Slurm is given an order.

Slurm's own pass, by time limits, says who starts now. The rest follow in a conservative plan
by predicted run times, since Slurm plans afresh whenever a job ends.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Table, inner, kernel, variable
from slurm_advisor.scheduler.backfill_plan import (
    BackfillPlan,
    apply_slot,
    book_earliest,
    book_from,
    make_plan,
    open_slot,
    unbook,
)
from slurm_advisor.scheduler.line import Line, make_line, places_of
from slurm_advisor.scheduler.passes import backfill_pass
from slurm_advisor.scheduler.sorting import filled
from slurm_advisor.scheduler.tables import NEVER, PassRules, Queue
from slurm_advisor.scheduler.timeline import Timeline, make_timeline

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
    line: Line


@kernel
def make_forecaster(queue: Queue, jobs: Table) -> Forecaster:
    count, places = len(jobs), places_of(jobs)
    bookings = filled(len(queue.machine.lanes), places)
    ends_s = np.empty(len(queue.running), np.int64)
    limit_ends_s = np.empty(len(queue.running), np.int64)
    for index in range(len(ends_s)):
        job = queue.running[index]
        ends_s[index], limit_end_s = job.start_s + job.run_s, job.start_s + job.limit_s
        limit_ends_s[index] = limit_end_s if limit_end_s > queue.now_s else queue.now_s + _OVERRUN_S
    timeline = make_timeline(queue.machine, queue.held, ends_s, jobs, bookings)
    by_limits = make_timeline(queue.machine, queue.held, limit_ends_s, jobs, bookings)
    plan, slurm_pass = make_plan(timeline, jobs, count), make_plan(by_limits, jobs, places)
    line = make_line(jobs, len(queue.users), len(queue.machine.partitions), queue.rules)
    return Forecaster(timeline, plan, by_limits, slurm_pass, line)


@kernel
def forecast(
    forecaster: Forecaster, jobs: Table, order: Ints, rules: PassRules, now_s: int
) -> Ints:
    """Return each job's expected start, or NEVER."""
    timeline, plan, by_limits, slurm_pass, line = forecaster
    backfill_pass(by_limits, slurm_pass, jobs, order, rules, now_s, line)
    starts_s = filled(len(jobs), variable(_UNPLANNED))
    unbook(timeline, plan, variable(0))
    for started in slurm_pass.slots[: slurm_pass.size[0]]:
        if started.start_s == now_s:
            slot = open_slot(plan, started.job, now_s, jobs[started.job].run_s, now_s)
            for share in range(started.first_share, started.end_share):
                plan.shares[slot.end_share] = slurm_pass.shares[share]
                slot.end_share += 1
            apply_slot(timeline, plan.shares, slot, variable(-1))
            starts_s[started.job] = now_s
    unbook(by_limits, slurm_pass, variable(0))
    from_s = now_s
    for last in (False, True):  # one that gets no reservation takes what the others leave
        for index in order:
            job = jobs[index]
            is_last = job.never_reserves or job.priority + job.factor < job.threshold
            if starts_s[index] == _UNPLANNED and is_last == last:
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
