"""Whose the jobs are: by user, and by account at each level of the tree, with their shares."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import Names, PeriodRuns, alike, ratio
from slurm_advisor.analysis.fairness.shares import ROOT, AccountTree, Grant
from slurm_advisor.compiled import Flags, Floats


class Owners(NamedTuple):
    """Every job has one, and each array has an entry for each."""

    of_jobs: Names
    listed: Flags  # the rest are only there to be compared with
    granted: Floats
    due: Floats
    charged: Floats
    parents: Mapping[int, int]


def users_of(jobs: PeriodRuns, tree: AccountTree, grants: Sequence[Grant]) -> Owners:
    """What is due is the share granted among those who had jobs; with no grants, an equal one."""
    users, wanted = jobs.users, jobs.scope.account
    active, places = users.total(jobs.among) > 0, {name: at for at, name in enumerate(users.names)}
    granted, charged = np.full((2, len(active)), np.nan)
    claimed, found = 0.0, set()
    for grant in grants:
        if not grant.user or (at := places.get(grant.user)) is None:
            continue
        claimed += grant.granted * active[at]
        if wanted is None or tree.holds(wanted, grant.account):
            granted[at] = grant.granted + (granted[at] if at in found else 0)
            charged[at] = grant.charged + (charged[at] if at in found else 0)
            found.add(at)
    due = ratio(granted, np.array(claimed)) if grants else active / active.sum()
    return Owners(users, np.ones(len(active), bool), granted, due, charged, {})


def account_levels(
    jobs: PeriodRuns, tree: AccountTree, grants: Sequence[Grant]
) -> Iterator[Owners]:
    """From the top down. At each level, a job belongs to the account there that it lies below."""
    accounts, wanted = jobs.accounts, jobs.scope.account
    top = [ROOT] * (ROOT in (wanted, *accounts.names))
    paths = [[*top, *tree.path(name)] for name in accounts.names]
    names = list(dict.fromkeys(name for path in paths for name in path))
    places = {name: at for at, name in enumerate(names)}
    parents = {places[name]: places[above] for path in paths for above, name in pairwise(path)}
    own = {grant.account: grant for grant in grants if not grant.user}
    due = tree.due(_active(jobs)) if grants else {}
    shares = np.array(
        [
            (own[name].granted, due.get(name, np.nan), own[name].charged)
            if name in own
            else (np.nan,) * 3
            for name in names
        ]
    ).T
    for depth in range(max(map(len, paths))):
        listed = np.zeros(len(names), bool)
        for path in paths:
            if depth < len(path) and wanted in (None, *path[: depth + 1]):
                listed[places[path[depth]]] = True
        if listed.any():
            owners = np.array([places[path[: depth + 1][-1]] for path in paths])[accounts.of_job]
            yield Owners(Names(names, owners), listed, shares[0], shares[1], shares[2], parents)


def _active(jobs: PeriodRuns) -> set[tuple[str, str]]:
    users, accounts = (each.of_job[jobs.among] for each in (jobs.users, jobs.accounts))
    return {
        (jobs.users.names[users[at]], jobs.accounts.names[accounts[at]])
        for at in alike(users, accounts)[0].tolist()
    }
