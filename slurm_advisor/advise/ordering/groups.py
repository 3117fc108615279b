"""Sets of jobs that compete for no nodes with any other set. Each is ordered by itself."""

from slurm_advisor.compiled import Flags, Ints, Table, inner, kernel, variable
from slurm_advisor.scheduler.sorting import filled


@kernel
def set_groups(jobs: Table, candidate_partitions: Table, overlap: Flags) -> int:
    """Number the sets, and count them."""
    roots, numbers = filled(len(overlap), variable(-1)), filled(len(overlap), variable(-1))
    for job in jobs:
        for candidate in candidate_partitions[job.first_candidate : job.end_candidate]:
            roots[candidate.partition] = candidate.partition
    for one in range(len(roots)):
        for other in range(one):
            if overlap[one, other] and roots[one] >= 0 and roots[other] >= 0:
                roots[_root(roots, one)] = _root(roots, other)
    for job in jobs:
        for candidate in candidate_partitions[job.first_candidate + 1 : job.end_candidate]:
            roots[_root(roots, candidate.partition)] = _root(
                roots, candidate_partitions[job.first_candidate].partition
            )
    count = 0
    for job in jobs:
        root = _root(roots, candidate_partitions[job.first_candidate].partition)
        if numbers[root] < 0:
            numbers[root], count = count, count + 1
        job.group = numbers[root]
    return count


@inner
def _root(roots: Ints, partition: int) -> int:
    while roots[partition] != partition:
        partition = roots[partition]
    return partition
