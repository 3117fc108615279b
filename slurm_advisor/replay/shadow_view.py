"""Keep a replay's shadow, showing it no more than the daemon could."""

from typing import Protocol

import numpy as np

from slurm_advisor.advise.shadow.driver import Pace, advance, is_surprised
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.replay.learner import Learner
from slurm_advisor.scheduler.shadow import SEEN, Shadow
from slurm_advisor.scheduler.state import DEPENDENT, ClusterState
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import Workload


class Follower(Protocol):
    def catch_up(self, now_s: int, users: Table) -> None: ...


class ShadowView:
    def __init__(
        self,
        state: ClusterState,
        workload: Workload,
        scheduler: Scheduler,
        learner: Learner,
        max_extra_wait_s: int,
    ) -> None:
        self._state, self._learner, self._most_s = state, learner, max_extra_wait_s
        self.shadow = Shadow(workload, scheduler)
        first_s = int(workload.jobs["eligible_s"][0])
        self.shadow.settled_s = min(self.shadow.settled_s, first_s)
        self._pace, self._arrived = Pace(first_s, first_s), 0
        self._earliest_s = np.full(len(state.jobs), NEVER)
        self._open = self._watched = self._watched_runs_s = np.zeros(0, np.int64)

    def catch_up(self, now_s: int, users: Table) -> None:
        """If it is time, advance the shadow, and tell the model's jobs and `users` what follows."""
        surprised = len(self._watched) > 0 and self._is_surprised(now_s)
        if now_s < self._pace.next_s(self._most_s) and not surprised:
            return
        state, arrived = self._state, self._state.clock["arrived"][0]
        self._open = np.concatenate((self._open, np.arange(self._arrived, arrived)))
        self._arrived, is_free = arrived, state.jobs["start_s"][self._open] != DEPENDENT
        jobs = self._open[is_free]
        seen = self._seen(jobs, now_s)
        found = advance(
            self.shadow,
            self._pace,
            now_s,
            jobs,
            seen,
            self._earliest_s[jobs],
            self._most_s,
            surprised=surprised,
        )
        self._pace, jobs, watched = found.pace, jobs[found.kept], found.watched_runs_s > 0
        self._watched, self._watched_runs_s = jobs[watched], found.watched_runs_s[watched]
        self._open = np.sort(np.concatenate((jobs, self._open[~is_free])))
        users["shadow_jobs"], users["shadow_waited_s"] = (
            found.waits[f] for f in ("jobs", "shadow_s")
        )
        state.jobs["shadow_s"][jobs] = self.shadow.starts_s[jobs]
        state.jobs["overdue_s"][jobs], self._earliest_s[jobs] = found.overdue_s, found.earliest_s

    def _is_surprised(self, now_s: int) -> bool:
        starts_s, facts = self._state.jobs["start_s"][self._watched], self._state.facts
        ends_s = facts["end_s"][self._watched]
        ended = (starts_s < NEVER) & (ends_s <= now_s) & ~facts["cancelled"][self._watched]
        return ended.any() and is_surprised(self._watched_runs_s[ended], (ends_s - starts_s)[ended])

    def _seen(self, jobs: Ints, now_s: int) -> Table:
        state, seen = self._state, np.zeros(len(jobs), SEEN)
        seen["eligible_s"], seen["start_s"] = (
            state.jobs[f][jobs] for f in ("eligible_s", "start_s")
        )
        waiting, ends_s = seen["start_s"] == NEVER, state.facts["end_s"][jobs]
        ended = seen["ended"] = ~waiting & (ends_s <= now_s)
        seen["cancelled"] = ended & state.facts["cancelled"][jobs]
        seen["run_s"][ended] = (ends_s - seen["start_s"])[ended]
        seen["run_s"][~ended] = self._learner.predict(jobs[~ended], running=True)
        return seen
