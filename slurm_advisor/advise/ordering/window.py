"""Which jobs a round looks at, and what their waits weigh."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.cost import Goal, urgency
from slurm_advisor.compiled import Flags, Floats, Ints, Row, Table, inner, kernel, variable
from slurm_advisor.scheduler.sorting import filled, ranking
from slurm_advisor.scheduler.tables import CPUS, NEVER, Machine, Queue

_SHORTEST_S = 60  # shorter runs are no more urgent


class Weighing(NamedTuple):
    short_s: float = 3600.0  # a job this short weighs double
    # The least served user weighs this much more than the most: where the site's priority
    # ignores fair-share, and where it has nothing else.
    least_fair_share: float = 2.0
    most_fair_share: float = 10.0
    # A job as wide as its partition weighs this much more: to put it off is to drain nodes again.
    wide: float = 10.0
    # One that takes over `widest` of it is not passed once `drained` of that is idle.
    widest: float = 0.75
    drained: float = 0.25
    draining: float = 0.05  # an overdue job that takes more is lifted above those yet to come
    flood: float = 3.0  # a job this much longer and less deserving than a flood is not lifted
    like_jobs: int = 8  # how many jobs that are alike stand for all of them in the search


@kernel
def weigh(queue: Queue, weighing: Weighing, goal: Goal, max_delay_s: int) -> Floats:
    """Set the pending jobs' weights and deadlines. Return keys, lowest for the most deserving."""
    spread = weighing.most_fair_share - weighing.least_fair_share
    favour, now_s = weighing.least_fair_share + spread * queue.fair_share_part, queue.now_s
    keys = np.empty(len(queue.pending))
    for rank in range(len(keys)):
        job = queue.pending[rank]
        job.rank, brevity = rank, job.brevity or 1 / max(job.run_s, _SHORTEST_S)
        job.weight = (1 + weighing.short_s * brevity) * (1 + favour * job.fair_share)
        job.weight *= (queue.users[job.user].weight or 1.0) / (1 + favour / 2)
        part = _part_taken(job, queue.machine)
        job.weight += weighing.wide * part * part
        deadline_s, overdue_s = max(job.due_s, job.eligible_s + max_delay_s), job.overdue_s or NEVER
        job.deadline_s = min(deadline_s, overdue_s)
        job.overdue_by_s = max(0, now_s + 1 - overdue_s) * job.movable
        # Or a job that arrives between rounds would take the nodes that are draining for it.
        lead = queue.fair_share_weight * (1 - job.fair_share)
        job.least_factor = int(lead) if job.overdue_by_s and part > weighing.draining else 0
        # One that we may not bring to the front is at least not passed.
        job.shielded = deadline_s <= now_s or (overdue_s <= now_s and not job.movable)
        keys[rank] = job.run_s * (job.size or job.cpus) / urgency(job, now_s, goal)
    _shield_drains(queue, weighing)
    return keys


@kernel
def _shield_drains(queue: Queue, weighing: Weighing) -> None:
    """Let nothing pass a very wide job whose nodes are draining, or have drained for another."""
    machine, count, part_sum, run_sum_s = queue.machine, len(queue.pending), 0.0, 0
    for job in queue.pending:
        part_sum, run_sum_s = part_sum + _part_taken(job, machine), run_sum_s + job.run_s
    busy, largest = filled(len(machine.lanes), variable(0)), filled(len(machine.lanes), variable(0))
    for share in queue.held:
        busy[share.lane] += share.amounts[CPUS]
        largest[share.lane] = max(largest[share.lane], queue.running[share.job].cpus)
    for job in queue.pending:
        part = _part_taken(job, machine)
        if part > weighing.widest and not job.shielded:
            idle, widest_running = _load_on(job, machine, busy, largest)
            # Narrow, longer jobs would fill the nodes, and the next drain would outlast it.
            is_cheap_now = part_sum < weighing.drained * count and job.run_s * count < run_sum_s
            follows = is_cheap_now and widest_running > weighing.widest * job.cpus
            job.shielded = follows or weighing.drained * part <= idle < part


@inner
def _part_taken(job: Row, machine: Machine) -> float:
    """Return the part of its partition that a job takes, as if all nodes were like the first."""
    option = machine.options[job.first_option]
    span = machine.partitions[option.partition]
    if option.end_member == option.first_member:  # it cannot start
        return 0.0
    cpus = machine.lanes[machine.members[option.first_member]].amounts[CPUS]
    nodes = max(job.nodes - 1, job.cpus / cpus)
    return float(min(1.0, nodes / (span.end_member - span.first_member)))


@inner
def _load_on(job: Row, machine: Machine, busy: Ints, largest: Ints) -> tuple[float, int]:
    """Return the idle part of a job's partition, and the CPUs of the largest job there."""
    span = machine.partitions[machine.options[job.first_option].partition]
    cpus = taken = most = 0
    for lane in machine.members[span.first_member : span.end_member]:
        cpus, taken = cpus + machine.lanes[lane].amounts[CPUS], taken + busy[lane]
        most = max(most, largest[lane])
    return 1 - taken / cpus, most


@kernel
def set_groups(jobs: Table, options: Table, overlap: Flags) -> int:
    """Number the sets of jobs that compete for no nodes with any other set, and count them."""
    roots, numbers = filled(len(overlap), variable(-1)), filled(len(overlap), variable(-1))
    for job in jobs:
        for option in options[job.first_option : job.end_option]:
            roots[option.partition] = option.partition
    for one in range(len(roots)):
        for other in range(one):
            if overlap[one, other] and roots[one] >= 0 and roots[other] >= 0:
                roots[_root(roots, one)] = _root(roots, other)
    for job in jobs:
        for option in options[job.first_option + 1 : job.end_option]:
            roots[_root(roots, option.partition)] = _root(
                roots, options[job.first_option].partition
            )
    count = 0
    for job in jobs:
        root = _root(roots, options[job.first_option].partition)
        if numbers[root] < 0:
            numbers[root], count = count, count + 1
        job.group = numbers[root]
    return count


@inner
def _root(roots: Ints, partition: int) -> int:
    while roots[partition] != partition:
        partition = roots[partition]
    return partition


@kernel
def find_likes(jobs: Table, users: int) -> None:
    """Give each job the rank of its owner's last one, if that is like it, and their number."""
    last = filled(users, variable(-1))
    for rank in range(len(jobs)):
        job, before = jobs[rank], last[jobs[rank].user]
        is_like = before >= 0 and _are_alike(job, jobs[before])
        job.like, job.likes = (before, jobs[before].likes + 1) if is_like else (-1, 0)
        last[job.user] = rank


@kernel
def find_floods(jobs: Table, keys: Floats, groups: int, like_size: int) -> Ints:
    """Return the rank of each group's most deserving job with more likes than the search sees."""
    floods = filled(groups, variable(-1))
    for job in jobs:
        best = floods[job.group]
        if job.likes == 2 * like_size and (best < 0 or keys[job.rank] < keys[best]):
            floods[job.group] = job.rank
    return floods


@inner
def _are_alike(job: Row, other: Row) -> bool:
    same_times = job.limit_s == other.limit_s and job.run_s == other.run_s
    return bool(same_times and job.first_option == other.first_option and job.movable)


@kernel
def choose_window(
    jobs: Table, keys: Floats, users: int, groups: int, size: int, user_size: int, like_size: int
) -> Ints:
    """Mark with 1 the jobs to search over, up to `size` in each group.

    They are the longest overdue, the head of Slurm's order, and then the most deserving.
    """
    chosen, counts = filled(len(jobs), variable(0)), filled(users * groups, variable(0))
    taken, merits = filled(groups, variable(0)), np.empty(len(jobs))
    for rank in range(len(jobs)):
        job = jobs[rank]
        merits[rank] = 1000 * job.barrier + np.log(keys[rank])  # by barrier, then key
        if job.overdue_by_s:
            merits[rank] = -2000.0 - job.overdue_by_s
    by_merit = ranking(merits)
    for rank in by_merit:
        job = jobs[rank]
        if job.overdue_by_s and taken[job.group] < size:
            chosen[rank], taken[job.group] = 1, taken[job.group] + 1
        if not chosen[rank]:  # it waits for a later round
            job.overdue_by_s = job.least_factor = 0
    for rank in range(len(jobs)):
        job = jobs[rank]
        if taken[job.group] < size // 3 and job.likes < like_size:
            taken[job.group] += _take(job, chosen, counts, groups, -(-user_size // 2))
    for rank in by_merit:
        job = jobs[rank]
        if taken[job.group] < size and job.likes < like_size:
            taken[job.group] += _take(job, chosen, counts, groups, user_size)
    return chosen


@inner
def _take(job: Row, chosen: Ints, counts: Ints, groups: int, user_size: int) -> bool:
    owner = job.user * groups + job.group
    if chosen[job.rank] or counts[owner] >= user_size:
        return False
    chosen[job.rank] = 1
    counts[owner] += 1
    return True
