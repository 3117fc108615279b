"""Sum up all of one user's waiting jobs."""

from dataclasses import replace

from slurm_advisor.analysis.explain.causes import Diagnosis, at_a_glance, diagnose
from slurm_advisor.analysis.explain.estimate import Estimate
from slurm_advisor.analysis.explain.explanation import Cause, JobGroup, UserSummary
from slurm_advisor.analysis.explain.line_up import LineUp
from slurm_advisor.analysis.explain.lookup import find_job
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

_MOST_STUDIED = 4  # each costs as much as one explanation
_IN_LINE = (Cause.RESOURCES, Cause.PRIORITY, Cause.LIMIT, Cause.OTHER)


def explain_user(
    snapshot: Snapshot, history: History, admission: Admission, user: str, settings: Settings
) -> UserSummary:
    """Jobs that wait for one reason in one place form a group, of which the first is studied."""
    never, kinds = Never(snapshot, admission), dict[tuple[Diagnosis, str, str], list[Job]]()
    own = [job for job in snapshot.jobs if job.user == user]
    for job in sorted(own, key=lambda job: (-job.priority, job.submit_s, job.raw_id)):
        if job.state is JobState.PENDING:
            key = at_a_glance(job, never), ",".join(job.partitions), job.qos
            kinds.setdefault(key, []).append(job)
    groups, studied = [], 0
    for (diagnosis, partition, qos), jobs in kinds.items():
        estimate = None
        if diagnosis.cause in _IN_LINE and (studied := studied + 1) <= _MOST_STUDIED:
            diagnosis, estimate = _studied(snapshot, history, jobs[0], settings, admission)
        ids = tuple(job.job_id for job in jobs)
        tasks = sum(job.array.count if job.array else 1 for job in jobs)
        is_never = diagnosis.cause is Cause.IMPOSSIBLE
        told = diagnosis.cause, diagnosis.text, is_never, estimate
        groups.append(JobGroup(ids, tasks, partition, qos, *told))
    groups.sort(key=lambda each: (each.never, not each.estimate, each.estimate or ()))
    summary = UserSummary(
        user,
        snapshot.taken_s,
        running=sum(job.state is JobState.RUNNING for job in own),
        pending=sum(each.tasks for each in groups),
        never=sum(each.tasks for each in groups if each.never),
        groups=tuple(groups),
    )
    return replace(summary, partial_view=snapshot.partial_view, warnings=snapshot.warnings)


def _studied(
    snapshot: Snapshot, history: History, job: Job, settings: Settings, admission: Admission
) -> tuple[Diagnosis, Estimate | None]:
    if job.array and not job.array.split and job.array.first_tasks:
        snapshot, task = find_job(snapshot, f"{job.array.array_id}_{job.array.first_tasks[0]}")
        job = task or job
    waiting_job = WaitingJob(LineUp(snapshot, history, job, settings, (), admission), job)
    diagnosis = diagnose(waiting_job)
    return diagnosis, waiting_job.estimate() if diagnosis.foreseeable else None
