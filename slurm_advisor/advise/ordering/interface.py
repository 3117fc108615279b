"""What an ordering offers to `advise` and to a replay."""

import numpy as np

from slurm_advisor.advise.ordering.reorder import RECIPE, Decision, bounds_of, reorder
from slurm_advisor.compiled import Floats, Table
from slurm_advisor.model.methods import ORDERINGS, method_class
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.tables import Queue

_SEARCH = np.zeros(0)


class Ordering:
    """Write `keys`. As advice, its order still has to keep every rule and to pass selection.

    As a policy of a replay it owns the queue of EASY backfill, which is how papers run them.
    """

    plans_by = ""  # a predictor whose run times EASY then goes by, in place of the time limits

    def keys(self, pending: Table, now_s: int, seed: int) -> Floats:
        """Return a key for each row of JOB, whose `run_s` is predicted. The lowest goes first."""
        raise NotImplementedError

    def backfill_keys(self, pending: Table, now_s: int, seed: int) -> Floats:
        """Return the keys for all behind the first job, where those differ."""
        return self.keys(pending, now_s, seed)

    def decide(self, queue: Queue, settings: Settings) -> Decision:
        given = queue.pending, queue.now_s, settings.seed
        keys = self.backfill_keys(*given).astype(float)
        keys[self.keys(*given).argmin()] = -np.inf
        places = (keys.argsort(kind="stable").argsort() + 1).astype(np.float64)
        return reorder(queue, bounds_of(settings.order), RECIPE, places, settings.seed)


class RoaCons(Ordering):
    def decide(self, queue: Queue, settings: Settings) -> Decision:
        return reorder(queue, bounds_of(settings.order), RECIPE, _SEARCH, settings.seed)


def make_ordering(name: str) -> Ordering:
    ordering: Ordering = method_class(ORDERINGS[name])()
    return ordering
