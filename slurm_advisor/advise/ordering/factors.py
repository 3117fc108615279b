"""Turn an order into the fewest and smallest site factors that make Slurm follow it."""

import numpy as np

from slurm_advisor.advise.ordering.precedence import compete, headroom
from slurm_advisor.compiled import Flags, Ints, Table, inner, kernel, variable
from slurm_advisor.model.marks import FACTOR_RESIDUE, FACTOR_STEP
from slurm_advisor.scheduler.sorting import filled, ranking, rows_of

_LARGEST_PRIORITY = 2**32 - 16  # the values above mean other things to Slurm


@kernel
def ceilings_of(
    jobs: Table, pending: Table, options: Table, overlap: Flags, most: int, most_gap: float
) -> Ints:
    """Return the largest factor that each of these jobs may get, given the whole queue."""
    raised, count = np.empty(len(pending), np.int64), 0
    for rank in range(len(pending)):
        raised[count] = rank
        count += pending[rank].qos_rank > 0 or pending[rank].guarded or most_gap < 1
    guards, ceilings = rows_of(pending, raised[:count]), np.empty(len(jobs), np.int64)
    for rank in range(len(jobs)):
        job = jobs[rank]
        room = headroom(job, guards, options, overlap, most_gap) if job.movable else 0
        ceilings[rank] = min(room, most, _LARGEST_PRIORITY - job.priority)
    return ceilings


@kernel
def factors_for(jobs: Table, order: Ints, ceilings: Ints, options: Table, overlap: Flags) -> Ints:
    """Work up from the tail, lifting each job just above those that compete for its nodes."""
    factors = filled(len(jobs), variable(0))
    tops = filled(len(overlap), variable(-1))  # the highest job so far on each partition's nodes
    for position in range(len(order) - 1, -1, -1):
        rank = order[position]
        job, need = jobs[rank], jobs[rank].least_factor
        own_options = options[job.first_option : job.end_option]
        for option in own_options:
            below = tops[option.partition]
            if below >= 0 and jobs[below].tier == job.tier:
                # Slurm breaks a tie by age and id, so count on one only where it holds today.
                tie_holds = rank < below and factors[below] == 0
                need = max(
                    need, jobs[below].priority + factors[below] - job.priority + 1 - tie_holds
                )
        if need > 0:
            above = jobs[order[position - 1]]
            in_place = position == 0 or job.priority + job.factor < above.priority + above.factor
            # A write saved is worth more than a smaller value.
            need = max(need, job.factor) if in_place else need
            most = ceilings[rank] - (ceilings[rank] - FACTOR_RESIDUE) % FACTOR_STEP
            factors[rank] = max(0, min(need + (FACTOR_RESIDUE - need) % FACTOR_STEP, most))
        for option in own_options:
            for partition in range(len(tops)):
                top = tops[partition]
                if overlap[option.partition, partition] and (
                    top < 0 or _leads(jobs, factors, rank, top)
                ):
                    tops[partition] = rank
    return factors


@inner
def _leads(jobs: Table, factors: Ints, rank: int, other: int) -> bool:
    """Say whether Slurm considers one job before another."""
    if jobs[rank].tier != jobs[other].tier:
        return bool(jobs[rank].tier > jobs[other].tier)
    lead = jobs[rank].priority + factors[rank] - jobs[other].priority - factors[other]
    return bool(lead > 0 or (lead == 0 and rank < other))


@inner
def are_allowed(
    jobs: Table,
    factors: Ints,
    ceilings: Ints,
    options: Table,
    overlap: Flags,
    most: int,
) -> bool:
    """Say whether these factors lift some job, but none too high or past a shielded rival."""
    lifted = 0
    for rank in range(len(jobs)):
        if factors[rank] == 0:
            continue
        lifted += 1
        if factors[rank] > ceilings[rank] or lifted > most:
            return False
        for ahead in range(rank):
            passes = jobs[ahead].shielded and _leads(jobs, factors, rank, ahead)
            if passes and compete(jobs[rank], jobs[ahead], options, overlap):
                return False
    return lifted > 0


@inner
def keep_the_front(jobs: Table, factors: Ints, least: Ints, options: Table, overlap: Flags) -> bool:
    """Say whether every overdue job leads all the rivals that it leads under the `least`."""
    for rank in range(len(jobs)):
        if factors[rank] < min(least[rank], jobs[rank].least_factor):
            return False
        for other in range(len(jobs) if jobs[rank].overdue_by_s else 0):
            passes = _leads(jobs, factors, other, rank) and _leads(jobs, least, rank, other)
            if passes and compete(jobs[rank], jobs[other], options, overlap):
                return False
    return True


@kernel
def order_under(jobs: Table, factors: Ints) -> Ints:
    """Return the order in which Slurm considers the jobs once they carry these factors."""
    keys = np.empty(len(jobs))
    for rank in range(len(jobs)):
        keys[rank] = -(jobs[rank].tier * 2.0**33 + jobs[rank].priority + factors[rank])
    return ranking(keys)
