"""Draw run times from the owner's like runs, or else as others at the site use their limits."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.prediction.interface import Predictor
from slurm_advisor.compiled import Floats, Ints, Table
from slurm_advisor.scheduler.tables import UNLIMITED_S

_PRIOR_POINTS = 8
_EVEN_SHARES = np.linspace(0, 1, 9)  # as if a few runs had ended all over their limits
_LATEST = 8  # runs of each user, so that one array does not speak for the site


class Habits(NamedTuple):
    predictor: Predictor
    shares: Floats  # of their limits that recent runs used, sorted

    def drawn_runs_s(self, jobs: Table, elapsed_s: Ints, luck: Floats) -> Ints:
        """Return the run time at each quantile in `luck`: a row a draw, and a column a job.

        The limit's weight goes to the site's shares of a limit that the job has not yet outlived.
        """
        runs_s, weights = self.predictor.sample(jobs, elapsed_s)
        longest_s, levels = runs_s[:, -1:], np.linspace(0, 1, len(self.shares))
        passed = np.interp(elapsed_s[:, None] / longest_s, self.shares, levels)
        parts = (np.arange(_PRIOR_POINTS) + 0.5) / _PRIOR_POINTS
        prior_s = longest_s * np.interp(passed + (1 - passed) * parts, levels, self.shares)
        runs_s = np.hstack((runs_s[:, :-1], prior_s))
        weights = np.hstack((weights[:, :-1], weights[:, -1:].repeat(len(parts), 1) / len(parts)))
        by_length = runs_s.argsort(axis=1)
        runs_s = np.take_along_axis(runs_s, by_length, axis=1)
        so_far = np.take_along_axis(weights, by_length, axis=1).cumsum(axis=1)
        so_far /= so_far[:, -1:]
        chosen = (so_far <= luck[:, :, None]).sum(axis=2)
        drawn_s = runs_s[np.arange(len(jobs)), chosen].round().astype(np.int64)
        at_least_s: Ints = np.maximum(drawn_s, elapsed_s + 1)
        return at_least_s


def habits_of(predictor: Predictor) -> Habits:
    runs, counts, _ = predictor.memory
    latest = np.take_along_axis(runs, (counts[:, None] - 1 - np.arange(_LATEST)) % runs.shape[1], 1)
    latest = latest[(latest["limit_s"] > 0) & (latest["limit_s"] < UNLIMITED_S)]
    shares = (latest["run_s"] / latest["limit_s"]).clip(max=1)
    return Habits(predictor, np.sort(np.append(shares, _EVEN_SHARES)))
