"""How near a model comes to the waits that the site recorded."""

from dataclasses import dataclass

import numpy as np

from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.model.history import UNKNOWN
from slurm_advisor.replay.metrics import wait_measures
from slurm_advisor.scheduler.workload import Workload

FAR = 2.0  # times the mean wait, either way
MOST_UNEXPLAINED = 2 / 3  # of the recorded waiting
_NEAR_ENOUGH_S = 60


def are_far_apart(model_s: float, recorded_s: float, factor: float = FAR) -> bool:
    """Say whether a model with this mean wait is too far from the record to claim a gain."""
    return max(model_s, recorded_s) > factor * min(model_s, recorded_s) + _NEAR_ENOUGH_S


@dataclass(frozen=True, slots=True)
class Nearness:
    jobs: int  # those with a recorded start
    recorded: dict[str, float]
    model: dict[str, float]
    rank_correlation: float | None  # Spearman's, job by job; none where either side is constant

    @property
    def is_far(self) -> bool:
        return are_far_apart(*self._means_s())

    @property
    def miss(self) -> float:
        """The factor between the two mean waits."""
        low_s, high_s = self._means_s()
        return (high_s + 1) / (low_s + 1)

    def _means_s(self) -> list[float]:
        return sorted((self.model["mean_wait_s"], self.recorded["mean_wait_s"]))


def recorded_waits(workload: Workload) -> tuple[Ints, Ints]:
    """Return the jobs that have a recorded start, and their waits."""
    known = np.flatnonzero(workload.recorded_waits_s != UNKNOWN)
    return known, workload.recorded_waits_s[known]


def nearness(workload: Workload, waits_s: Ints) -> Nearness | None:
    known, recorded_s = recorded_waits(workload)
    if not len(known):
        return None
    model_s = waits_s[known]
    correlation = None
    if np.ptp(recorded_s) and np.ptp(model_s):
        correlation = float(np.corrcoef(mean_ranks(recorded_s), mean_ranks(model_s))[0, 1])
    return Nearness(len(known), wait_measures(recorded_s), wait_measures(model_s), correlation)


def mean_ranks(values: Ints) -> Floats:
    """Ties share their mean rank. scipy.stats takes longer to import than a replay to run."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (counts.cumsum() - (counts - 1) / 2)[places]
    return ranks
