"""Draw run times from the weighted sample whose mean is the predictor's answer."""

import numpy as np

from slurm_advisor.advise.prediction.run_time import LIKENESS, REMEMBERED, RunMemory
from slurm_advisor.compiled import Floats, Ints, Table
from slurm_advisor.scheduler.tables import UNLIMITED_S

_NO_LIMIT_GUESS_S = 86_400
_PRIOR_POINTS = 8


def weighted_runs(memory: RunMemory, jobs: Table, elapsed_s: Ints) -> tuple[Floats, Floats]:
    """Return a row of run times for each job, and their weights. The last column is the limit."""
    ages, counts = np.arange(REMEMBERED), memory.counts[jobs["user"], None]
    past = memory.runs[jobs["user"][:, None], (counts - 1 - ages) % REMEMBERED]
    limits_s, elapsed_s = jobs["limit_s"][:, None], elapsed_s[:, None]
    unlimited_s = np.maximum(_NO_LIMIT_GUESS_S, 2 * elapsed_s)
    longest_s = np.where(limits_s < UNLIMITED_S, limits_s, unlimited_s)
    other_limit = past["limit_s"] != limits_s
    scaled = other_limit & (np.maximum(past["limit_s"], limits_s) < UNLIMITED_S)
    used = np.minimum(1.0, past["run_s"] / np.maximum(1, past["limit_s"]))
    runs_s = np.where(scaled, used * limits_s, np.minimum(past["run_s"], limits_s))
    evidence = runs_s / (runs_s + LIKENESS.evidence * longest_s)
    fading = 1 - (1 - LIKENESS.older) * evidence
    weights = (
        (fading.cumprod(axis=1) / fading * evidence)
        * ((ages < counts) & (runs_s >= elapsed_s))
        * np.where(other_limit, LIKENESS.other_limit, 1)
        * np.where(past["name"] == jobs["name"][:, None], 1, LIKENESS.other_name)
        * np.where(past["cpus"] == jobs["cpus"][:, None], 1, LIKENESS.other_size)
    )
    limit_weights = np.full((len(jobs), 1), LIKENESS.limit)
    return np.hstack((runs_s, longest_s)), np.hstack((weights, limit_weights))


def draw_runs(memory: RunMemory, jobs: Table, elapsed_s: Ints, luck: Floats) -> Ints:
    """Return the run time at each quantile in `luck`, which has a row a draw and a column a job.

    The limit's weight is spread over the time that is left: a job that has outlived all its
    owner's runs may still end at any moment.
    """
    runs_s, weights = weighted_runs(memory, jobs, elapsed_s)
    parts = np.arange(1, _PRIOR_POINTS + 1) / _PRIOR_POINTS
    prior_s = elapsed_s[:, None] + (runs_s[:, -1] - elapsed_s)[:, None] * parts
    runs_s = np.hstack((runs_s[:, :-1], prior_s))
    weights = np.hstack((weights[:, :-1], weights[:, -1:].repeat(len(parts), 1) / len(parts)))
    by_length = runs_s.argsort(axis=1)
    runs_s = np.take_along_axis(runs_s, by_length, axis=1)
    so_far = np.take_along_axis(weights, by_length, axis=1).cumsum(axis=1)
    so_far /= so_far[:, -1:]
    chosen = (so_far <= luck[:, :, None]).sum(axis=2)
    drawn_s: Ints = np.maximum(runs_s[np.arange(len(jobs)), chosen].astype(np.int64), elapsed_s + 1)
    return drawn_s
