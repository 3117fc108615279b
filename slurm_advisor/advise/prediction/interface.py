"""What a predictor of run times offers to `advise`, `explain`, placement and a replay."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints, Table, leaf
from slurm_advisor.model.methods import PREDICTORS, method_class
from slurm_advisor.scheduler.tables import UNLIMITED_S, record

REMEMBERED = 32  # runs a user
NO_LIMIT_GUESS_S = 86_400
LEAST_LEFT_S = 60
_PAST_RUN = record("name stem limit_s cpus run_s")
_LIMIT_WEIGHT = 0.04


class RunMemory(NamedTuple):
    runs: Table  # a ring for each user
    counts: Ints  # of the runs ever put in
    forgotten: Ints  # how many of those, the oldest, no longer count


class Predictor:
    """Write `guess_s`; the rest has defaults. Jobs are rows of JOB."""

    def __init__(self, users: int) -> None:
        counts, forgotten = np.zeros((2, users), np.int64)
        self.memory = RunMemory(np.zeros((users, REMEMBERED), _PAST_RUN), counts, forgotten)

    def guess_s(self, jobs: Table) -> Ints:
        """Return how long these jobs will run, if they have not started."""
        raise NotImplementedError

    def learn(self, jobs: Table, runs_s: Ints) -> None:
        """Take in finished runs, in the order of their ends."""
        _remember(self.memory, jobs, runs_s)

    def forget(self, users: Ints) -> None:
        """Drop the oldest run of each, which has left the history."""
        np.add.at(self.memory.forgotten, users, 1)

    def predict(self, jobs: Table, now_s: int, running: bool) -> None:
        """Set each job's `run_s`. One that has outlived its guess is expected to use its limit."""
        runs_s, limits_s = self.guess_s(jobs), jobs["limit_s"]
        if running:
            elapsed_s = now_s - jobs["start_s"]
            longest_s = np.where(limits_s > elapsed_s, limits_s, elapsed_s + LEAST_LEFT_S)
            runs_s = np.where(runs_s > elapsed_s, runs_s, longest_s)
        jobs["run_s"] = runs_s

    def sample(self, jobs: Table, elapsed_s: Ints) -> tuple[Floats, Floats]:
        """Return a row of run times for each job, and their weights. The last is the longest."""
        limits_s, guesses_s = jobs["limit_s"], self.guess_s(jobs)
        unlimited_s = np.maximum(NO_LIMIT_GUESS_S, 2 * elapsed_s)
        longest_s = np.where(limits_s < UNLIMITED_S, limits_s, unlimited_s)
        weights = np.column_stack((guesses_s >= elapsed_s, np.full(len(jobs), _LIMIT_WEIGHT)))
        return np.column_stack((guesses_s, longest_s)).astype(float), weights


def make_predictor(name: str, users: int) -> Predictor:
    predictor: Predictor = method_class(PREDICTORS[name])(users)
    return predictor


@leaf
def _remember(memory: RunMemory, jobs: Table, runs_s: Ints) -> None:
    for index in range(len(jobs)):
        job = jobs[index]
        past = memory.runs[job.user, memory.counts[job.user] % REMEMBERED]
        past.name, past.limit_s, past.cpus = job.name, job.limit_s, job.cpus
        past.stem, past.run_s = job.stem, runs_s[index]
        memory.counts[job.user] += 1
