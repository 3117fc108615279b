"""One round of ordering: score the queue, plan each group, and express that as site factors."""

import numpy as np

from slurm_advisor.advise.ordering.bounds import Bounds
from slurm_advisor.advise.ordering.entries import find_entries
from slurm_advisor.advise.ordering.group_plan import plan_window
from slurm_advisor.advise.ordering.groups import set_groups
from slurm_advisor.advise.ordering.lifts import set_factors
from slurm_advisor.advise.ordering.precedence import set_barriers
from slurm_advisor.advise.ordering.scarcity import measure_entries
from slurm_advisor.advise.ordering.score import score_jobs
from slurm_advisor.advise.ordering.window import Window, choose_window, most_rows, weigh
from slurm_advisor.compiled import Floats, Ints, Table, inner, kernel, variable
from slurm_advisor.model.score import ScoreWeights
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, book_earliest, make_plan, unbook
from slurm_advisor.scheduler.fit import find_start
from slurm_advisor.scheduler.forecast import timeline_of
from slurm_advisor.scheduler.sorting import filled, ranking
from slurm_advisor.scheduler.tables import NEVER, Queue
from slurm_advisor.scheduler.timeline import Timeline

_MOST_SCORE = 400.0  # so that it never outweighs a barrier


@kernel
def reorder(
    queue: Queue, notes: Table, bounds: Bounds, weights: ScoreWeights, places: Floats, seed: int
) -> None:
    """Fill in the zeroed `notes` of a queue that has a job pending and run times predicted.

    `places`, from 0 to 1, give an order to take in place of the score's and the search's.
    """
    pending, machine = queue.pending, queue.machine
    _mark_overdue(queue, bounds.delay_s)
    firsts = find_entries(pending, notes)
    measure_entries(queue, firsts, notes)
    score_jobs(queue, notes, weights.terms)
    set_barriers(pending, machine.candidate_partitions, machine.overlap, bounds.fair_share_gap)
    groups = set_groups(pending, machine.candidate_partitions, machine.overlap)
    by_merit, by_rank = _in_groups(pending, firsts, places)
    allowed = _lifts_a_group(pending, groups, bounds.boosted_jobs)
    size = min(bounds.window_jobs, allowed)
    slots = min(len(pending), allowed + most_rows(size, bounds.user_jobs))
    timeline = timeline_of(queue, pending, slots, weights.planning.running_caution)
    plan, lifts = make_plan(timeline, pending, slots), filled(len(queue.users), variable(0))
    first = 0
    for group in range(groups):
        end = first
        while end < len(firsts) and pending[by_rank[end]].group == group:
            end += 1
        entries = by_merit[first:end]
        window = choose_window(pending, notes, entries, by_rank[first:end], lifts, size, bounds)
        weigh(window.jobs, notes, weights.planning.sharpness, not len(places))
        order, stands = plan_window(queue, timeline, plan, window, weights.planning, bounds, seed)
        left = _note_order(window, order, notes, lifts, allowed, bounds.user_jobs)
        for slot in plan.slots[: plan.size[0]]:
            notes[window.jobs[slot.job].rank].fits_now = slot.start_s == queue.now_s
        is_crowded = _drop_overdue(pending, notes, entries)
        if not is_crowded:
            _fill_gaps(queue, timeline, plan, notes, entries, lifts, left, bounds.user_jobs)
        for rank in entries:
            notes[rank].stands, lifts[pending[rank].user] = stands and not is_crowded, 0
        unbook(timeline, plan, variable(0))
        first = end
    set_factors(queue, notes, groups, bounds)


@inner
def _mark_overdue(queue: Queue, max_delay_s: int) -> None:
    now_s = queue.now_s
    for rank in range(len(queue.pending)):
        job = queue.pending[rank]
        overdue_s = job.overdue_s or NEVER
        job.rank, job.overdue_by_s = rank, max(0, now_s + 1 - overdue_s) * job.movable
        # One that we may not bring to the front is at least not passed.
        job.shielded = overdue_s <= now_s and not job.movable
        job.shielded |= max(job.due_s, job.eligible_s + max_delay_s) <= now_s


@kernel
def _lifts_a_group(pending: Table, groups: int, most: int) -> int:
    """Share them out evenly, but what a small group cannot use goes to the others."""
    sizes = np.zeros(groups)
    for job in pending:
        sizes[job.group] += 1
    left = groups
    for group in ranking(sizes):
        if left > 1 and sizes[group] * left <= most:
            most, left = most - int(sizes[group]), left - 1
    return max(1, most // left)


@kernel
def _in_groups(pending: Table, firsts: Ints, places: Floats) -> tuple[Ints, Ints]:
    """Sort the entries by group, and within each once by merit and once as Slurm does."""
    merits, groups = np.empty(len(firsts)), np.empty(len(firsts))
    for at in range(len(firsts)):
        job = pending[firsts[at]]
        score = -places[job.rank] if len(places) else max(-_MOST_SCORE, min(job.score, _MOST_SCORE))
        merit = -2000.0 - job.overdue_by_s if job.overdue_by_s else 1000 * job.barrier - score
        merits[at], groups[at] = job.group * 2.0**32 + merit, job.group
    by_merit, by_rank = ranking(merits), ranking(groups)
    for at in range(len(firsts)):
        by_merit[at], by_rank[at] = firsts[by_merit[at]], firsts[by_rank[at]]
    return by_merit, by_rank


@kernel
def _note_order(
    window: Window, order: Ints, notes: Table, lifts: Ints, left: int, user_jobs: int
) -> int:
    """Give places, and grant lifts to the booked copies, then to one more of each entry in turn.

    Return how many of the lifts are `left`. A quarter is kept for jobs that fill gaps.
    """
    end, kept = len(order), left // 4
    while end and window.rivals[order[end - 1]]:
        end -= 1
    for row in order:
        left -= window.copies[row] * (1 - window.rivals[row])
    nexts = filled(end, variable(-1))
    for position in range(end):
        row = order[position]
        job, copies = window.jobs[row], window.copies[row]
        if window.rivals[row] and job.movable:
            if copies > min(left, user_jobs - lifts[job.user]):
                continue
            left, lifts[job.user] = left - copies, lifts[job.user] + copies
        notes[job.rank].place = position + 1
        for copy in window.jobs[row : row + copies]:
            notes[copy.rank].granted, nexts[position] = True, notes[copy.rank].next_copy
    before = NEVER
    while left != before:
        before = left
        for position in range(end):
            rank, user = nexts[position], window.jobs[order[position]].user
            if rank >= 0 and left > kept and lifts[user] < user_jobs:
                notes[rank].granted, nexts[position] = True, notes[rank].next_copy
                left, lifts[user] = left - 1, lifts[user] + 1
    return left


@inner
def _drop_overdue(pending: Table, notes: Table, entries: Ints) -> bool:
    """Leave to a later round the overdue jobs that got no lift, and say whether there are any."""
    found = False
    for first in entries:
        rank = first if pending[first].overdue_by_s else -1
        while rank >= 0:
            if not notes[rank].granted:
                pending[rank].overdue_by_s, found = 0, True
            rank = notes[rank].next_copy
    return found


@inner
def _fill_gaps(
    queue: Queue,
    timeline: Timeline,
    plan: BackfillPlan,
    notes: Table,
    entries: Ints,
    lifts: Ints,
    left: int,
    user_jobs: int,
) -> None:
    """Mark up to `left` jobs outside the window that can start now and delay none in it."""
    pending, now_s = queue.pending, queue.now_s
    for first in entries[: queue.rules.depth]:
        job, note = pending[first], notes[first]
        rank = first if job.movable and note.room >= 1 and not note.booked else -1
        while rank >= 0 and left > 0 and lifts[job.user] < user_jobs:
            if find_start(timeline, pending[rank], now_s, now_s, job.run_s)[0] > now_s:
                break
            book_earliest(timeline, plan, pending, rank, now_s)
            notes[rank].fits_now, rank = True, notes[rank].next_copy
            left, lifts[job.user] = left - 1, lifts[job.user] + 1
