"""Replay a history on a cluster, and measure how far the waits are from the recorded ones."""

from dataclasses import dataclass
from math import log

import numpy as np

from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.recorded import mean_ranks
from slurm_advisor.replay.runs import Report
from slurm_advisor.scheduler.workload import workload_of

_SHORT_WAIT_S = 600  # is added to each wait, so that seconds do not count as large errors
_WEIGHT_OF_THE_MEAN = 0.25


@dataclass(frozen=True, slots=True)
class WaitError:
    jobs: int
    recorded_mean_wait_s: float
    model_mean_wait_s: float
    rank_correlation: float | None  # Spearman's; none where either side is constant
    log_error: float  # the mean, over the jobs, of the logarithm of the factor that each is off by

    @property
    def loss(self) -> float:
        """What a fit makes small. Each job's own error leads, since luck can hit a mean."""
        ratio = (self.model_mean_wait_s + 60) / (self.recorded_mean_wait_s + 60)
        return self.log_error + _WEIGHT_OF_THE_MEAN * abs(log(ratio))


def replayed_waits(history: History, cluster: Cluster, since_s: int | None, report: Report) -> Ints:
    """Return the wait of each row under Slurm's own order, or UNKNOWN if it was not replayed."""
    waits_s, workload = np.full(len(history), UNKNOWN), workload_of(history, cluster, since_s)
    if count := len(workload.jobs):
        schedule = run_policy("slurm", workload, Settings(), lambda done: report(done / count))
        waits_s[workload.rows] = schedule.waits_s
    return waits_s


def wait_error(history: History, waits_s: Ints, rows: Flags) -> WaitError | None:
    rows = rows & (waits_s != UNKNOWN) & (history["start_s"] != UNKNOWN)
    if not rows.any():
        return None
    recorded_s = np.maximum(0, history["start_s"] - history["eligible_s"])[rows]
    model_s, correlation = waits_s[rows], None
    if np.ptp(recorded_s) and np.ptp(model_s):
        correlation = float(np.corrcoef(mean_ranks(recorded_s), mean_ranks(model_s))[0, 1])
    errors = np.abs(np.log((model_s + _SHORT_WAIT_S) / (recorded_s + _SHORT_WAIT_S)))
    means = float(recorded_s.mean()), float(model_s.mean())
    return WaitError(int(rows.sum()), *means, correlation, float(errors.mean()))
