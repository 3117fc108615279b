"""Keep a replay's shadow, showing it no more than the daemon could."""

import numpy as np

from slurm_advisor.advise import promise
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.replay.learner import Learner
from slurm_advisor.scheduler.shadow import SEEN, Shadow
from slurm_advisor.scheduler.state import DEPENDENT, ClusterState
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import Workload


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
        self.shadow.settled_s = min(self.shadow.settled_s, int(workload.jobs["eligible_s"][0]))
        self._open, self._arrived = np.zeros(0, np.int64), 0
        self._bound_s = promise.least_bound_s(self.shadow.waits, max_extra_wait_s)
        self._next_s = int(workload.jobs["eligible_s"][0]) + promise.shadow_period_s(self._bound_s)

    def catch_up(self, now_s: int, users: Table) -> None:
        """If it is time, advance the shadow, and tell the model's jobs and `users` what follows."""
        if now_s < self._next_s:
            return
        state, shadow, arrived = self._state, self.shadow, self._state.clock["arrived"][0]
        self._open = np.concatenate((self._open, np.arange(self._arrived, arrived)))
        self._arrived, is_free = arrived, state.jobs["start_s"][self._open] != DEPENDENT
        jobs = self._open[is_free]
        seen = self._seen(jobs, now_s)
        kept = ~shadow.advance(now_s, jobs, seen, promise.shadow_lag_s(self._bound_s))
        jobs, seen = jobs[kept], seen[kept]
        self._open = np.sort(np.concatenate((jobs, self._open[~is_free])))
        waits = shadow.waits_with(now_s, jobs, seen)
        users["weight"] = promise.user_weights(waits) * (waits["jobs"] > 0)
        self._bound_s = promise.least_bound_s(waits, self._most_s)
        state.jobs["overdue_s"][jobs] = promise.overdue_times(
            shadow.starts_s[jobs], seen["eligible_s"], self._bound_s, self._most_s
        )
        self._next_s = now_s + promise.shadow_period_s(self._bound_s)

    def _seen(self, jobs: Ints, now_s: int) -> Table:
        state, seen = self._state, np.zeros(len(jobs), SEEN)
        seen["eligible_s"], seen["start_s"] = (
            state.jobs[f][jobs] for f in ("eligible_s", "start_s")
        )
        waiting, ends_s = seen["start_s"] == NEVER, state.facts["end_s"][jobs]
        ended = seen["ended"] = ~waiting & (ends_s <= now_s)
        seen["cancelled"] = ended & state.facts["cancelled"][jobs]
        seen["run_s"][ended] = (ends_s - seen["start_s"])[ended]
        # Waiting jobs as if just started, since the plans' caution would make the shadow late.
        seen["run_s"][~ended] = self._learner.predict(jobs[~ended], running=True)
        return seen
