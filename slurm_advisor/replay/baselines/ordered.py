"""EASY backfill whose queue an ordering sorts at every event."""

import numpy as np

from slurm_advisor.advise.ordering.interface import make_ordering
from slurm_advisor.compiled import Ints, leaf, variable
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.learner import Learner
from slurm_advisor.scheduler.backfill_plan import apply_slot
from slurm_advisor.scheduler.event_loop import ALARM, EVENTS, MAIN_DONE, SETTLED, Hook
from slurm_advisor.scheduler.state import ClusterState, waiting_span
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import Workload

# How much more a job is given, each time that it outlives its prediction, as in EASY++.
_EXTENSIONS_S = 60 * np.array([1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000])
_WHOLE_HISTORY_DAYS = 36_500  # the papers forget no run


class OrderingHook(Hook):
    def __init__(
        self, name: str, state: ClusterState, workload: Workload, settings: Settings
    ) -> None:
        self._state, self._ordering, self._seed = state, make_ordering(name), settings.seed
        predictor = self._ordering.plans_by or settings.order.predictor
        self._learner, self._limits_s = (
            Learner(state, workload, predictor, _WHOLE_HISTORY_DAYS),
            workload.jobs["limit_s"],
        )
        self._predicted, self._extensions = 0, np.zeros(len(workload.jobs), np.int64)
        self.phases = EVENTS | MAIN_DONE | SETTLED * bool(self._ordering.plans_by)

    def at(self, phase: int) -> None:
        state = self._state
        if phase in (ALARM, SETTLED):
            self.alarm_s = _extend(state, self._limits_s, self._extensions, _EXTENSIONS_S)
            return
        if phase == EVENTS:
            self._predict_arrivals()
        # The first job that must wait holds the reservation, whatever the order behind it.
        queue = state.queue[waiting_span(state.clock)][phase == MAIN_DONE :]
        if len(queue) > 1:
            keys_of = self._ordering.keys if phase == EVENTS else self._ordering.backfill_keys
            keys = keys_of(state.jobs.take(queue), int(state.clock["now_s"][0]), self._seed)
            queue[:] = queue[np.lexsort((queue, keys))]

    def _predict_arrivals(self) -> None:
        jobs, arrived = self._state.jobs, self._state.clock["arrived"][0]
        if arrived > self._predicted:
            new, self._predicted = np.arange(self._predicted, arrived), arrived
            self._learner.catch_up()
            jobs["run_s"][new] = self._learner.predict(new)
            if self._ordering.plans_by:
                jobs["limit_s"][new] = jobs["run_s"][new]


@leaf
def _extend(state: ClusterState, limits_s: Ints, counts: Ints, extensions_s: Ints) -> int:
    """Book on the jobs that have outlived their predictions. Return when the next one may."""
    clock, booked, next_s = state.clock[0], state.booked, NEVER
    for index in state.running[: clock.running]:
        slot = booked.slots[index]
        if slot.until_s <= clock.now_s:
            apply_slot(state.timeline, booked.allocations, slot, variable(1))
            more_s = extensions_s[min(counts[index], len(extensions_s) - 1)]
            slot.until_s = min(slot.until_s + more_s, slot.start_s + limits_s[index])
            apply_slot(state.timeline, booked.allocations, slot, variable(-1))
            counts[index] += 1
        next_s = min(next_s, slot.until_s)
    return next_s
