"""Draw run times from a predictor's weighted sample."""

import numpy as np

from slurm_advisor.advise.prediction.interface import Predictor
from slurm_advisor.compiled import Floats, Ints, Table

_PRIOR_POINTS = 8


def draw_runs(predictor: Predictor, jobs: Table, elapsed_s: Ints, luck: Floats) -> Ints:
    """Return the run time at each quantile in `luck`, which has a row a draw and a column a job.

    The limit's weight is spread over the time that is left: a job that has outlived all its
    owner's runs may still end at any moment.
    """
    runs_s, weights = predictor.sample(jobs, elapsed_s)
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
