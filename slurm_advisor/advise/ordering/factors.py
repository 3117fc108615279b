"""Turn an order into the fewest and smallest site factors that make Slurm follow it."""

import numpy as np

from slurm_advisor.advise.ordering.precedence import compete, headroom
from slurm_advisor.compiled import Flags, Ints, Table, inner, kernel, variable
from slurm_advisor.model.marks import FACTOR_RESIDUE, FACTOR_STEP
from slurm_advisor.scheduler.sorting import filled, ranking, rows_of
from slurm_advisor.scheduler.tables import NEVER

_KEPT_SLACKS = 64
_LARGEST_PRIORITY = 2**32 - 16  # the values above mean other things to Slurm


@kernel
def ceilings_of(
    jobs: Table,
    pending: Table,
    candidate_partitions: Table,
    overlap: Flags,
    most: int,
    most_gap: float,
) -> Ints:
    """Return the largest factor that each of these jobs may get, given the whole queue."""
    raised, count = np.empty(len(pending), np.int64), 0
    for rank in range(len(pending)):
        raised[count] = rank
        count += pending[rank].qos_rank > 0 or pending[rank].guarded or most_gap < 1
    guards, ceilings = rows_of(pending, raised[:count]), np.empty(len(jobs), np.int64)
    for rank in range(len(jobs)):
        job = jobs[rank]
        room = headroom(job, guards, candidate_partitions, overlap, most_gap) if job.movable else 0
        ceilings[rank] = min(room, most, _LARGEST_PRIORITY - job.priority)
    return ceilings


@kernel
def factors_for(
    jobs: Table,
    order: Ints,
    ceilings: Ints,
    candidate_partitions: Table,
    overlap: Flags,
    slack: int,
) -> Ints:
    """Work up from the tail, lifting each job above those that compete for its nodes.

    It goes just above an unlifted job, and up to `slack` above one that is lifted.
    """
    factors = filled(len(jobs), variable(0))
    tops = filled(len(overlap), variable(-1))  # the highest job so far on each partition's nodes
    for position in range(len(order) - 1, -1, -1):
        rank = order[position]
        job, need, gap = jobs[rank], jobs[rank].least_factor, 0
        own_candidate_partitions = candidate_partitions[job.first_candidate : job.end_candidate]
        for candidate in own_candidate_partitions:
            below = tops[candidate.partition]
            if below >= 0 and jobs[below].tier == job.tier:
                other = jobs[below]
                # Slurm breaks a tie by age and id, so count on one only where it holds today.
                tie_holds = rank < below and (not factors[below] or other.priority == job.priority)
                need = max(need, other.priority + factors[below] - job.priority + 1 - tie_holds)
                if factors[below] and not (other.user == job.user and other.score == job.score):
                    gap = slack
        if need > 0:
            above = jobs[order[position - 1]]
            under_above = above.priority + above.factor - 1 - job.priority
            if not position or above.group != job.group or under_above < need:
                under_above = NEVER
            spare = max(0, ceilings[rank] - need) // (position + 1)
            # A write saved is worth more than a smaller value, but values must not climb for ever.
            most_kept = need + (min(spare, _KEPT_SLACKS * slack) if slack else spare)
            if need <= job.factor <= min(under_above, most_kept):
                need = job.factor
            else:
                need += min(gap, spare, (under_above - need) // 2)
            most = ceilings[rank] - (ceilings[rank] - FACTOR_RESIDUE) % FACTOR_STEP
            factors[rank] = max(0, min(need + (FACTOR_RESIDUE - need) % FACTOR_STEP, most))
            if need > most and not _passes_any(jobs, factors, rank, candidate_partitions, overlap):
                factors[rank] = 0
        for candidate in own_candidate_partitions:
            for partition in range(len(tops)):
                top = tops[partition]
                if overlap[candidate.partition, partition] and (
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
def _passes_any(
    jobs: Table, factors: Ints, rank: int, candidate_partitions: Table, overlap: Flags
) -> bool:
    """Say whether its factor outweighs the own priority of some rival that is ahead of it."""
    job = jobs[rank]
    for other in jobs[:rank]:
        is_passed = other.tier == job.tier and other.priority < job.priority + factors[rank]
        if is_passed and compete(job, other, candidate_partitions, overlap):
            return True
    return False


@inner
def are_allowed(
    jobs: Table,
    factors: Ints,
    ceilings: Ints,
    candidate_partitions: Table,
    overlap: Flags,
    most: int,
) -> bool:
    """Say whether these factors lift no job too high, or past a shielded or overdue rival."""
    lifted = 0
    for rank in range(len(jobs)):
        if factors[rank] == 0:
            continue
        lifted += 1
        if factors[rank] > ceilings[rank] or lifted > most:
            return False
        for ahead in range(rank):
            is_overdue = jobs[ahead].overdue_by_s and not jobs[rank].overdue_by_s
            passes = (jobs[ahead].shielded or is_overdue) and _leads(jobs, factors, rank, ahead)
            if passes and compete(jobs[rank], jobs[ahead], candidate_partitions, overlap):
                return False
    return True


@kernel
def order_under(jobs: Table, factors: Ints) -> Ints:
    """Return the order in which Slurm considers the jobs once they carry these factors."""
    keys = np.empty(len(jobs))
    for rank in range(len(jobs)):
        keys[rank] = -(jobs[rank].tier * 2.0**33 + jobs[rank].priority + factors[rank])
    return ranking(keys)
