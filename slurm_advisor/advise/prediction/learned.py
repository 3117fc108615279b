"""Predict run times from each user's latest finished jobs.

A prediction is a weighted sample: recent runs count more, and so do those with the same
name, limit and size. The limit itself is always in the sample, so that a few short runs
cannot make a long job look short. For a running job only the longer runs remain.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.prediction.interface import (
    LEAST_LEFT_S,
    NO_LIMIT_GUESS_S,
    REMEMBERED,
    Predictor,
    RunMemory,
)
from slurm_advisor.compiled import Floats, Ints, Row, Table, inner, leaf
from slurm_advisor.scheduler.tables import UNLIMITED_S


class Likeness(NamedTuple):
    """How much a past run counts, against 1 for the latest that is alike in every way."""

    older: float = 0.85  # for each run since
    other_name: float = 0.3
    other_number: float = 0.6  # a name that differs only in its digits
    other_limit: float = 0.04
    other_size: float = 0.3
    limit: float = 0.1  # the weight of the limit itself
    # A run this long counts half, and shorter ones less: they are cheap to fake.
    evidence_s: float = 120.0
    # Standard deviations added to a pending job's mean: an overrun spoils the plans behind it.
    caution: float = 0.4
    briefest_s: float = 30.0  # shorter runs are no more urgent


class Learned(Predictor):
    def __init__(self, users: int) -> None:
        super().__init__(users)
        self._likeness, self._scratch = Likeness(), np.empty((2, REMEMBERED + 1))

    def predict(self, jobs: Table, now_s: int, running: bool) -> None:
        _predict(self.memory, self._likeness, jobs, now_s, running, self._scratch)

    def sample(self, jobs: Table, elapsed_s: Ints) -> tuple[Floats, Floats]:
        runs_s, weights = np.zeros((2, len(jobs), REMEMBERED + 1))
        _sample(self.memory, self._likeness, jobs, elapsed_s, runs_s, weights)
        return runs_s, weights


@leaf
def _predict(
    memory: RunMemory, likeness: Likeness, jobs: Table, now_s: int, running: bool, scratch: Floats
) -> None:
    runs_s, weights = scratch[0], scratch[1]
    for index in range(len(jobs)):
        job, before = jobs[index], jobs[index - 1]
        if index and _are_twins(job, before) and (not running or job.start_s == before.start_s):
            job.run_s, job.brevity = before.run_s, before.brevity
            continue
        elapsed_s = max(0, now_s - job.start_s) if running else 0
        count = _weigh(memory, likeness, job, elapsed_s, runs_s, weights)
        total, run_sum, squares = (
            weights[-1],
            weights[-1] * runs_s[-1],
            weights[-1] * runs_s[-1] ** 2,
        )
        for age in range(count):
            total, run_sum = total + weights[age], run_sum + weights[age] * runs_s[age]
            squares += weights[age] * runs_s[age] ** 2
        mean_s, job.brevity = run_sum / total, weights[-1] / runs_s[-1] / total
        for age in range(0 if running else count):
            job.brevity += weights[age] / max(runs_s[age], likeness.briefest_s) / total
        if not running:
            deviation_s = np.sqrt(max(0.0, squares / total - mean_s**2))
            mean_s = min(job.limit_s, mean_s + likeness.caution * deviation_s)
        job.run_s = max(1, round(mean_s))
        if job.run_s <= elapsed_s:
            job.run_s = elapsed_s + LEAST_LEFT_S


@leaf
def _sample(
    memory: RunMemory,
    likeness: Likeness,
    jobs: Table,
    elapsed_s: Ints,
    runs_s: Floats,
    weights: Floats,
) -> None:
    for index in range(len(jobs)):
        _weigh(memory, likeness, jobs[index], elapsed_s[index], runs_s[index], weights[index])


@inner
def _are_twins(job: Row, other: Row) -> bool:
    same_request = job.limit_s == other.limit_s and job.cpus == other.cpus
    return bool(same_request and job.user == other.user and job.name == other.name)


@inner
def _weigh(
    memory: RunMemory, likeness: Likeness, job: Row, elapsed_s: int, runs_s: Floats, weights: Floats
) -> int:
    """Fill in one job's sample, from the latest run back and the limit last. Count the runs."""
    longest_s = job.limit_s if job.limit_s < UNLIMITED_S else max(NO_LIMIT_GUESS_S, 2 * elapsed_s)
    runs_s[-1], weights[-1] = longest_s, likeness.limit
    count, recency = memory.counts[job.user], 1.0
    known: int = min(count - memory.forgotten[job.user], REMEMBERED)
    for age in range(known):
        past = memory.runs[job.user, (count - 1 - age) % REMEMBERED]
        weight, run_s = recency, float(min(past.run_s, job.limit_s))
        if past.limit_s != job.limit_s:
            weight *= likeness.other_limit
            if max(past.limit_s, job.limit_s) < UNLIMITED_S:
                run_s = min(1.0, past.run_s / past.limit_s) * job.limit_s
        evidence = run_s / (run_s + likeness.evidence_s)
        recency *= 1 - (1 - likeness.older) * evidence
        renamed = likeness.other_number if past.stem == job.stem else likeness.other_name
        weight *= evidence * (1.0 if past.name == job.name else renamed)
        weight *= 1.0 if past.cpus == job.cpus else likeness.other_size
        runs_s[age], weights[age] = run_s, weight if run_s >= elapsed_s else 0.0
    return known
