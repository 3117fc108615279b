"""Teach a predictor the model's runs as they end."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.prediction.interface import make_predictor
from slurm_advisor.advise.prediction.teaching import teach
from slurm_advisor.compiled import Ints, Table, leaf
from slurm_advisor.model.codes import codes_of
from slurm_advisor.scheduler.record import CUT_BY_SLURM
from slurm_advisor.scheduler.state import ClusterState
from slurm_advisor.scheduler.tables import JOB
from slurm_advisor.scheduler.workload import Workload


class _Runs(NamedTuple):
    """Those that have ended, in order. The first `counts[0]` are learned, and `[1]` forgotten."""

    jobs: Ints
    rows: Table  # as asked, by person
    runs_s: Ints
    endings: Ints
    ends_s: Ints
    counts: Ints  # the third is of the model's finished jobs that have been seen


class Learner:
    def __init__(self, state: ClusterState, workload: Workload, name: str, days: int) -> None:
        self._state, self._asked, self._endings = state, workload.jobs, workload.endings
        # Slurm counts a user once in each account. To the advisor that is one person.
        self.people, names = codes_of(name for name, _ in workload.users)
        self.predictor, self.users = make_predictor(name, len(names)), len(names)
        jobs, runs_s, endings, ends_s = np.empty((4, len(state.jobs)), np.int64)
        rows, counts = np.empty(len(jobs), JOB), np.zeros(3, np.int64)
        self._runs = _Runs(jobs, rows, runs_s, endings, ends_s, counts)
        self._window_s = days * 86_400

    def catch_up(self) -> tuple[Ints, Ints]:
        """Learn the runs that have ended since the last call, and forget those that are too old.

        Return the jobs of each kind.
        """
        state, runs = self._state, self._runs
        model = state.clock, state.jobs, state.facts, state.finished
        first, end, first_old, end_old = _note_runs(
            *model, self._asked, self._endings, self.people, self._window_s, runs
        )
        new, old = slice(first, end), slice(first_old, end_old)
        if end > first:
            teach(self.predictor, runs.rows[new], runs.runs_s[new], runs.endings[new])
        if end_old > first_old:
            self.predictor.forget(runs.rows["user"][old][runs.endings[old] != CUT_BY_SLURM])
        return runs.jobs[new], runs.jobs[old]

    def predict(self, jobs: Ints, *, running: bool = False) -> Ints:
        rows = self._asked.take(jobs)
        rows["user"], rows["start_s"] = self.people[rows["user"]], self._state.jobs["start_s"][jobs]
        self.predictor.predict(rows, int(self._state.clock["now_s"][0]), running)
        runs_s: Ints = rows["run_s"]
        return runs_s


@leaf
def _note_runs(
    clocks: Table,
    jobs: Table,
    facts: Table,
    finished: Ints,
    asked: Table,
    endings: Ints,
    people: Ints,
    window_s: int,
    runs: _Runs,
) -> tuple[int, int, int, int]:
    """Return the span of the runs that are new, and that of those that have left the window."""
    first = end = runs.counts[0]
    first_old = end_old = runs.counts[1]
    for index in finished[runs.counts[2] : clocks[0].finished]:
        fact = facts[index]
        if not fact.cancelled:
            run_s = fact.end_s - jobs[index].start_s - fact.suspended_s
            is_victim = fact.preemptions > 0 and run_s < fact.run_s
            runs.jobs[end], runs.rows[end], runs.ends_s[end] = index, asked[index], fact.end_s
            runs.runs_s[end], runs.rows[end].user = run_s, people[asked[index].user]
            runs.endings[end], end = CUT_BY_SLURM if is_victim else endings[index], end + 1
    while end_old < end and runs.ends_s[end_old] < clocks[0].now_s - window_s:
        end_old += 1
    runs.counts[0], runs.counts[1], runs.counts[2] = end, end_old, clocks[0].finished
    return first, end, first_old, end_old
