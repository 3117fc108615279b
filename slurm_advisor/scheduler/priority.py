"""Slurm's multifactor priority, with Fair Tree over accounts and their users."""

from collections import Counter
from math import log
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints, Row, Table, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.codes import codes_of
from slurm_advisor.scheduler.state import (
    MOST_JOBS,
    ClusterState,
    PriorityWeights,
    charge,
    set_priority,
    sort_key,
)
from slurm_advisor.scheduler.tables import NEVER, record
from slurm_advisor.scheduler.workload import Workload

_NO_DECAY_S = 1000 * 365 * 86_400
_NO_SHARES = 1e-9
_MEMBER = record("account first_job heads", floats="shares account_shares load account_load")


def weights_of(scheduler: Scheduler) -> PriorityWeights:
    """Without accounting, Slurm ignores the weights of age and fair-share."""
    counts = scheduler.multifactor and scheduler.accounting
    return PriorityWeights(
        age=float(scheduler.weight_age * counts),
        fair_share=float(scheduler.weight_fair_share * counts),
        max_age_s=float(max(1, scheduler.max_age_s)),
        decay_per_s=log(2) / (scheduler.decay_half_life_s or _NO_DECAY_S),
    )


def fixed_priorities(workload: Workload, scheduler: Scheduler) -> Floats:
    """Return each job's priority from its size, partition and QOS."""
    cluster, jobs = workload.cluster, workload.jobs
    size = jobs["cpus"] / sum(node.cpus for node in cluster.nodes)
    if not cluster.nodes[0].pool:
        size = (size + jobs["nodes"] / len(cluster.nodes)) / 2
    partitions = _normalised([each.job_factor for each in cluster.partitions])
    qos = _normalised([*(each.priority for each in cluster.qos), 0])
    total: Floats = (
        scheduler.weight_size * (1 - size if scheduler.favor_small else size)
        + scheduler.weight_partition
        * partitions[workload.machine.options["partition"][jobs["first_option"]]]
        + scheduler.weight_qos * qos[workload.qos]
    )
    return total * scheduler.multifactor


def _normalised(values: list[int]) -> Floats:
    return np.array([value / max(1, *values) for value in values])


class FairTree(NamedTuple):
    """Accounts and their users, all accounts being siblings."""

    members: Table  # the workload's users come first
    account_loads: Floats
    order: Ints  # members by first job; then, of those seen so far, the best first


NO_FAIR_TREE = FairTree(np.zeros(0, _MEMBER), np.zeros(0), np.zeros(0, np.int64))


def fair_tree_of(workload: Workload) -> FairTree:
    """Users who never submit still take up ranks. One member stands for all those of an account."""
    shares = {(a.user, a.account): a.shares for a in workload.cluster.associations}
    active = set(workload.users)
    idle = Counter(account for user, account in shares if user and (user, account) not in active)
    owners = [*workload.users, *(("", account) for account in idle)]
    members = np.zeros(len(owners), _MEMBER)
    members["account"], accounts = codes_of(account for _, account in owners)
    members["heads"] = [*[1] * len(active), *idle.values()]
    members["shares"] = [shares.get(owner, 1) or _NO_SHARES for owner in owners]
    members["account_shares"] = [shares.get(("", name), 1) or _NO_SHARES for _, name in owners]
    present, first_jobs = np.unique(workload.jobs["user"], return_index=True)
    members["first_job"][: len(active)] = NEVER
    members["first_job"][present] = first_jobs
    members["first_job"][len(active) :] = -1
    members["first_job"][[owner in shares for owner in owners]] = -1
    return FairTree(members, np.zeros(len(accounts)), members["first_job"].argsort(kind="stable"))


@leaf
def rank_users(tree: FairTree, users: Table, weights: PriorityWeights, clock: Row) -> None:
    """Set each user's fair-share, by account and then within it.

    A user with no association on record counts from their first job.
    """
    order, members, seen, total = tree.order, tree.members, 0, 0
    clock.ranked_s = clock.now_s
    while seen < len(order) and members[order[seen]].first_job < clock.arrived:
        member = members[order[seen]]
        tree.account_loads[member.account] = 0.0
        seen, total = seen + 1, total + member.heads
    # Siblings share their totals, so usage over shares orders them as Slurm's ratio does.
    for user in order[:seen]:
        if user < len(users):
            member = members[user]
            charge(users[user], weights, clock.now_s, variable(0))
            member.load = users[user].usage / member.shares
            tree.account_loads[member.account] += users[user].usage / member.account_shares
    for position in range(seen):
        user, hole = order[position], position
        members[user].account_load = tree.account_loads[members[user].account]
        while hole and _is_ahead(members[user], members[order[hole - 1]]):
            order[hole], hole = order[hole - 1], hole - 1
        order[hole] = user
    ahead = passed = 0
    for position in range(seen):
        user = order[position]
        if position and _is_ahead(members[order[position - 1]], members[user]):
            ahead = passed
        passed += members[user].heads
        if user < len(users):
            users[user].fair_share = 1 - ahead / total


@leaf
def _is_ahead(this: Row, other: Row) -> bool:
    if this.account_load != other.account_load:
        return bool(this.account_load < other.account_load)
    return bool(this.load < other.load)


@leaf
def refresh_priorities(state: ClusterState, waiting: Ints, now_s: int) -> None:
    """Recompute these jobs' priorities, and sort the queue again."""
    jobs, facts, count = state.jobs, state.facts, state.clock[0].waiting
    for index in waiting:
        set_priority(jobs[index], facts[index], state.users[jobs[index].user], state.weights, now_s)
    set_keys(jobs, facts, state.queue[:count], state.keys, variable(1) > 0)
    _shell_sort(state.keys[:count])
    for position in range(count):
        state.queue[position] = state.keys[position] % MOST_JOBS


@leaf
def _shell_sort(keys: Ints) -> None:
    """Quick where little has moved, and far quicker to compile than NumPy's sort."""
    gap = 1
    while gap < len(keys) // 9:
        gap = 3 * gap + 1
    while gap:
        for position in range(gap, len(keys)):
            key, hole = keys[position], position
            while hole >= gap and keys[hole - gap] > key:
                keys[hole], hole = keys[hole - gap], hole - gap
            keys[hole] = key
        gap //= 3


@leaf
def set_keys(jobs: Table, facts: Table, queue: Ints, keys: Ints, with_factors: bool) -> None:
    for position in range(len(queue)):
        index = queue[position]
        job = jobs[index]
        keys[position] = sort_key(facts[index], job.priority + job.factor * with_factors, index)
