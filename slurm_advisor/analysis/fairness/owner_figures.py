"""How each user or account has fared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.behind import Behind
from slurm_advisor.analysis.fairness.habits import habits
from slurm_advisor.analysis.fairness.impact import Moves, WouldWait
from slurm_advisor.analysis.fairness.jobs import Flags, Floats, Names, PeriodRuns, ratio
from slurm_advisor.analysis.fairness.like import LikeJobs
from slurm_advisor.analysis.fairness.shares import Grant

Kind = Literal["user", "account"]

LEAST_COMPARED_JOBS = 10
_LEAST_OTHERS_JOBS = 20
_HOG_TIMES = 3.0
_HOG_LEAST_SHARE = 0.2
_STARVED_TIMES = 3.0
_FALSE_ALARMS = 0.01  # in one report


@dataclass(frozen=True, slots=True)
class OwnerFigures:
    """docs/reference/report.md defines each field. None is not known."""

    name: str
    jobs: int
    cpu_hours: float
    gpu_hours: float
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
    behind: tuple[tuple[str, float], ...] = ()
    trend_wait_s: tuple[float | None, ...] = ()  # for each step of the trend
    applied: Moves | None = None
    observed: Moves | None = None
    replayed: WouldWait | None = None


class Evidence(NamedTuple):
    kind: Kind
    owners: Names
    like: LikeJobs
    behind: Behind
    grants: Sequence[Grant]


def columns_of(jobs: PeriodRuns, evidence: Evidence) -> dict[str, Floats]:
    """Return the numeric fields of `OwnerFigures`, for every owner."""
    _, owners, like, behind, _ = evidence
    chosen, timed, cpu_s = jobs.chosen, jobs.chosen & jobs.timed, jobs.cpu_s
    used_s, whole_cpu_s = (
        owners.total(chosen, cpu_s),
        jobs.run_s * 1.0 * jobs.cpus,
    )
    in_period_s = np.minimum(jobs.wait_s, jobs.began_s - jobs.since_s)
    waited_s = owners.total(jobs.among & jobs.timed, in_period_s)
    return {
        "jobs": owners.total(chosen & jobs.started),
        "cpu_hours": used_s / 3600,
        "gpu_hours": owners.total(chosen, jobs.ran_s * jobs.gpus) / 3600,
        "share_used": ratio(used_s, cpu_s[jobs.among].sum()),
        **_shares(jobs, evidence),
        "mean_wait_s": owners.mean(chosen, jobs.wait_s),
        "normalised_wait": ratio(
            owners.total(timed, jobs.wait_s), owners.total(timed, whole_cpu_s)
        ),
        "compared_jobs": like.jobs,
        "compared_wait_s": like.own_wait_s,
        "like_wait_s": like.like_wait_s,
        "like_ratio": like.ratio,
        "behind_own": ratio(behind.own_s, behind.waited_s),
        "behind_others": ratio(behind.others_s, behind.waited_s),
        "others_behind": ratio(behind.caused_s, waited_s.sum() - waited_s),
        "still_waiting": owners.total(chosen & jobs.waiting),
        **habits(jobs, owners),
    }


def _shares(jobs: PeriodRuns, evidence: Evidence) -> dict[str, Floats]:
    """What is due is the share granted among those who had jobs; with no grants, an equal one."""
    kind, owners = evidence.kind, evidence.owners
    active = owners.total(jobs.among) > 0
    granted, charged = np.full((2, len(active)), np.nan)
    if not evidence.grants:
        due = active / active.sum() if kind == "user" else granted
        return {"share_granted": granted, "share_due": due, "share_charged": charged}
    places = {name: place for place, name in enumerate(owners.names)}
    claimed = 0.0
    for grant in evidence.grants:
        if (at := places.get(getattr(grant, kind))) is None:
            continue
        claimed += grant.granted * active[at]
        if jobs.scope.account in (None, grant.account):
            granted[at] = np.nansum((granted[at], grant.granted))
            charged[at] = np.nansum((charged[at], grant.charged))
    due = ratio(granted, np.array(claimed))
    return {"share_granted": granted, "share_due": due, "share_charged": charged}


def hogs_and_starved(
    jobs: PeriodRuns, evidence: Evidence, columns: dict[str, Floats]
) -> tuple[Flags, Flags]:
    counts = evidence.owners.total(jobs.among & jobs.started)
    used, due = columns["share_used"], columns["share_due"]
    # Among two or three, nobody can use three times what is due.
    too_much = np.maximum(_HOG_LEAST_SHARE, np.minimum(_HOG_TIMES * due, (1 + due) / 2))
    hogs = (used >= too_much) & (counts.sum() - counts >= _LEAST_OTHERS_JOBS)
    # Waiting after overuse of a real grant is fair-share at work.
    overused = (used > 2 * due) & bool(evidence.grants)
    starved = (
        (columns["compared_jobs"] >= LEAST_COMPARED_JOBS)
        & (columns["like_ratio"] >= _STARVED_TIMES)
        & (evidence.like.chance * (counts >= LEAST_COMPARED_JOBS).sum() <= _FALSE_ALARMS)
        & ~(hogs | overused | (columns["behind_own"] >= 0.5))
    )
    return hogs, starved
