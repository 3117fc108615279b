"""Orderings from the literature, to compare ours with."""

import numpy as np

from slurm_advisor.advise.ordering.interface import Ordering
from slurm_advisor.compiled import Floats, Table


class ShortestFirst(Ordering):
    def keys(self, pending: Table, now_s: int, seed: int) -> Floats:
        return np.asarray(pending["limit_s"], float)


class SmallestAreaFirst(Ordering):
    def keys(self, pending: Table, now_s: int, seed: int) -> Floats:
        return np.asarray(pending["limit_s"] * pending["cpus"], float)


class F1(Ordering):
    """Carastan-Santos and de Camargo, 2017.

    They count submit times from the start of a trace. A live queue has no such start, so we
    count from its oldest job.
    """

    def keys(self, pending: Table, now_s: int, seed: int) -> Floats:
        since_s = pending["eligible_s"] - pending["eligible_s"].min() + 1
        return np.asarray(np.log10(pending["limit_s"]) * pending["cpus"] + 870 * np.log10(since_s))


class EasyPlusPlus(Ordering):
    """Tsafrir, Etsion and Feitelson, 2007: by arrival, and backfilled shortest first."""

    plans_by = "last-two"

    def keys(self, pending: Table, now_s: int, seed: int) -> Floats:
        return np.asarray(pending["eligible_s"], float)

    def backfill_keys(self, pending: Table, now_s: int, seed: int) -> Floats:
        return np.asarray(pending["run_s"], float)


class Shuffled(Ordering):
    """A job keeps its random key, or advice would flap."""

    def keys(self, pending: Table, now_s: int, seed: int) -> Floats:
        mixed = (pending["eligible_s"] * 31 + pending["limit_s"]) * 31 + pending["cpus"] + seed
        return np.asarray(np.modf(np.sin(mixed) * 1e6)[0])
