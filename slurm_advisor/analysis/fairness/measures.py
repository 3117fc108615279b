"""How evenly a queue treats its users, in one number."""

from dataclasses import dataclass

import numpy as np

from slurm_advisor.analysis.fairness.jobs import PeriodRuns
from slurm_advisor.compiled import Floats

CPU_HOUR_S = 3600.0  # also selection's floor under a user's usage


@dataclass(frozen=True, slots=True)
class Evenness:
    """Of the jobs that started in a stretch of time. None where no wait is known."""

    since_s: int
    until_s: int
    jobs: int
    mean_wait_s: float | None = None
    unfairness: float | None = None
    unfairness_unmodified: float | None = None
    jain: float | None = None
    gini: float | None = None


def evenness(jobs: PeriodRuns, since_s: int, until_s: int) -> Evenness:
    started = jobs.among & jobs.started & (jobs.began_s >= since_s) & (jobs.began_s < until_s)
    count, rows = int(started.sum()), np.flatnonzero(started & jobs.timed)
    if not len(rows):
        return Evenness(since_s, until_s, count)
    users, waits_s = jobs.users.of_job[rows], jobs.wait_s[rows]
    runs_s = jobs.run_s[rows].astype(np.float64)
    totals = [np.bincount(users, each) for each in (waits_s, runs_s, runs_s * jobs.cpus[rows])]
    counted = (totals[2] > 0) & jobs.users.are_known[: len(totals[2])]
    waited_s, ran_s, cpu_s = (each[counted].astype(np.float64) for each in totals)
    if not len(cpu_s):
        return Evenness(since_s, until_s, count, float(waits_s.mean()))
    # Bounded, and weighted down for the tiniest, so that no one user can decide the result.
    service, weights = ran_s / (waited_s + ran_s), np.minimum(1, cpu_s / CPU_HOUR_S)
    return Evenness(
        since_s,
        until_s,
        count,
        mean_wait_s=float(waits_s.mean()),
        unfairness=_squared_deviations(waited_s / np.maximum(cpu_s, CPU_HOUR_S)),
        unfairness_unmodified=_squared_deviations(waited_s / cpu_s),
        jain=jain(service, weights),
        gini=gini(service, weights),
    )


def jain(values: Floats, weights: Floats) -> float:
    """Jain's index: 1 where all are equal, and 1/n where one of n has everything."""
    return float((weights @ values) ** 2 / (weights.sum() * (weights @ values**2)))


def gini(values: Floats, weights: Floats) -> float:
    """Half the mean difference between two, over the mean: 0 where all are equal."""
    order = values.argsort()
    parts, amounts = weights[order] / weights.sum(), (weights * values)[order]
    return max(0.0, float(amounts @ (2 * parts.cumsum() - parts - 1) / amounts.sum()))


def _squared_deviations(values: Floats) -> float:
    return float(values.var() * len(values))
