"""How near the model of Slurm comes to the waits that the site recorded."""

from dataclasses import dataclass

import numpy as np

from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.replay.metrics import wait_measures
from slurm_advisor.scheduler.workload import Workload


@dataclass(frozen=True, slots=True)
class Nearness:
    jobs: int  # those with a recorded start
    recorded: dict[str, float]
    model: dict[str, float]
    rank_correlation: float | None  # Spearman's, job by job; none where either side is constant


def nearness(history: History, workload: Workload, starts_s: Ints) -> Nearness | None:
    known = history["start_s"][workload.rows] != UNKNOWN
    if not known.any():
        return None
    rows = workload.rows[known]
    recorded_s = np.maximum(0, history["start_s"][rows] - history["eligible_s"][rows])
    model_s = (starts_s - workload.jobs["eligible_s"])[known]
    correlation = None
    if np.ptp(recorded_s) and np.ptp(model_s):
        correlation = float(np.corrcoef(_ranks(recorded_s), _ranks(model_s))[0, 1])
    return Nearness(len(rows), wait_measures(recorded_s), wait_measures(model_s), correlation)


def _ranks(values: Ints) -> Floats:
    """Ties share their mean rank. scipy.stats takes longer to import than a replay to run."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (counts.cumsum() - (counts - 1) / 2)[places]
    return ranks
