"""What the record fixes in time: when some jobs may begin, and when others were cancelled."""

import numpy as np

from slurm_advisor.compiled import Ints, leaf
from slurm_advisor.scheduler.event_loop import Hook
from slurm_advisor.scheduler.state import ClusterState, drop_started
from slurm_advisor.scheduler.tables import NEVER


class Timetable(Hook):
    def __init__(self, state: ClusterState, cancels_s: Ints) -> None:
        jobs, self._state = state.jobs, state
        state.facts["cancelled"] = cancels_s < NEVER
        cancelled = np.flatnonzero(cancels_s < NEVER)
        begins_s = np.unique(jobs["begin_s"][jobs["begin_s"] > jobs["eligible_s"]])
        times_s = np.concatenate((cancels_s[cancelled], begins_s, [NEVER]))
        order = times_s.argsort(kind="stable")
        self._jobs = np.concatenate((cancelled, np.full(len(begins_s) + 1, -1)))[order]
        self._times_s, self._done = times_s[order], 0
        self.alarm_s = int(self._times_s[0])

    def at(self, phase: int) -> None:
        self._done = _cancel_due(self._state, self._times_s, self._jobs, self._done)
        self.alarm_s = int(self._times_s[self._done])


@leaf
def _cancel_due(state: ClusterState, times_s: Ints, jobs: Ints, done: int) -> int:
    clock = state.clock[0]
    before = clock.finished
    while times_s[done] <= clock.now_s:
        index, done = jobs[done], done + 1
        if index >= 0 and state.jobs[index].start_s == NEVER:
            state.jobs[index].start_s = state.facts[index].end_s = clock.now_s
            state.finished[clock.finished] = index
            clock.finished += 1
    drop_started(state, clock.finished - before)
    return done
