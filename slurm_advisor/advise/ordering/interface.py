"""What an ordering offers to `advise` and to a replay."""

import numpy as np

from slurm_advisor.advise.ordering.bounds import bounds_of
from slurm_advisor.advise.ordering.decision import Decision
from slurm_advisor.advise.ordering.entries import NOTE
from slurm_advisor.advise.ordering.reorder import reorder
from slurm_advisor.compiled import Floats, Table
from slurm_advisor.model.methods import ORDERINGS, method_class
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.tables import Queue

_BY_SCORE = np.zeros(0)


class Ordering:
    """Write `keys`. As advice, its order still has to keep every rule, and to shorten the plan.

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
        places = keys.argsort(kind="stable").argsort() / len(keys)
        return _decided(queue, settings, places)


class RoaCons(Ordering):
    def decide(self, queue: Queue, settings: Settings) -> Decision:
        return _decided(queue, settings, _BY_SCORE)


def _decided(queue: Queue, settings: Settings, places: Floats) -> Decision:
    notes, bounds = np.zeros(len(queue.pending), NOTE), bounds_of(settings.order)
    bounds = bounds._replace(evaluations=0) if len(places) else bounds
    reorder(queue, notes, bounds, settings.order.score, places, settings.seed)
    return Decision(queue, notes)


def make_ordering(name: str) -> Ordering:
    ordering: Ordering = method_class(ORDERINGS[name])()
    return ordering
