"""Which jobs a round looks at, and what their waits weigh."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.cost import Goal, urgency
from slurm_advisor.compiled import Floats, Ints, Table, inner, kernel, variable
from slurm_advisor.scheduler.sorting import filled, ranking
from slurm_advisor.scheduler.tables import Queue

_SHORTEST_S = 60  # shorter runs are no more urgent


class Weighing(NamedTuple):
    short_s: float = 1800.0  # a job this short weighs double
    # The least served user weighs this much more than the most: where the site's priority
    # ignores fair-share, and where it has nothing else.
    least_fair_share: float = 2.0
    most_fair_share: float = 10.0


@kernel
def weigh(queue: Queue, weighing: Weighing, goal: Goal, max_delay_s: int) -> Floats:
    """Set the pending jobs' weights and deadlines. Return keys, lowest for the most deserving."""
    spread = weighing.most_fair_share - weighing.least_fair_share
    favour = weighing.least_fair_share + spread * queue.fair_share_part
    keys = np.empty(len(queue.pending))
    for rank in range(len(keys)):
        job = queue.pending[rank]
        job.rank = rank
        job.weight = (1 + weighing.short_s / max(job.run_s, _SHORTEST_S)) * (
            1 + favour * job.fair_share
        )
        job.weight /= 1 + favour / 2
        job.deadline_s = max(job.due_s, job.eligible_s + max_delay_s)
        size = job.run_s * np.sqrt(job.cpus)
        keys[rank] = size / urgency(job, queue.now_s, goal)
    return keys


@kernel
def choose_window(jobs: Table, keys: Floats, users: int, size: int, user_size: int) -> Ints:
    """Mark with 1 the jobs to search over: the head of Slurm's order, then the most deserving."""
    chosen, counts = filled(len(jobs), variable(0)), filled(users, variable(0))
    taken, merits = 0, np.empty(len(jobs))
    for rank in range(len(jobs)):
        merits[rank] = 1000 * jobs[rank].barrier + np.log(keys[rank])  # by barrier, then key
        if taken < size // 3:
            taken += _take(jobs, rank, chosen, counts, -(-user_size // 2))
    for rank in ranking(merits):
        if taken < size:
            taken += _take(jobs, rank, chosen, counts, user_size)
    return chosen


@inner
def _take(jobs: Table, rank: int, chosen: Ints, counts: Ints, user_size: int) -> bool:
    if chosen[rank] or counts[jobs[rank].user] >= user_size:
        return False
    chosen[rank] = 1
    counts[jobs[rank].user] += 1
    return True
