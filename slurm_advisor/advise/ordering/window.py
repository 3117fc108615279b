"""The entries of one group that a round plans and orders."""

from math import exp
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.bounds import Bounds
from slurm_advisor.advise.ordering.precedence import legalize
from slurm_advisor.compiled import Ints, Table, inner, kernel, variable
from slurm_advisor.scheduler.sorting import filled

_ENTRIES, _RIVALS = 12, 4
_SPARE = 2  # copies, beyond those that fit into what is free


class Window(NamedTuple):
    jobs: Table  # the booked copies, entry by entry in Slurm's order
    copies: Ints  # by an entry's first row: how many rows it has
    fixed: Ints  # the first rows in order of merit, as far as the rules allow
    rivals: Ints  # by an entry's first row: 1 if it is here only because it leads today


@kernel
def choose_window(
    pending: Table,
    notes: Table,
    by_merit: Ints,
    by_rank: Ints,
    lifts: Ints,
    size: int,
    bounds: Bounds,
) -> Window:
    """Take the best entries, up to `size` jobs, and a few that Slurm would try before them.

    The two orders hold the group's entries. `lifts` counts the jobs taken of each user.
    """
    chosen, count, rows = np.empty(len(by_merit), np.int64), 0, 0
    for first in by_merit:
        job, note = pending[first], notes[first]
        if rows >= size or (count >= _ENTRIES and not job.overdue_by_s):
            break
        most = int(min(note.room, size)) + _SPARE
        most = size if job.overdue_by_s else min(most, bounds.user_jobs - lifts[job.user])
        note.booked = max(0, min(note.copies, most, size - rows)) * job.movable
        lifts[job.user] += note.booked
        chosen[count], count, rows = first, count + (note.booked > 0), rows + note.booked
    deserving, of_head, lifted = count, _RIVALS, _RIVALS
    for first in by_rank:
        note = notes[first]
        if not note.booked and (of_head or (lifted and pending[first].factor)):
            lifted, of_head = lifted - (not of_head), max(0, of_head - 1)
            note.booked = min(note.copies, int(min(note.room, bounds.user_jobs)) + _SPARE)
            chosen[count], count, rows = first, count + 1, rows + note.booked

    jobs, copies = np.empty(rows, pending.dtype), filled(rows, variable(0))
    _copy_rows(pending, notes, by_rank, jobs, copies)
    fixed, rivals = chosen[:count], filled(rows, variable(0))
    for position in range(count):
        fixed[position] = _last_row_up_to(jobs, copies, chosen[position])
        rivals[fixed[position]] = position >= deserving
    for row in fixed:
        jobs[row].barrier = _last_row_up_to(jobs, copies, jobs[row].barrier)
    legalize(jobs, fixed)
    return Window(jobs, copies, fixed, rivals)


@inner
def most_rows(size: int, user_jobs: int) -> int:
    return size + 2 * _RIVALS * (user_jobs + _SPARE)


@inner
def _copy_rows(pending: Table, notes: Table, by_rank: Ints, jobs: Table, copies: Ints) -> None:
    row = 0
    for first in by_rank:
        rank, booked = first, notes[first].booked
        if booked:
            copies[row] = booked
        for _ in range(booked):
            jobs[row], row, rank = pending[rank], row + 1, notes[rank].next_copy


@inner
def _last_row_up_to(jobs: Table, copies: Ints, rank: int) -> int:
    """Return the first row of the last entry that begins at or before this rank, or -1."""
    found, row = -1, 0
    while row < len(jobs) and jobs[row].rank <= rank:
        found, row = row, row + copies[row]
    return found


@inner
def weigh(jobs: Table, notes: Table, sharpness: float, by_score: bool) -> None:
    """Set what a second of each job's wait costs, at most 1.

    By weight over area, the best order on a single node is that of the score.
    """
    best, most = -np.inf, 0.0
    for job in jobs:
        best = best if job.overdue_by_s else max(best, job.score)
    for job in jobs:
        job.weight = 0.0
        if not job.overdue_by_s:  # which goes first whatever that costs
            area = notes[notes[job.rank].entry].part * job.run_s
            job.weight = exp(sharpness * (job.score - best)) * area if by_score else 1.0
        most = max(most, job.weight)
    for job in jobs:
        job.weight /= most or 1.0
