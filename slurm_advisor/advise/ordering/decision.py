"""What a round has decided, and what Slurm would make of it. A replay seldom asks the latter."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.factors import order_under
from slurm_advisor.advise.ordering.selection import Measures, measure
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.scheduler.forecast import Forecaster, forecast, make_forecaster
from slurm_advisor.scheduler.tables import Queue


class OrderForecast(NamedTuple):
    """One way to run the queue. Its arrays go by `Decision.jobs`."""

    factors: Ints
    order: Ints
    starts_s: Ints
    measures: Measures


class Decision:
    def __init__(self, queue: Queue, notes: Table) -> None:
        """`notes` go by the pending jobs: see entries.py."""
        self.queue, self.notes = queue, notes

    @cached_property
    def ranks(self) -> Ints:
        """Of the planned jobs, among the pending."""
        return np.flatnonzero(self.notes["planned"])

    @cached_property
    def jobs(self) -> Table:
        return self.queue.pending.take(self.ranks)

    @cached_property
    def own(self) -> OrderForecast:
        """Slurm's own order."""
        return self.under(np.zeros_like(self.ranks))

    @cached_property
    def advised(self) -> OrderForecast:
        factors = self.notes["factor"][self.ranks]
        return self.under(factors) if factors.any() else self.own

    @property
    def due_s(self) -> Ints:
        """The earliest start that Slurm's own order has ever offered each planned job."""
        due_s: Ints = np.minimum(self.jobs["due_s"], self.own.starts_s)
        return due_s

    def with_factors(self, factors: Ints, also_planned: Ints) -> "Decision":
        """Both go by the pending jobs."""
        notes = self.notes.copy()
        notes["factor"] = factors
        notes["planned"] |= (factors | also_planned) > 0
        return Decision(self.queue, notes)

    def under(self, factors: Ints) -> OrderForecast:
        queue, jobs, order = self.queue, self.jobs.copy(), order_under(self.jobs, factors)
        jobs["factor"] = factors
        starts_s = forecast(self._forecaster, jobs, order, queue.rules, queue.now_s)
        measures = measure(jobs, starts_s, queue.users, np.empty((len(queue.users), 2)))
        return OrderForecast(factors, order, starts_s, measures)

    @cached_property
    def _forecaster(self) -> Forecaster:
        return make_forecaster(self.queue, self.jobs)
