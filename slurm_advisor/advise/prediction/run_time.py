"""Predict run times from each user's latest finished jobs.

A prediction is a weighted sample: recent runs count more, and so do those with the same
name, limit and size. The limit itself is always in the sample, so that a few short runs
cannot make a long job look short. For a running job only the longer runs remain.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Row, Table, leaf
from slurm_advisor.scheduler.tables import UNLIMITED_S, record

REMEMBERED = 32  # runs a user
_PAST_RUN = record("name limit_s cpus run_s")
_NO_LIMIT_GUESS_S = 86_400
_LEAST_LEFT_S = 60


class Likeness(NamedTuple):
    """How much a past run counts, against 1 for the latest that is alike in every way."""

    older: float = 0.85  # for each run since
    other_name: float = 0.3
    other_limit: float = 0.04
    other_size: float = 0.3
    limit: float = 0.04  # the weight of the limit itself
    # A run of this part of the limit counts half, and shorter ones less: they are cheap to fake.
    evidence: float = 0.01


LIKENESS = Likeness()


class RunMemory(NamedTuple):
    runs: Table  # a ring for each user
    counts: Ints


def empty_memory(users: int) -> RunMemory:
    return RunMemory(np.zeros((users, REMEMBERED), _PAST_RUN), np.zeros(users, np.int64))


@leaf
def learn(memory: RunMemory, jobs: Table, finished: Ints, runs_s: Ints) -> None:
    """Remember that `jobs[index]` ran for `runs_s[index]`, for each index in order of ending."""
    for index in finished:
        remember(memory, jobs[index].user, jobs[index], runs_s[index])


@leaf
def remember(memory: RunMemory, user: int, job: Row, run_s: int) -> None:
    past = memory.runs[user, memory.counts[user] % REMEMBERED]
    past.name, past.limit_s, past.cpus, past.run_s = job.name, job.limit_s, job.cpus, run_s
    memory.counts[user] += 1


def predict_with(
    name: str,
    memory: RunMemory,
    jobs: Table,
    now_s: int,
    running: bool,
    likeness: Likeness = LIKENESS,
) -> None:
    """Predict by the `learned` sample, or by one of two plain rules: `limit` and `last-two`."""
    if name == "learned":
        predict(memory, likeness, jobs, now_s, running)
        return
    runs_s = limits_s = jobs["limit_s"]
    if name == "last-two":
        counts = memory.counts[jobs["user"]]
        last, before = (
            memory.runs["run_s"][jobs["user"], (counts - n) % REMEMBERED] for n in (1, 2)
        )
        runs_s = np.where(counts >= 2, np.clip((last + before) // 2, 1, limits_s), limits_s)
    if running:
        elapsed_s = now_s - jobs["start_s"]
        longest_s = np.where(limits_s > elapsed_s, limits_s, elapsed_s + _LEAST_LEFT_S)
        runs_s = np.where(runs_s > elapsed_s, runs_s, longest_s)
    jobs["run_s"] = runs_s


@leaf
def predict(memory: RunMemory, likeness: Likeness, jobs: Table, now_s: int, running: bool) -> None:
    """Set each job's expected `run_s`."""
    for index in range(len(jobs)):
        job, before = jobs[index], jobs[index - 1]
        if index and _are_twins(job, before) and (not running or job.start_s == before.start_s):
            job.run_s = before.run_s
        else:
            _predict_one(memory, likeness, job, max(0, now_s - job.start_s) if running else 0)


@leaf
def _are_twins(job: Row, other: Row) -> bool:
    same_request = job.limit_s == other.limit_s and job.cpus == other.cpus
    return bool(same_request and job.user == other.user and job.name == other.name)


@leaf
def _predict_one(memory: RunMemory, likeness: Likeness, job: Row, elapsed_s: int) -> None:
    longest_s = job.limit_s if job.limit_s < UNLIMITED_S else max(_NO_LIMIT_GUESS_S, 2 * elapsed_s)
    total = likeness.limit
    run_sum, count, recency = total * longest_s, memory.counts[job.user], 1.0
    for age in range(min(count, REMEMBERED)):
        past = memory.runs[job.user, (count - 1 - age) % REMEMBERED]
        weight, run_s = recency, float(min(past.run_s, job.limit_s))
        if past.limit_s != job.limit_s:
            weight *= likeness.other_limit
            if max(past.limit_s, job.limit_s) < UNLIMITED_S:
                run_s = min(1.0, past.run_s / past.limit_s) * job.limit_s
        evidence = run_s / (run_s + likeness.evidence * longest_s)
        recency *= 1 - (1 - likeness.older) * evidence
        if run_s >= elapsed_s:
            weight *= evidence * (1.0 if past.name == job.name else likeness.other_name)
            weight *= 1.0 if past.cpus == job.cpus else likeness.other_size
            total, run_sum = total + weight, run_sum + weight * run_s
    job.run_s = max(1, round(run_sum / total))
    if job.run_s <= elapsed_s:
        job.run_s = elapsed_s + _LEAST_LEFT_S
