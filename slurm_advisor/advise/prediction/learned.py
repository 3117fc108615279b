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


class Learned(Predictor):
    def __init__(self, users: int) -> None:
        super().__init__(users)
        self._likeness, self._scratch = Likeness(), np.empty((2, REMEMBERED))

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
    runs_s, weights, count = scratch[0], scratch[1], 0
    for index in range(len(jobs)):
        job, before = jobs[index], jobs[index - 1]
        if not (index and _are_twins(job, before)):
            count = _weigh(memory, likeness, job, runs_s, weights)
        elif not running or job.start_s == before.start_s:
            job.run_s, job.deviation_s = before.run_s, before.deviation_s
            continue
        elapsed_s = max(0, now_s - job.start_s) if running else 0
        total, longest_s = likeness.limit, float(_longest_s(job, elapsed_s))
        run_sum, squares = total * longest_s, total * longest_s**2
        for age in range(count):
            weight = weights[age] * (runs_s[age] >= elapsed_s)
            total, run_sum = total + weight, run_sum + weight * runs_s[age]
            squares += weight * runs_s[age] ** 2
        mean_s = run_sum / total
        job.deviation_s = np.sqrt(max(0.0, squares / total - mean_s**2))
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
        for age in range(_weigh(memory, likeness, jobs[index], runs_s[index], weights[index])):
            weights[index, age] *= runs_s[index, age] >= elapsed_s[index]
        runs_s[index, -1] = _longest_s(jobs[index], elapsed_s[index])
        weights[index, -1] = likeness.limit


@inner
def _longest_s(job: Row, elapsed_s: int) -> int:
    return int(job.limit_s if job.limit_s < UNLIMITED_S else max(NO_LIMIT_GUESS_S, 2 * elapsed_s))


@inner
def _are_twins(job: Row, other: Row) -> bool:
    same_request = job.limit_s == other.limit_s and job.cpus == other.cpus
    return bool(same_request and job.user == other.user and job.name == other.name)


@inner
def _weigh(memory: RunMemory, likeness: Likeness, job: Row, runs_s: Floats, weights: Floats) -> int:
    """Fill in the past runs of one job's sample, from the latest back, and count them."""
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
        runs_s[age], weights[age] = run_s, weight
    return known
