"""Changes that the job's owner could make, each tried in the model."""

import shlex
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from slurm_advisor.analysis.explain.causes import Diagnosis, diagnose
from slurm_advisor.analysis.explain.explanation import Cause, Suggestion
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.analysis.explain.words import amount, duration
from slurm_advisor.model.job import Job
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.scheduler.tables import UNLIMITED_S

GOOD_FOR_S = 120  # a gap shrinks while its reader types
_MINUTES = (1, 2, 3, 4, 5, 10, 15, 20, 25, 30, 40, 50, 60, 75, 90, 105, 120, 150, 180, 210)
_LIMITS_S = (
    *(60 * minutes for minutes in _MINUTES),
    *(3600 * hours for hours in (*range(4, 48), *range(48, 31 * 24, 12))),
)
_MOST_PARTITIONS = 8
_LAST = 1  # the priority that we assume where a change leaves it unknown


class JobEdit(NamedTuple):
    text: str
    command: str
    job: Job


def suggest(waiting_job: WaitingJob, diagnosis: Diagnosis) -> tuple[Suggestion, ...]:
    """List what lifts a stop on the job, or else what would start it at once."""
    can_check = waiting_job.is_modelled and not waiting_job.snapshot.partial_view
    if lifted := _lift_stop(waiting_job, diagnosis.cause):
        return (_outcome(waiting_job, lifted) if can_check else Suggestion(*lifted[:2]),)
    stuck = diagnosis.cause in (Cause.IMPOSSIBLE, Cause.NODES_DOWN, Cause.PARTITION_DOWN)
    if not can_check or diagnosis.cause is Cause.STARTING:
        return ()
    # Where Slurm refuses a job for a cause that the model cannot see, it cannot try a cure.
    if not diagnosis.foreseeable and (not stuck or waiting_job.fits):
        return ()
    found = list(_shorter_limit(waiting_job)) if waiting_job.fits else []
    for steps in _other_requests(waiting_job):
        for change in steps:
            tried = waiting_job.changed(change.job)
            if tried.fits and (stuck or _is_sure_now(tried)):
                outcome = _outcome(waiting_job, change)
                if outcome.starts_now or outcome.estimate:
                    found.append(outcome)
                    break
    return tuple(found)


def _outcome(waiting_job: WaitingJob, change: JobEdit) -> Suggestion:
    tried = waiting_job.changed(change.job)
    if not diagnose(tried).foreseeable:
        return Suggestion(change.text, change.command)
    if _is_sure_now(tried):
        return Suggestion(change.text, change.command, starts_now=True)
    return Suggestion(change.text, change.command, estimate=tried.estimate())


def _is_sure_now(waiting_job: WaitingJob, limit_s: int | None = None) -> bool:
    limit_s = limit_s or int(waiting_job.queue.pending["limit_s"][waiting_job.index])
    return waiting_job.starts_now(limit_s + GOOD_FOR_S)


def _change(job: Job, text: str, setting: str, **fields: Any) -> JobEdit:
    """An edit costs the job our lift, and Slurm's reason is void after it."""
    ours = (job.site_factor or 0) * is_our_factor(job.site_factor)
    plain = replace(job, reason="", priority=job.priority - ours, site_factor=0)
    if ours:
        plain = replace(plain, partition_priorities=())
    command = shlex.join(["scontrol", "update", f"JobId={job.job_id}", *setting.split()])
    return JobEdit(text, command, replace(plain, **fields))


def _lift_stop(waiting_job: WaitingJob, cause: Cause) -> JobEdit | None:
    job, now_s = waiting_job.job, waiting_job.snapshot.taken_s
    if cause is Cause.HOLD:
        text = "Release it" if job.reason == "JobHeldUser" else "Have an administrator release it"
        freed = _change(job, text, "", held=False, priority=_LAST, eligible_s=now_s)
        return freed._replace(command=shlex.join(["scontrol", "release", job.job_id]))
    if cause is Cause.DEPENDENCY or job.reason == "DependencyNeverSatisfied":
        text = "Drop the dependency, if it needs nothing of those jobs"
        return _change(job, text, "Dependency=", dependency="", eligible_s=now_s)
    if cause is Cause.BEGIN_TIME:
        return _change(job, "Drop the begin time", "StartTime=now", eligible_s=now_s)
    partitions = [
        each for each in waiting_job.snapshot.cluster.partitions if each.name in job.partitions
    ]
    longest_s = max((each.max_time_s or UNLIMITED_S for each in partitions), default=UNLIMITED_S)
    if cause is Cause.IMPOSSIBLE and (job.time_limit_s or 0) > longest_s:
        return _limited(job, longest_s)
    return None


def _limited(job: Job, limit_s: int) -> JobEdit:
    text = f"Lower its time limit to {duration(limit_s)}, if that is enough for it to finish"
    return _change(job, text, f"TimeLimit={limit_s // 60}", time_limit_s=limit_s)


def _shorter_limit(waiting_job: WaitingJob) -> Iterator[Suggestion]:
    least_s, own_s = (
        waiting_job.job.time_min_s or 0,
        waiting_job.queue.pending["limit_s"][waiting_job.index],
    )
    limits_s = [limit_s for limit_s in _LIMITS_S if least_s <= limit_s < own_s]
    if count := bisect_left(limits_s, True, key=lambda each: not _is_sure_now(waiting_job, each)):
        yield Suggestion(*_limited(waiting_job.job, limits_s[count - 1])[:2], starts_now=True)


def _other_requests(waiting_job: WaitingJob) -> Iterator[list[JobEdit]]:
    """Yield each kind of change as a list of steps, the mildest first."""
    job, request, cluster = waiting_job.job, waiting_job.job.request, waiting_job.snapshot.cluster

    def asking(text: str, setting: str, **fields: Any) -> JobEdit:
        return _change(job, text, setting, request=replace(request, **fields))

    for field, key, unit in (
        ("memory_per_node_mib", "MinMemoryNode", "node"),
        ("memory_per_cpu_mib", "MinMemoryCPU", "CPU"),
    ):
        # With GPUs the amount may come from --mem-per-gpu, which these keys do not change.
        sizes = [getattr(request, field) * quarters // 4 for quarters in (3, 2, 1)]
        text = f"Ask for {{}} a {unit}, if that is enough"
        yield [
            asking(text.format(amount("memory", mib)), f"{key}={mib}", **{field: mib})
            for mib in sizes
            if mib and not request.gpus
        ]
    if request.constraint:
        text = f"Drop the constraint {request.constraint}, if it can run without"
        yield [asking(text, "Features=", constraint="")]
    if request.required_nodes:
        yield [asking("Let Slurm choose its nodes", "ReqNodeList=", required_nodes=())]
    if request.excluded_nodes:
        yield [asking("Exclude no nodes", "ExcNodeList=", excluded_nodes=())]
    others = [
        each.name
        for each in cluster.partitions
        if each.up and each.name not in job.partitions and not each.oversubscribed
        if (job.time_limit_s or UNLIMITED_S) <= (each.max_time_s or UNLIMITED_S)
    ]
    for name in others[:_MOST_PARTITIONS]:
        text = f"Move it to partition {name}, if the site lets it in there"
        moved = {"partitions": (name,), "partition_priorities": (), "priority": _LAST}
        yield [_change(job, text, f"Partition={name}", **moved)]
