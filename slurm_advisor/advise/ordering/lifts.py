"""Choose the factors for a round's order, and write no more of them than changes who starts."""

import numpy as np

from slurm_advisor.advise.ordering.bounds import Bounds
from slurm_advisor.advise.ordering.factors import are_allowed, ceilings_of, factors_for, order_under
from slurm_advisor.advise.ordering.precedence import legalize
from slurm_advisor.compiled import Flags, Floats, Ints, Table, inner, kernel, variable
from slurm_advisor.model.marks import FACTOR_STEP
from slurm_advisor.scheduler.backfill_pass import backfill_pass
from slurm_advisor.scheduler.backfill_plan import make_plan, unbook
from slurm_advisor.scheduler.forecast import BY_LIMITS, timeline_of
from slurm_advisor.scheduler.pass_queue import make_pass_queue, places_of
from slurm_advisor.scheduler.sorting import filled, ranking, rows_of
from slurm_advisor.scheduler.tables import Queue
from slurm_advisor.scheduler.timeline import Timeline

# What a round tries, until the factors keep every rule.
_WHAT_STANDS, _NEW_ORDER, _OVERDUE_ONLY = range(3)
_SLACKS = 50  # in the weight of fair-share
_GROUP, _UNPLACED = 2.0**40, 2.0**36  # in sort keys


@kernel
def set_factors(queue: Queue, notes: Table, groups: int, bounds: Bounds) -> None:
    """Mark the jobs that are `planned`, and note their factors."""
    jobs = _planned(queue.pending, notes, groups, bounds.forecast_jobs)
    candidates, overlap = queue.machine.candidate_partitions, queue.machine.overlap
    ceilings = ceilings_of(
        jobs, queue.pending, candidates, overlap, bounds.site_factor, bounds.fair_share_gap
    )
    factors, keys = filled(len(jobs), variable(0)), np.empty(len(jobs))
    granted = np.empty(len(jobs), np.int64)
    for attempt in range(_OVERDUE_ONLY + 1):
        changes = False
        for index in range(len(jobs)):
            job, entry = jobs[index], notes[notes[jobs[index].rank].entry]
            stands = attempt == _WHAT_STANDS and entry.stands
            place = entry.place if entry.place and attempt < _OVERDUE_ONLY else _UNPLACED
            granted[index] = ceilings[index] * (stands or notes[job.rank].granted)
            keys[index] = -job.priority - job.factor if stands else place
            factors[index] = job.least_factor = job.factor * stands
            if job.overdue_by_s:
                # Or a job that arrives between rounds would take the nodes being freed for it.
                lead = int(queue.fair_share_weight * (1 - job.fair_share))
                job.least_factor = max(job.least_factor, lead * (entry.room < 1))
            changes |= job.overdue_by_s > 0 or not stands
        if changes:
            factors = _expressed(queue, jobs, keys, granted)
        if are_allowed(jobs, factors, ceilings, candidates, overlap, bounds.boosted_jobs):
            _with_starters(queue, jobs, notes, factors, ceilings, bounds)
            for index in range(len(jobs)):
                notes[jobs[index].rank].factor = jobs[index].factor
            return


@kernel
def _planned(pending: Table, notes: Table, groups: int, head: int) -> Table:
    """Return the rows of the head of Slurm's order, and of all that carry a factor or may."""
    ranks, rows_up_to = np.empty(len(pending), np.int64), np.empty(len(pending), np.int64)
    count, ahead = 0, filled(groups, variable(0))
    for rank in range(len(pending)):
        job, note = pending[rank], notes[rank]
        note.planned = ahead[job.group] < head or job.factor > 0 or note.granted or note.fits_now
        ranks[count], count = rank, count + note.planned
        rows_up_to[rank], ahead[job.group] = count - 1, ahead[job.group] + 1
    jobs = rows_of(pending, ranks[:count])
    for job in jobs:
        job.barrier = rows_up_to[job.barrier] if job.barrier >= 0 else -1
    return jobs


@kernel
def _expressed(queue: Queue, jobs: Table, keys: Floats, ceilings: Ints) -> Ints:
    """Return factors for the order of these keys within each group, as far as the rules allow."""
    for index in range(len(jobs)):
        keys[index] += jobs[index].group * _GROUP
    order = ranking(keys)
    legalize(jobs, order)
    # Priorities drift with fair-share, and room between two lifts takes a third with one write.
    slack = 4 * FACTOR_STEP + queue.fair_share_weight // _SLACKS
    machine = queue.machine
    return factors_for(jobs, order, ceilings, machine.candidate_partitions, machine.overlap, slack)


@kernel
def _with_starters(
    queue: Queue, jobs: Table, notes: Table, factors: Ints, ceilings: Ints, bounds: Bounds
) -> None:
    """Give `jobs` these factors, and put on top those that fit now but only then would start.

    Slurm goes by time limits, so it keeps a job out of a gap that its run would fit.
    """
    wanted, count = np.empty(len(jobs), np.bool_), 0
    for index in range(len(jobs)):
        job = jobs[index]
        job.factor = job.least_factor = factors[index]
        wanted[index] = notes[job.rank].fits_now and job.movable
        count += wanted[index]
    if not count:
        return
    by_limits = timeline_of(queue, jobs, places_of(jobs), BY_LIMITS)
    starts = _starts(queue, by_limits, jobs, factors)
    for index in range(len(jobs)):
        count -= wanted[index] and starts[index]
        wanted[index] &= not starts[index]
    if not count:
        return
    raised = _on_top(queue, jobs, wanted, ceilings)
    starts, tried = _starts(queue, by_limits, jobs, raised), count
    for index in range(len(jobs)):
        count -= wanted[index] and not starts[index]
        wanted[index] &= starts[index]
    raised = _on_top(queue, jobs, wanted, ceilings) if 0 < count < tried else raised
    candidates, overlap = queue.machine.candidate_partitions, queue.machine.overlap
    if count and are_allowed(jobs, raised, ceilings, candidates, overlap, bounds.boosted_jobs):
        _swap_factors(jobs, raised)


@kernel
def _on_top(queue: Queue, jobs: Table, wanted: Flags, ceilings: Ints) -> Ints:
    keys = np.empty(len(jobs))
    for index in range(len(jobs)):
        keys[index] = -jobs[index].priority - jobs[index].factor - _UNPLACED * wanted[index]
    return _expressed(queue, jobs, keys, ceilings)


@kernel
def _starts(queue: Queue, by_limits: Timeline, jobs: Table, factors: Ints) -> Flags:
    """Mark the jobs that Slurm's own backfill starts now under these factors."""
    order, plan = order_under(jobs, factors), make_plan(by_limits, jobs, places_of(jobs))
    pass_queue = make_pass_queue(jobs, len(queue.users), len(queue.machine.partitions), queue.rules)
    _swap_factors(jobs, factors)
    backfill_pass(by_limits, plan, jobs, order, queue.rules, queue.now_s, pass_queue)
    _swap_factors(jobs, factors)
    starts = np.zeros(len(jobs), np.bool_)
    for slot in plan.slots[: plan.size[0]]:
        starts[slot.job] |= slot.start_s == queue.now_s
    unbook(by_limits, plan, variable(0))
    return starts


@inner
def _swap_factors(jobs: Table, factors: Ints) -> None:
    for index in range(len(jobs)):
        jobs[index].factor, factors[index] = factors[index], jobs[index].factor
