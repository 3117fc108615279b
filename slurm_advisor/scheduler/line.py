"""The queue as Slurm's passes walk it: a place for each job in each partition that it names.

The tasks of an array that have no records of their own share one place.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inner, kernel, leaf
from slurm_advisor.scheduler.tables import PassRules, record

# It stands for the jobs at [position, end) of the queue. `reserved` counts their reservations.
PLACE = record("position end first_option end_option partition user key reserved")
# A walk leaves out a job's further places below `least_tier`.
_CURSOR = record("position first_later end_later least_tier")
_TIER = 1 << 33  # more than any priority


class Line(NamedTuple):
    """Scratch space for a pass."""

    places: Table  # those that backfill may test
    later: Table  # the further places of jobs that the walk has passed, best first
    cursor: Table  # one row
    counts: Ints  # of tests by user, partition and both, then of reservations by partition
    users: int
    partitions: int


@kernel
def make_line(jobs: Table, users: int, partitions: int, rules: PassRules) -> Line:
    places = places_of(jobs)
    counts = users + partitions * (2 + users * (rules.user_partition_depth < rules.depth))
    return Line(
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
    return int(max(1, job.end_option - job.first_option)) if job.lists else 1


@inner
def rewind(line: Line) -> None:
    cursor = line.cursor[0]
    cursor.position = cursor.first_later = cursor.end_later = 0


@inner
def next_place(
    line: Line, jobs: Table, options: Table, queue: Ints, rules: PassRules, now_s: int, at: int
) -> bool:
    """Write the next place to `line.places[at]`. False at the end of the queue."""
    cursor = line.cursor[0]
    while cursor.position < len(queue) and jobs[queue[cursor.position]].begin_s > now_s:
        cursor.position += 1
    has_later = cursor.first_later < cursor.end_later
    if cursor.position < len(queue):
        job = jobs[queue[cursor.position]]
        if not has_later or _key(job) > line.later[cursor.first_later].key:
            _open(line, jobs, options, queue, rules, line.places[at])
            return True
    if has_later:
        line.places[at] = line.later[cursor.first_later]
        cursor.first_later += 1
    return bool(has_later)


@inner
def _key(job: Row) -> int:
    return int(job.tier * _TIER + job.priority + job.factor)


@inner
def _open(
    line: Line, jobs: Table, options: Table, queue: Ints, rules: PassRules, place: Row
) -> None:
    """Take the next job's best place, and keep its others for later."""
    cursor = line.cursor[0]
    job, end = jobs[queue[cursor.position]], cursor.position + 1
    if job.array and not job.split and rules.whole_nodes:
        while end < len(queue) and _is_sibling(jobs[queue[end]], job):
            end += 1
    _fill(place, cursor.position, end, job, options, job.first_option)
    cursor.position = end
    if not (job.lists and rules.whole_nodes):
        place.end_option = job.end_option
    first, best = place.end_option, options[job.first_option]
    while first < job.end_option and options[first].tier >= cursor.least_tier:
        key = _key(job) + (options[first].tier - best.tier) * _TIER + options[first].priority_offset
        hole = cursor.end_later
        while hole > cursor.first_later and line.later[hole - 1].key < key:
            line.later[hole] = line.later[hole - 1]
            hole -= 1
        _fill(line.later[hole], place.position, end, job, options, first)
        line.later[hole].key, first = key, line.later[hole].end_option
        cursor.end_later += 1


@inner
def _is_sibling(other: Row, job: Row) -> bool:
    return bool(
        other.array == job.array
        and not other.split
        and other.first_option == job.first_option
        and other.first_use == job.first_use
        and other.end_use == job.end_use
        and other.limit_s == job.limit_s
        and other.time_min_s == job.time_min_s
        and other.factor == job.factor
        and other.begin_s <= job.begin_s
    )


@inner
def _fill(place: Row, position: int, end: int, job: Row, options: Table, first: int) -> None:
    place.position, place.end, place.user, place.reserved = position, end, job.user, 0
    place.first_option, place.partition, last = first, options[first].partition, first
    while last < job.end_option and options[last].partition == place.partition:
        last += 1
    place.end_option = last


@inner
def next_task(place: Row, jobs: Table, queue: Ints) -> int:
    """Return the place's first job that this pass has not started, or -1."""
    while place.position < place.end:
        if not jobs[queue[place.position]].taken:
            return int(queue[place.position])
        place.position += 1
    return -1


@inner
def swap_options(job: Row, place: Row) -> None:
    """Confine a job to a place's partition, or undo that."""
    job.first_option, place.first_option = place.first_option, job.first_option
    job.end_option, place.end_option = place.end_option, job.end_option


@inner
def count_test(line: Line, place: Row, rules: PassRules) -> bool:
    """Count a test against backfill's bounds by user and partition, unless one is reached."""
    counts, of_partition, of_both = line.counts, line.users + place.partition, _of_both(line, place)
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
def reservations_at(line: Line, place: Row) -> int:
    """Return where `counts` has the reservations made in a place's partition."""
    return int(line.users + line.partitions + place.partition)


@inner
def clear_counts(line: Line, places: int) -> None:
    counts = line.counts
    for place in line.places[:places]:
        counts[place.user] = counts[line.users + place.partition] = 0
        counts[reservations_at(line, place)] = 0
        if _of_both(line, place) < len(counts):
            counts[_of_both(line, place)] = 0


@inner
def _of_both(line: Line, place: Row) -> int:
    return int(line.users + line.partitions * (2 + place.user) + place.partition)
