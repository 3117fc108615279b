"""The tree of accounts: what part of the cluster it grants, and what Slurm has charged."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from math import nan
from typing import NamedTuple

from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Association, Cluster

ROOT = "root"


class Grant(NamedTuple):
    user: str  # empty for an account, with all that lies below it
    account: str
    granted: float  # of the whole cluster
    charged: float  # of all decayed usage: sshare's RawUsage over the root's


class AccountTree:
    def __init__(self, cluster: Cluster) -> None:
        self._associations, self._accounts = cluster.associations, Accounts(cluster)
        self._known = {each.account: each for each in cluster.associations if not each.user}
        self.path = cache(self._path)

    def _path(self, account: str) -> list[str]:
        """List the accounts from below the root down to this one."""
        above = [each.account for each in self._accounts.lineage("", account, "")]
        return [name for name in dict.fromkeys([account, *above]) if name != ROOT][::-1]

    def holds(self, parent: str, account: str) -> bool:
        return parent in self.path(account) or parent == ROOT

    def grants(self) -> list[Grant]:
        """Give each association the product of its parts among siblings, up to the root."""
        if not any(each.user for each in self._associations):
            return []  # a few accounts, named for their limits, say nothing of shares
        below: dict[str, float] = {}
        for each in self._associations:
            for name in (ROOT, *self.path(each.account)) if each.user else ():
                below[name] = below.get(name, 0) + each.usage
        # An account keeps the usage of users who have left it.
        below |= {name: each.usage for name, each in self._known.items() if each.usage}
        total = max(below.values(), default=0) or nan
        return [
            Grant(e.user, e.account, part, (e.usage if e.user else below.get(e.account, 0)) / total)
            for e, part in self._parts(self._associations)
        ]

    def due(self, active: Collection[tuple[str, str]]) -> dict[str, float]:
        """Return each account's part, where only these users, each with an account, compete."""
        accounts = {ROOT}.union(*map(self.path, {account for _, account in active}))
        rivals = [
            each
            for each in self._associations
            if ((each.user, each.account) in active if each.user else each.account in accounts)
        ]
        return {each.account: part for each, part in self._parts(rivals) if not each.user}

    def _parts(self, rivals: Sequence[Association]) -> Iterator[tuple[Association, float]]:
        steps = [(each, self._steps(each)) for each in rivals if _competes(each)]
        siblings: Counter[str] = Counter()
        for _, each in steps:
            siblings[each[-1][0]] += each[-1][1]
        gathered: dict[str, float] = {}
        for association, each in steps:
            part = 1.0
            for parent, shares in each:
                part *= shares / max(1, siblings[parent])
            yield association, part
            above = self.path(association.account if association.user else association.parent)
            for name in above[above.index(each[-1][0]) + 1 if each[-1][0] in above else 0 :]:
                gathered[name] = gathered.get(name, 0) + part
        for other in rivals:
            if not _competes(other):
                yield other, 1.0 if other.account == ROOT else gathered.get(other.account, 0)

    def _steps(self, association: Association) -> list[tuple[str, int]]:
        """From the top down: under which account each level competes, and with what shares."""
        accounts = [self._known.get(n) or Association(n) for n in self.path(association.account)]
        levels = list(filter(_competes, accounts)) + [association] * bool(association.user)
        parents = [ROOT, *(each.account for each in levels)]
        return [(parent, each.shares) for parent, each in zip(parents, levels, strict=False)]


def _competes(association: Association) -> bool:
    """Under Fairshare=parent an account only gathers its children, which compete a level up."""
    return bool(association.user) or not (
        association.shares_of_parent or association.account == ROOT
    )
