"""Who may pass whom. Jobs are indexed by their rank in Slurm's own order."""

from slurm_advisor.compiled import Flags, Ints, Row, Table, inner, kernel, leaf, variable
from slurm_advisor.scheduler.sorting import filled
from slurm_advisor.scheduler.tables import NEVER


@kernel
def set_barriers(jobs: Table, candidate_partitions: Table, overlap: Flags, most_gap: float) -> None:
    """Give each job the last rank ahead of it that it may not pass, or -1.

    That is a job of a higher tier, or one that competes for its nodes and is of a higher QOS rank,
    guarded, shielded or too far ahead in fair-share. A job that we may not move passes
    nobody.
    """
    levels = 1
    for job in jobs:
        levels = max(levels, job.qos_rank + 1)
    last_blocker = filled(len(overlap) * levels, variable(-1))
    higher_tier, best_share = -1, 0.0
    for rank in range(len(jobs)):
        job = jobs[rank]
        if rank and jobs[rank - 1].tier > job.tier:
            higher_tier = rank - 1
        job.barrier = higher_tier if job.movable else rank - 1
        for candidate in range(job.first_candidate, job.end_candidate):
            first = candidate_partitions[candidate].partition * levels
            job.barrier = max(job.barrier, last_blocker[first + job.qos_rank])
        best_share = max(best_share, job.fair_share)
        if best_share - job.fair_share > most_gap:
            job.barrier = _last_far_ahead(jobs, rank, candidate_partitions, overlap, most_gap)
        blocks_below = levels if job.guarded or job.shielded else job.qos_rank
        for candidate in range(job.first_candidate, job.end_candidate if blocks_below else 0):
            for partition in range(len(overlap)):
                if overlap[candidate_partitions[candidate].partition, partition]:
                    for qos_rank in range(blocks_below):
                        last_blocker[partition * levels + qos_rank] = rank


@inner
def _last_far_ahead(
    jobs: Table, rank: int, candidate_partitions: Table, overlap: Flags, most_gap: float
) -> int:
    job = jobs[rank]
    for ahead in range(rank - 1, job.barrier, -1):
        if _is_far_ahead(jobs[ahead], job, most_gap) and compete(
            job, jobs[ahead], candidate_partitions, overlap
        ):
            return ahead
    return int(job.barrier)


@inner
def _is_far_ahead(other: Row, job: Row, most_gap: float) -> bool:
    return bool(other.user != job.user and other.fair_share - job.fair_share > most_gap)


@inner
def compete(job: Row, other: Row, candidate_partitions: Table, overlap: Flags) -> bool:
    for ours in range(job.first_candidate, job.end_candidate):
        for theirs in range(other.first_candidate, other.end_candidate):
            if overlap[
                candidate_partitions[ours].partition, candidate_partitions[theirs].partition
            ]:
                return True
    return False


@inner
def _is_legal(jobs: Table, order: Ints) -> bool:
    best_behind = NEVER
    for position in range(len(order) - 1, -1, -1):
        if best_behind <= jobs[order[position]].barrier:
            return False
        best_behind = min(best_behind, order[position])
    return True


@leaf
def legalize(jobs: Table, order: Ints) -> None:
    """Put the longest overdue first. Then hold each job back for all that it may not pass."""
    for position in range(1, len(order)):
        late_s, target = jobs[order[position]].overdue_by_s, position
        while late_s and target and jobs[order[target - 1]].overdue_by_s < late_s:
            target -= 1
        move(order, position, target)
    if _is_legal(jobs, order):
        return
    for position in range(len(order)):
        best_left = order[position]
        for later in range(position, len(order)):
            best_left = min(best_left, order[later])
        chosen = position
        while jobs[order[chosen]].barrier >= best_left:
            chosen += 1
        move(order, chosen, position)


@leaf
def move(order: Ints, source: int, target: int) -> None:
    moved = order[source]
    step = 1 if target > source else -1
    for position in range(source, target, step):
        order[position] = order[position + step]
    order[target] = moved


@inner
def headroom(
    job: Row, guards: Table, candidate_partitions: Table, overlap: Flags, most_gap: float
) -> int:
    """Return the largest factor that keeps `job` below all above it that it may not pass.

    Unlike a barrier this looks at every partition, where a job's priority may differ.
    """
    room = NEVER
    for guard in guards:
        outranks = guard.qos_rank > job.qos_rank
        if not (outranks or guard.guarded or _is_far_ahead(guard, job, most_gap)):
            continue
        # Ranks tell who wins a tie only if the two are level in their best partitions too.
        is_level = guard.tier == job.tier and guard.priority == job.priority
        least_lead = 1 if is_level and guard.rank > job.rank and not outranks else 0
        for theirs in candidate_partitions[guard.first_candidate : guard.end_candidate]:
            for ours in candidate_partitions[job.first_candidate : job.end_candidate]:
                lead = guard.priority + theirs.priority_offset - job.priority - ours.priority_offset
                competes = ours.tier == theirs.tier and overlap[ours.partition, theirs.partition]
                if competes and lead >= least_lead and guard.rank != job.rank:
                    room = min(room, max(0, lead - 1))
    return room
