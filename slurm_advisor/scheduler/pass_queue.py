"""The queue as Slurm's passes walk it: a place for each job in each partition that it names.

The tasks of an array that have no records of their own share one place.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inlined, inner, kernel, leaf
from slurm_advisor.scheduler.tables import PassRules, record

# It stands for the jobs at [position, end) of the queue. `reserved` counts their reservations.
PLACE = record("position end first_candidate end_candidate partition user key reserved")
# A walk leaves out a job's further places below `least_tier`.
_CURSOR = record("position first_later end_later least_tier")
_TIER = 1 << 33  # more than any priority


class PassQueue(NamedTuple):
    """Scratch space for a pass."""

    places: Table  # those that backfill may test
    later: Table  # the further places of jobs that the walk has passed, best first
    cursor: Table  # one row
    counts: Ints  # of tests by user, partition and both, then of reservations by partition
    users: int
    partitions: int


@kernel
def make_pass_queue(jobs: Table, users: int, partitions: int, rules: PassRules) -> PassQueue:
    places = places_of(jobs)
    counts = users + partitions * (2 + users * (rules.user_partition_depth < rules.depth))
    return PassQueue(
        np.empty(max(1, min(places, rules.depth)), PLACE),
        np.empty(places - len(jobs), PLACE),
        np.zeros(1, _CURSOR),
        np.zeros(counts, np.int64),
        users,
        partitions,
    )


@leaf
def places_of(jobs: Table) -> int:
    """Return how many places these jobs can have, and so how many bookings in one pass."""
    total = 0
    for job in jobs:
        total += most_places(job)
    return total


@inner
def most_places(job: Row) -> int:
    return int(max(1, job.end_candidate - job.first_candidate)) if job.lists else 1


@inner
def rewind(pass_queue: PassQueue) -> None:
    cursor = pass_queue.cursor[0]
    cursor.position = cursor.first_later = cursor.end_later = 0


@inlined
@inner
def next_place(
    pass_queue: PassQueue,
    jobs: Table,
    candidate_partitions: Table,
    queue: Ints,
    rules: PassRules,
    now_s: int,
    at: int,
) -> bool:
    """Write the next place to `pass_queue.places[at]`. False at the end of the queue."""
    cursor = pass_queue.cursor[0]
    while cursor.position < len(queue) and jobs[queue[cursor.position]].begin_s > now_s:
        cursor.position += 1
    has_later = cursor.first_later < cursor.end_later
    if cursor.position < len(queue):
        job = jobs[queue[cursor.position]]
        if not has_later or _key(job) > pass_queue.later[cursor.first_later].key:
            _open(pass_queue, jobs, candidate_partitions, queue, rules, pass_queue.places[at])
            return True
    if has_later:
        pass_queue.places[at] = pass_queue.later[cursor.first_later]
        cursor.first_later += 1
    return bool(has_later)


@inlined
@inner
def _key(job: Row) -> int:
    return int(job.tier * _TIER + job.priority + job.factor)


@inlined
@inner
def _open(
    pass_queue: PassQueue,
    jobs: Table,
    candidate_partitions: Table,
    queue: Ints,
    rules: PassRules,
    place: Row,
) -> None:
    """Take the next job's best place, and keep its others for later."""
    cursor = pass_queue.cursor[0]
    job, end = jobs[queue[cursor.position]], cursor.position + 1
    if job.array and not job.split and rules.whole_nodes:
        while end < len(queue) and _is_sibling(jobs[queue[end]], job):
            end += 1
    _fill(place, cursor.position, end, job, candidate_partitions, job.first_candidate)
    cursor.position = end
    if not (job.lists and rules.whole_nodes):
        place.end_candidate = job.end_candidate
    first, best = place.end_candidate, candidate_partitions[job.first_candidate]
    while first < job.end_candidate and candidate_partitions[first].tier >= cursor.least_tier:
        key = (
            _key(job)
            + (candidate_partitions[first].tier - best.tier) * _TIER
            + candidate_partitions[first].priority_offset
        )
        hole = cursor.end_later
        while hole > cursor.first_later and pass_queue.later[hole - 1].key < key:
            pass_queue.later[hole] = pass_queue.later[hole - 1]
            hole -= 1
        _fill(pass_queue.later[hole], place.position, end, job, candidate_partitions, first)
        pass_queue.later[hole].key, first = key, pass_queue.later[hole].end_candidate
        cursor.end_later += 1


@inlined
@inner
def _is_sibling(other: Row, job: Row) -> bool:
    return bool(
        other.array == job.array
        and not other.split
        and other.first_candidate == job.first_candidate
        and other.first_use == job.first_use
        and other.end_use == job.end_use
        and other.limit_s == job.limit_s
        and other.time_min_s == job.time_min_s
        and other.factor == job.factor
        and other.begin_s <= job.begin_s
    )


@inlined
@inner
def _fill(
    place: Row, position: int, end: int, job: Row, candidate_partitions: Table, first: int
) -> None:
    place.position, place.end, place.user, place.reserved = position, end, job.user, 0
    place.first_candidate, place.partition, last = (
        first,
        candidate_partitions[first].partition,
        first,
    )
    while last < job.end_candidate and candidate_partitions[last].partition == place.partition:
        last += 1
    place.end_candidate = last


@inlined
@inner
def next_task(place: Row, jobs: Table, queue: Ints) -> int:
    """Return the place's first job that this pass has not started, or -1."""
    while place.position < place.end:
        if not jobs[queue[place.position]].taken:
            return int(queue[place.position])
        place.position += 1
    return -1


@inlined
@inner
def swap_candidates(job: Row, place: Row) -> None:
    """Confine a job to a place's partition, or undo that."""
    job.first_candidate, place.first_candidate = place.first_candidate, job.first_candidate
    job.end_candidate, place.end_candidate = place.end_candidate, job.end_candidate


@inlined
@inner
def count_test(pass_queue: PassQueue, place: Row, rules: PassRules) -> bool:
    """Count a test against backfill's bounds by user and partition, unless one is reached."""
    counts, of_partition, of_both = (
        pass_queue.counts,
        pass_queue.users + place.partition,
        _of_both(pass_queue, place),
    )
    by_both = of_both < len(counts)
    if counts[place.user] >= rules.user_depth or counts[of_partition] >= rules.partition_depth:
        return False
    if by_both and counts[of_both] >= rules.user_partition_depth:
        return False
    counts[place.user] += 1
    counts[of_partition] += 1
    if by_both:
        counts[of_both] += 1
    return True


@inner
def reservations_at(pass_queue: PassQueue, place: Row) -> int:
    """Return where `counts` has the reservations made in a place's partition."""
    return int(pass_queue.users + pass_queue.partitions + place.partition)


@inner
def clear_counts(pass_queue: PassQueue, places: int) -> None:
    counts = pass_queue.counts
    for place in pass_queue.places[:places]:
        counts[place.user] = counts[pass_queue.users + place.partition] = 0
        counts[reservations_at(pass_queue, place)] = 0
        if _of_both(pass_queue, place) < len(counts):
            counts[_of_both(pass_queue, place)] = 0


@inner
def _of_both(pass_queue: PassQueue, place: Row) -> int:
    return int(pass_queue.users + pass_queue.partitions * (2 + place.user) + place.partition)
