"""Set the jobs that can never start apart, so that no figure on waiting counts them."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.lending.idle import idle_room
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.advice import Advice, Forecast, JobAdvice
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.snapshot import Snapshot


class Doomed(NamedTuple):
    job: Job
    reason: str


def doomed_jobs(snapshot: Snapshot, admission: Admission) -> list[Doomed]:
    never = Never(snapshot, admission)
    waiting = (job for job in snapshot.jobs if job.state is JobState.PENDING)
    return [Doomed(job, why) for job in waiting if (why := never.why(job))]


def advice_without(doomed: Sequence[Doomed], advice: Advice, snapshot: Snapshot) -> Advice:
    """A job that carries a value of ours stays, since `apply` would write that."""
    if not doomed or advice.withheld:
        return advice
    records = {job.job_id for job, _ in doomed}
    ids = records | {
        f"{job.array.array_id}_{task}"
        for job, _ in doomed
        if job.array
        for task in job.array.first_tasks
    }
    gone = [job for job in advice.jobs if job.job_id in ids and not (job.site_factor or job.prefer)]
    ids = {job.job_id for job in gone}
    before = np.sort([job.rank_before for job in gone])
    after = np.sort([job.rank_after for job in gone])
    jobs = tuple(
        replace(
            job,
            rank_before=job.rank_before - int(before.searchsorted(job.rank_before)),
            rank_after=job.rank_after - int(after.searchsorted(job.rank_after)),
        )
        for job in advice.jobs
        if job.job_id not in ids
    )
    others = tuple(job for job in snapshot.jobs if job.job_id not in records)
    advice = replace(advice, jobs=jobs, idle=idle_room(replace(snapshot, jobs=others)))
    # Until Slurm has tried such a job on free nodes, its plan and ours give it a start.
    if all(job.start_before_s is None and job.start_after_s is None for job in gone):
        return advice
    return replace(
        advice,
        before=_forecast(advice.before, jobs, [job.start_before_s for job in jobs]),
        after=_forecast(advice.after, jobs, [job.start_after_s for job in jobs]),
    )


def history_without(doomed: Sequence[Doomed], history: History) -> History:
    raw_ids = [job.raw_id for job, _ in doomed]
    waits = ~history["finished"] & (history["run_s"] == UNKNOWN)
    return history.where(~(waits & np.isin(history["raw_id"], raw_ids)))


def _forecast(whole: Forecast, jobs: Sequence[JobAdvice], starts_s: list[int | None]) -> Forecast:
    timed = [(job, at_s) for job, at_s in zip(jobs, starts_s, strict=True) if at_s is not None]
    if not timed:
        return Forecast()
    waits_s = [at_s - job.eligible_s for job, at_s in timed]
    response_s = fmean(waits_s) + fmean(job.predicted_run_s for job, _ in timed)
    return Forecast(fmean(waits_s), float(max(waits_s)), response_s, whole.unfairness)
