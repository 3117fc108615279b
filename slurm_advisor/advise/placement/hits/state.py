"""What the two levels see when one task is to be placed (the paper's equations 20 and 21)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.learning.network import Array
from slurm_advisor.model.hits_model import GROUP_INPUTS, MACHINE_INPUTS

Indices = NDArray[np.intp]

_TINY = 1e-9


@dataclass(frozen=True, slots=True, eq=False)
class HitsOffer:
    """The machines that may take a task, and their groups. Times are in typical run times."""

    whole: Array  # by group: the task's time on all its machines together
    idle_share: Array  # by group: of its capacity
    group_of: Indices  # this and the rest by machine; every group has one
    busy: Array  # until the machine is free for the task
    run: Array
    price: Array
    late: Array  # how long after it is due the task would end; negative if before
    slack: float  # the guard lets a choice end this much after the earliest finish

    @property
    def cost(self) -> Array:
        return self.run * self.price + _TINY

    def members(self, group: int) -> Indices:
        return np.flatnonzero(self.group_of == group)

    def earliest(self) -> int:
        return int(self.late.argmin())


def group_inputs(offer: HitsOffer) -> Array:
    """Six figures, each with its mean and standard deviation over the groups, brought near 1."""
    counts = np.bincount(offer.group_of)
    price, cost = offer.price + _TINY, offer.cost
    figures = np.array(
        (
            np.log1p(np.bincount(offer.group_of, offer.busy == 0)),
            np.bincount(offer.group_of, price) / counts * (4 / price.min()),
            np.log(offer.whole + _TINY) / 3,
            np.bincount(offer.group_of, cost) / counts * (4 / cost.min()),
            np.arcsinh(np.bincount(offer.group_of, offer.busy) / counts) * 3,
            offer.idle_share * 4,  # the paper's `lt` is `whole` over this
        )
    ).T
    mean = figures.sum(axis=0) / len(figures)
    apart = figures - mean
    inputs = np.empty((len(figures), 3, 6), np.float32)
    inputs[:, 0] = apart * 2
    inputs[:, 1] = mean / 4
    inputs[:, 2] = np.sqrt((apart * apart).sum(axis=0) / len(figures))
    return np.arcsinh(inputs.reshape(-1, GROUP_INPUTS))


def machine_inputs(offer: HitsOffer, members: Indices) -> Array:
    """Each figure, its mean, standard deviation and minimum over the members, brought near 1."""
    late, cost = offer.late, offer.cost
    cost = cost / cost.min() - 1
    figures = np.array((offer.busy, offer.run, cost, np.maximum(late, 0), late)).T[members]
    mean, least = figures.sum(axis=0) / len(figures), figures.min(axis=0)
    apart = figures - mean
    inputs = np.empty((len(figures), 4, 5), np.float32)
    inputs[:, 0] = (figures - least) * 4
    inputs[:, 1] = mean
    inputs[:, 2] = np.sqrt((apart * apart).sum(axis=0) / len(figures))
    inputs[:, 3] = least
    return np.arcsinh(inputs.reshape(-1, MACHINE_INPUTS))
