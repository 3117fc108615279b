"""Fair-share over the account tree: Fair Tree, and the classic formula."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import exp
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, inner, leaf, variable
from slurm_advisor.model.cluster import Association
from slurm_advisor.scheduler.state import PriorityWeights, charge
from slurm_advisor.scheduler.tables import NEVER, record

Owner = tuple[str, str]  # user and account
_NO_SHARES = 1e-9
_DEEPEST = 32
# `load` is its part of its siblings' usage over its part of their shares. `earlier` is its usage
# at `FairTree.since_s`. The last two are the classic formula's.
_MEMBER = record(
    "parent first_job heads",
    floats="shares earlier usage shares_below load share effective_usage",
    flags="of_parent seen",
)


class FairTree(NamedTuple):
    members: Table  # the workload's users, the other users, the accounts from below, the root
    paths: Ints  # each user's members from the top down, then the root, which has no load
    order: Ints  # users by first job; then, of those seen so far, the best first
    since_s: int
    classic: bool


NO_FAIR_TREE = FairTree(
    np.zeros(1, _MEMBER), np.zeros((0, 1), np.int64), np.zeros(0, np.int64), 0, False
)


def fair_tree_of(
    associations: Iterable[Association],
    users: Sequence[Owner],
    user_of_job: Ints,
    usage: Mapping[Owner, float],
    since_s: int,
    classic: bool,
) -> FairTree:
    """Users who never submit take up ranks too. Two members stand for those of each account."""
    known = {(a.user, a.account): a for a in sorted(associations, key=lambda a: not a.partition)}
    idle: defaultdict[tuple[str, bool], list[Owner]] = defaultdict(list)
    for owner in sorted(known.keys() - set(users)):
        if owner[0]:
            idle[owner[1], usage.get(owner, 0) > 0].append(owner)
    groups = [*([owner] for owner in users), *idle.values()]
    lineages = [_accounts_above(group[0][1], known) for group in groups]
    depths = {name: depth for names in lineages for depth, name in enumerate(names)}
    accounts = sorted(depths, key=depths.__getitem__, reverse=True)
    place = {name: len(groups) + at for at, name in enumerate(accounts)}
    members = np.zeros(len(groups) + len(accounts) + 1, _MEMBER)
    root = len(members) - 1
    paths = np.full((len(groups), 1 + max(map(len, lineages))), root)
    for at, names in enumerate(lineages):
        path = [*map(place.__getitem__, names), at]
        paths[at, : len(path)], members["parent"][path] = path, [root, *path[:-1]]
    for member, group in zip(
        members, [*groups, *([("", name)] for name in accounts)], strict=False
    ):
        found = [known.get(owner) or Association(owner[1]) for owner in group]
        member["shares"] = sum(each.shares for each in found if not each.shares_of_parent)
        member["of_parent"] = all(each.shares_of_parent for each in found)
        member["heads"], member["earlier"] = len(group), sum(usage.get(o, 0) for o in group)
    first_jobs = members["first_job"][: len(groups)]
    present, firsts = np.unique(user_of_job, return_index=True)
    first_jobs[:] = NEVER
    first_jobs[present] = firsts
    first_jobs[[group[0] in known for group in groups]] = -1
    return FairTree(members, paths, first_jobs.argsort(kind="stable"), since_s, classic)


def _accounts_above(account: str, known: Mapping[Owner, Association]) -> list[str]:
    """List them from the top down. Under Fairshare=parent an account's children move up."""
    names: list[str] = []
    for _ in range(_DEEPEST):
        found = known.get(("", account))
        if account == "root" or account in names:
            break
        if not (found and found.shares_of_parent):
            names.append(account)
        account = (found and found.parent) or "root"
    return names[::-1]


@leaf
def rank_users(tree: FairTree, users: Table, weights: PriorityWeights, clock: Row) -> None:
    """Set each user's fair-share. One with no association on record counts from their first job."""
    order, members, seen, total = tree.order, tree.members, 0, 0
    clock.ranked_s = clock.now_s
    while seen < len(order) and members[order[seen]].first_job < clock.arrived:
        seen, total = seen + 1, total + members[order[seen]].heads
    if seen == 0:
        return
    _weigh(tree, order[:seen], users, weights, clock.now_s)
    if tree.classic:
        _apply_classic(members, users)
        return
    for position in range(seen):
        user, hole = order[position], position
        while hole and _is_ahead(tree, user, order[hole - 1]):
            order[hole], hole = order[hole - 1], hole - 1
        order[hole] = user
    ahead = passed = 0
    for position in range(seen):
        user = order[position]
        if position and _is_ahead(tree, order[position - 1], user):
            ahead = passed
        passed += members[user].heads
        if user < len(users):
            users[user].fair_share = 1 - ahead / total


@inner
def _weigh(tree: FairTree, seen: Ints, users: Table, weights: PriorityWeights, now_s: int) -> None:
    members, kept = tree.members, exp(-weights.decay_per_s * max(0, now_s - tree.since_s))
    for member in members[len(tree.order) :]:
        member.usage = member.shares_below = 0.0
    for user in seen:
        members[user].usage, members[user].seen = members[user].earlier * kept, True
        if user < len(users):
            charge(users[user], weights, now_s, variable(0))
            members[user].usage += users[user].usage
    for member in members[:-1]:
        if member.seen:
            parent = members[member.parent]
            parent.usage, parent.seen = parent.usage + member.usage, True
            parent.shares_below += member.shares
    for member in members[:-1]:
        parent, member.load = members[member.parent], 0.0
        member.share = max(member.shares, _NO_SHARES) / max(parent.shares_below, 1.0)
        if not member.of_parent and not member.shares:
            member.load = 1 / _NO_SHARES
        elif not member.of_parent and member.usage:
            member.load = member.usage / parent.usage / member.share


@inner
def _is_ahead(tree: FairTree, user: int, other: int) -> bool:
    """Fair Tree merges the children of accounts that tie, which is to compare level by level."""
    for level in range(tree.paths.shape[1]):
        load, others = (
            tree.members[tree.paths[user, level]].load,
            tree.members[tree.paths[other, level]].load,
        )
        if load != others:
            return bool(load < others)
    return False


@inner
def _apply_classic(members: Table, users: Table) -> None:
    root = len(members) - 1
    members[root].share = 1.0
    for at in range(root - 1, -1, -1):
        member = members[at]
        parent = members[member.parent]
        part = 1.0 if member.of_parent else member.share
        own = member.usage / max(members[root].usage, _NO_SHARES)
        inherited = (parent.effective_usage - own) * part * (member.parent != root)
        member.effective_usage, member.share = own + inherited, parent.share * part
        if at < len(users):
            users[at].fair_share = 2.0 ** (-member.effective_usage / member.share)
