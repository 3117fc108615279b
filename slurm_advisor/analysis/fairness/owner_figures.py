"""How each user or account has fared."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.behind import Behind
from slurm_advisor.analysis.fairness.charges import Charges
from slurm_advisor.analysis.fairness.gpus import gpu_use
from slurm_advisor.analysis.fairness.habits import habits
from slurm_advisor.analysis.fairness.impact import Moves, UserImpact, WouldWait
from slurm_advisor.analysis.fairness.jobs import Names, PeriodRuns, ratio
from slurm_advisor.analysis.fairness.like import LEAST_COMPARED_JOBS, LikeJobs
from slurm_advisor.analysis.fairness.owners import Owners
from slurm_advisor.compiled import Flags, Floats

_LEAST_OTHERS_JOBS = 20
_HOG_TIMES = 3.0
_HOG_LEAST_SHARE = 0.2
STARVED_TIMES = 3.0
_FALSE_ALARMS = 0.01  # in one report
_OWN_DOING = ("behind_own", "at_own_limit")


@dataclass(frozen=True, slots=True)
class OwnerFigures:
    """docs/reference/report.md defines each field. None is not known."""

    name: str
    jobs: int
    cpu_hours: float | None
    gpu_hours: float | None
    share_used: float | None
    share_granted: float | None
    share_due: float | None
    share_charged: float | None
    mean_wait_s: float | None
    median_wait_s: float | None
    p95_wait_s: float | None
    mean_bounded_slowdown: float | None
    normalised_wait: float | None
    compared_jobs: int
    compared_wait_s: float | None
    like_wait_s: float | None
    like_ratio: float | None
    behind_own: float | None
    behind_others: float | None
    others_behind: float | None
    still_waiting: int
    limit_used: float | None
    memory_used: float | None
    workload_class: str | None
    verdict: Literal["hog", "starved"] | None
    charged_hours: float | None
    share_cpu: float | None
    shard_hours: float | None
    measured_gpu_hours: float | None
    idle_gpu_hours: float | None
    gpu_utilization: float | None
    gpu_memory_mib: float | None
    waited_s: float | None
    still_waiting_mean_s: float | None
    still_waiting_longest_s: float | None
    at_own_limit: float | None
    at_shared_limit: float | None
    chief_limit: str | None
    comparable_jobs: int
    like_ratio_is_weak: bool | None
    wider_jobs: int | None
    wider_wait_s: float | None
    wider_like_wait_s: float | None
    wider_ratio: float | None
    wider_ignores: str | None
    parent: str | None = None  # of an account
    behind: tuple[tuple[str, float], ...] = ()
    trend_wait_s: tuple[float | None, ...] = ()  # for each step of the trend
    applied: Moves | None = None
    observed: Moves | None = None
    replayed: WouldWait | None = None
    impact: UserImpact | None = None


class Evidence(NamedTuple):
    owners: Owners
    charges: Charges
    like: LikeJobs
    behind: Behind
    at_own_limit_s: Floats
    at_shared_limit_s: Floats


def columns_of(jobs: PeriodRuns, evidence: Evidence) -> dict[str, Floats]:
    """Return the numeric fields of `OwnerFigures`, for every owner."""
    owners, like = evidence.owners.of_jobs, evidence.like
    timed = jobs.chosen & jobs.timed
    return {
        "jobs": owners.total(jobs.chosen & jobs.started),
        **_usage(jobs, owners, evidence.charges),
        "share_granted": evidence.owners.granted,
        "share_due": evidence.owners.due,
        "share_charged": evidence.owners.charged,
        "mean_wait_s": owners.mean(timed, jobs.wait_s),
        "normalised_wait": ratio(
            owners.total(timed, jobs.wait_s), owners.total(timed, jobs.run_s * 1.0 * jobs.cpus)
        ),
        "comparable_jobs": like.comparable_jobs,
        "compared_jobs": like.close.jobs,
        "compared_wait_s": like.close.own_wait_s,
        "like_wait_s": like.close.like_wait_s,
        "like_ratio": like.close.ratio,
        "wider_jobs": like.wider.jobs,
        "wider_wait_s": like.wider.own_wait_s,
        "wider_like_wait_s": like.wider.like_wait_s,
        "wider_ratio": like.wider.ratio,
        **_waiting(jobs, evidence),
        **habits(jobs, owners),
    }


def _usage(jobs: PeriodRuns, owners: Names, charges: Charges) -> dict[str, Floats]:
    chosen = jobs.chosen
    used_s, charged_s = (owners.total(chosen, each) for each in (jobs.cpu_s, charges.charged_s))
    columns = {
        "cpu_hours": used_s / 3600,
        "charged_hours": charged_s / 3600 if charges.known else charged_s * np.nan,
        "share_used": ratio(charged_s, charges.charged_s[jobs.among].sum()),
        "share_cpu": ratio(used_s, jobs.cpu_s[jobs.among].sum()),
        **gpu_use(jobs, owners),
    }
    no_run_times = (used_s == 0) & (owners.total(chosen & jobs.started & (jobs.run_s < 0)) > 0)
    return {name: np.where(no_run_times, np.nan, column) for name, column in columns.items()}


def _waiting(jobs: PeriodRuns, evidence: Evidence) -> dict[str, Floats]:
    owners, behind = evidence.owners.of_jobs, evidence.behind
    waited_s, all_s = (owners.total(rows, jobs.queued_s) for rows in (jobs.chosen, jobs.among))
    untimed = (waited_s == 0) & (owners.total(jobs.chosen & jobs.started & ~jobs.timed) > 0)
    stuck = jobs.chosen & ~np.isnan(jobs.so_far_s)
    return {
        "waited_s": np.where(untimed, np.nan, waited_s),
        "at_own_limit": ratio(evidence.at_own_limit_s, waited_s),
        "at_shared_limit": ratio(evidence.at_shared_limit_s, waited_s),
        "behind_own": ratio(behind.own_s, waited_s),
        "behind_others": ratio(behind.others_s, waited_s),
        "others_behind": ratio(behind.caused_s, all_s.sum() - all_s),
        "still_waiting": owners.total(jobs.chosen & jobs.waiting, jobs.tasks),
        "still_waiting_mean_s": ratio(
            owners.total(stuck, jobs.so_far_s * jobs.tasks), owners.total(stuck, jobs.tasks)
        ),
        "still_waiting_longest_s": owners.most(stuck, jobs.so_far_s),
    }


def hogs_and_starved(
    jobs: PeriodRuns, evidence: Evidence, columns: dict[str, Floats]
) -> tuple[Flags, Flags]:
    owners = evidence.owners
    counts = owners.of_jobs.total(jobs.among & (jobs.started | jobs.waiting), jobs.tasks)
    used, due = columns["share_used"], columns["share_due"]
    # Among two or three, nobody can use three times what is due.
    too_much = np.maximum(_HOG_LEAST_SHARE, np.minimum(_HOG_TIMES * due, (1 + due) / 2))
    hogs = (used >= too_much) & (counts.sum() - counts >= _LEAST_OTHERS_JOBS)
    # Waiting after overuse of a real grant is fair-share at work.
    overused = (used > 2 * due) & ~np.isnan(owners.granted)
    own_doing = np.nansum([columns[name] for name in _OWN_DOING], axis=0)
    starved = (
        (columns["compared_jobs"] >= LEAST_COMPARED_JOBS)
        & (columns["like_ratio"] >= STARVED_TIMES)
        & (evidence.like.chance * (counts >= LEAST_COMPARED_JOBS).sum() <= _FALSE_ALARMS)
        & ~(hogs | overused | (own_doing >= 0.5))
    )
    return hogs & owners.of_jobs.are_known, starved & owners.of_jobs.are_known
