"""The two networks' choice, the rule that guards it, and the reward that they learn from."""

from dataclasses import dataclass

import numpy as np

from slurm_advisor.advise.placement.hits.state import HitsOffer, group_inputs, machine_inputs
from slurm_advisor.learning.network import Array, Network, forward, new_network
from slurm_advisor.model.hits_model import GROUP_INPUTS, MACHINE_INPUTS

_HIDDEN = (32, 32)


@dataclass(frozen=True, slots=True, eq=False)
class Policy:
    """Each network scores one candidate at a time, so it serves any number of them."""

    groups: Network
    machines: Network

    @classmethod
    def untrained(cls, seed: int) -> "Policy":
        rng = np.random.default_rng(seed)
        return cls(
            new_network((GROUP_INPUTS, *_HIDDEN, 1), rng),
            new_network((MACHINE_INPUTS, *_HIDDEN, 1), rng),
        )

    def unguarded(self, offer: HitsOffer) -> int:
        members = offer.members(
            best(self.groups, group_inputs(offer)) if len(offer.whole) > 1 else 0
        )
        return int(members[best(self.machines, machine_inputs(offer, members))])

    def choose(self, offer: HitsOffer) -> int:
        return guarded(offer, self.unguarded(offer))


def best(network: Network, candidates: Array) -> int:
    return int(forward(network, candidates).argmax())


def guarded(offer: HitsOffer, machine: int) -> int:
    """Overrule a choice that would end far later than the earliest finish."""
    earliest = offer.earliest()
    return machine if offer.late[machine] - offer.late[earliest] <= offer.slack else earliest


def rewards(offer: HitsOffer, *, haste: float, thrift: float, balance: float) -> Array:
    """For each machine: equation 22, mended, and a bonus for a group that is idler than most."""
    cost, overdue = offer.cost, np.maximum(offer.late, 0)
    idler = (offer.idle_share - offer.idle_share.mean())[offer.group_of]
    saving = cost.min() / cost * np.maximum(1 - overdue, 0.1)
    earned: Array = thrift * saving - haste * overdue + balance * idler
    return earned
