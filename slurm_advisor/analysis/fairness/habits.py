"""What each owner's jobs are like: their waits' spread, their requests, and their class."""

import numpy as np

from slurm_advisor.advise.prediction.classes import measured_rows, memberships
from slurm_advisor.analysis.fairness.jobs import Names, PeriodRuns, ratio
from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.model.advice import JobClass
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.job import Job

_SLOWDOWN_BOUND_S = 10
_CLASSIFIED_RUNS = 50


def habits(jobs: PeriodRuns, owners: Names) -> dict[str, Floats]:
    history, runs_s = jobs.history, jobs.run_s
    ended = jobs.started & history["finished"] & (runs_s >= 0)
    slowdowns = np.maximum(1, (jobs.wait_s + runs_s) / np.maximum(runs_s, _SLOWDOWN_BOUND_S))
    limit_used = np.where(ended, ratio(runs_s, jobs.limit_s), np.nan)
    peaks_mib = np.where(
        ended & (history["used_memory_mib"] > 0), history["used_memory_mib"], np.nan
    )
    median_s, p95_s = _quantiles(jobs, owners, jobs.wait_s, 0.5, 0.95)
    return {
        "median_wait_s": median_s,
        "p95_wait_s": p95_s,
        "mean_bounded_slowdown": owners.mean(jobs.chosen & ended, slowdowns),
        "limit_used": _quantiles(jobs, owners, limit_used, 0.5)[0],
        "memory_used": _quantiles(jobs, owners, ratio(peaks_mib, history["memory_mib"]), 0.5)[0],
    }


def _quantiles(jobs: PeriodRuns, owners: Names, values: Floats, *parts: float) -> Floats:
    rows = jobs.chosen & ~np.isnan(values)
    counts = owners.total(rows).astype(np.int64)
    grouped, firsts = values[rows][_by_owner(owners, rows)], counts.cumsum() - counts
    for own in np.split(grouped, firsts[1:]):
        own.sort()
    found, some = np.full((len(parts), len(counts)), np.nan), counts > 0
    places = firsts[some] + np.outer(parts, counts[some] - 1)
    below, above = (grouped[edge(places).astype(np.int64)] for edge in (np.floor, np.ceil))
    found[:, some] = below + (above - below) * (places % 1)
    return found


def _by_owner(owners: Names, rows: Flags | Ints) -> Ints:
    """NumPy sorts small integers by radix, many times faster."""
    return owners.of_job[rows].astype(np.min_scalar_type(len(owners.names))).argsort(kind="stable")


def workload_classes(jobs: PeriodRuns, owners: Names, cluster: Cluster) -> list[str | None]:
    """Class each owner by the mean demand of its largest runs whose usage was gathered."""
    rows = measured_rows(jobs.history)
    rows = rows[(-jobs.cpu_s[rows]).argsort()]
    rows = rows[_by_owner(owners, rows)]
    if jobs.scope.account is not None or jobs.scope.partition is not None:
        # Not --user, so that a user's class is the same in their own report.
        rows = rows[(jobs.chosen if jobs.scope.user is None else jobs.among)[rows]]
    sorted_owners = owners.of_job[rows]
    firsts = sorted_owners.searchsorted(np.arange(len(owners.names)))
    rows = rows[np.arange(len(rows)) - firsts[sorted_owners] < _CLASSIFIED_RUNS]
    classes: list[str | None] = [None] * len(owners.names)
    if len(rows):
        sample, present = jobs.history.where(rows), np.bincount(sorted_owners).nonzero()[0].tolist()
        sample["name"][:], sample["user"][:] = "", list(map(str, owners.of_job[rows].tolist()))
        typical = [Job("", 0, str(owner)) for owner in present]
        for owner, row in zip(present, memberships(typical, sample, cluster), strict=True):
            classes[owner] = list(JobClass)[int(row.argmax())].value
    return classes
