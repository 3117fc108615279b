"""What part of the cluster the tree of associations grants, and what Slurm has charged."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from slurm_advisor.model.cluster import Association


class Grant(NamedTuple):
    user: str
    account: str
    granted: float  # of the whole cluster
    charged: float  # of all decayed usage: sshare's RawUsage over the root's


def grants_of(associations: Sequence[Association]) -> list[Grant]:
    """Give each user's association the product of its parts among siblings, up to the root."""
    accounts = {each.account: each for each in associations if not each.user}
    siblings: Counter[str] = Counter()
    for each in associations:
        siblings[_above(each)] += each.shares
    users = [each for each in associations if each.user]
    usage = max([sum(each.usage for each in users), *(each.usage for each in accounts.values())])

    def granted(association: Association) -> float:
        part, at, seen = 1.0, association, set()
        while (parent := _above(at)) and parent not in seen:
            part *= at.shares / max(1, siblings[parent])
            seen.add(parent)
            at = accounts.get(parent, Association(parent))
        return part

    return [Grant(e.user, e.account, granted(e), e.usage / usage if usage else 0.0) for e in users]


def _above(association: Association) -> str:
    return association.account if association.user else association.parent
