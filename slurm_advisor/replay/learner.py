"""Teach a predictor the model's runs as they end."""

from slurm_advisor.advise.prediction.interface import make_predictor
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.codes import codes_of
from slurm_advisor.scheduler.state import ClusterState
from slurm_advisor.scheduler.workload import Workload


class Learner:
    def __init__(self, state: ClusterState, workload: Workload, name: str, days: int) -> None:
        self._state, self._asked, self._cancelled = state, workload.jobs, state.facts["cancelled"]
        # Slurm counts a user once in each account. To the advisor that is one person.
        self.people, names = codes_of(name for name, _ in workload.users)
        self.predictor, self.users, self._learned = make_predictor(name, len(names)), len(names), 0
        self._window_s, self._forgotten = days * 86_400, 0

    def catch_up(self) -> tuple[Ints, Ints]:
        """Learn the runs that have ended since the last call, and forget those that are too old.

        Return the jobs of each kind.
        """
        state = self._state
        ended = state.finished[self._learned : state.clock["finished"][0]]
        self._learned += len(ended)
        if len(ended := self._that_ran(ended)):
            runs_s = state.facts["end_s"][ended] - state.jobs["start_s"][ended]
            self.predictor.learn(self._rows(ended), runs_s)
        first, oldest_s = self._forgotten, state.clock["now_s"][0] - self._window_s
        ends_s, finished = state.facts["end_s"], state.finished
        while self._forgotten < self._learned and ends_s[finished[self._forgotten]] < oldest_s:
            self._forgotten += 1
        expired = self._that_ran(finished[first : self._forgotten])
        if len(expired):
            self.predictor.forget(self.people[self._asked["user"][expired]])
        return ended, expired

    def predict(self, jobs: Ints, *, running: bool = False) -> Ints:
        rows = self._rows(jobs)
        rows["start_s"] = self._state.jobs["start_s"][jobs]
        self.predictor.predict(rows, int(self._state.clock["now_s"][0]), running)
        runs_s: Ints = rows["run_s"]
        return runs_s

    def _that_ran(self, jobs: Ints) -> Ints:
        return jobs[~self._cancelled[jobs]] if len(jobs) else jobs

    def _rows(self, jobs: Ints) -> Table:
        rows = self._asked.take(jobs)
        rows["user"] = self.people[rows["user"]]
        return rows
