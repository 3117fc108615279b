"""A round's notes on the pending jobs. A user's identical jobs are one counted entry."""

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inner, kernel, variable
from slurm_advisor.scheduler.sorting import filled
from slurm_advisor.scheduler.tables import GPUS, MEMORY, record

NOTE = record(
    # The ranks of its entry's first job, and of the next or -1. The first counts the `copies`,
    # and those of them that are `booked` in the window's plans.
    "entry next_copy copies booked "
    # Its entry's place in the new order, from 1, or 0; and the site factor that it should carry.
    "place factor",
    # Of the nodes that it can use: how much it takes, and how many times it fits into what is free.
    floats="part room",
    # Not all copies with a place are `granted` a lift. In a group that `stands`, the factors in
    # force are good enough.
    flags="planned granted fits_now stands",
)


@kernel
def find_entries(jobs: Table, notes: Table) -> Ints:
    """Link each job to the next that is identical, and return the first of each entry."""
    size = 2 * len(jobs) + 1
    lasts, firsts, count = filled(size, variable(-1)), np.empty(len(jobs), np.int64), 0
    for rank in range(len(jobs)):
        job, note = jobs[rank], notes[rank]
        at = (job.user * 1_000_003 + job.first_candidate * 10_007 + job.limit_s + job.run_s) % size
        while lasts[at] >= 0 and not _are_identical(job, jobs[lasts[at]]):
            at = (at + 1) % size
        if lasts[at] >= 0:
            notes[lasts[at]].next_copy, note.entry = rank, notes[lasts[at]].entry
        else:
            firsts[count], note.entry, count = rank, rank, count + 1
        lasts[at], note.next_copy = rank, -1
        notes[note.entry].copies += 1
    return firsts[:count]


@inner
def _are_identical(job: Row, other: Row) -> bool:
    return bool(
        job.user == other.user
        and job.first_candidate == other.first_candidate
        and job.limit_s == other.limit_s
        and job.run_s == other.run_s
        and job.cpus == other.cpus
        and job.nodes == other.nodes
        and job.cpu_memory == other.cpu_memory
        and job.per_node[MEMORY] == other.per_node[MEMORY]
        and job.per_node[GPUS] == other.per_node[GPUS]
        and job.exclusive == other.exclusive
        and job.qos_rank == other.qos_rank
        and job.fair_share == other.fair_share
        and job.movable == other.movable
        and (job.overdue_by_s > 0) == (other.overdue_by_s > 0)
    )
