"""Why a pending job waits. Slurm's word may be vague or old, so the model looks too."""

import re
from dataclasses import replace
from typing import NamedTuple

from slurm_advisor.analysis.explain.explanation import Cause
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.analysis.explain.preempted import is_in_requeue_delay
from slurm_advisor.analysis.explain.shortage import counter_shortages, node_shortages
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.analysis.explain.words import duration, read_reason
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.cluster import Reservation
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.recurrence import with_repeats
from slurm_advisor.model.snapshot import Snapshot

_MOST_AWAITED = 5


class Diagnosis(NamedTuple):
    cause: Cause
    text: str
    foreseeable: bool = False  # the model knows what stands in its way, and so when that ends
    reservation: Reservation | None = None  # that stands in its way


def diagnose(waiting_job: WaitingJob) -> Diagnosis:
    job, snapshot, never = waiting_job.job, waiting_job.snapshot, waiting_job.line_up.never
    if why := never.why(job):
        return Diagnosis(Cause.IMPOSSIBLE, why)
    if stopped := _stopped(job, snapshot):
        return stopped
    said = _as_slurm_says(job)
    if waiting_job.entry is None:
        return said
    can_see = waiting_job.is_modelled and not snapshot.partial_view
    if can_see and not waiting_job.fits:
        out = never.nodes_awaited(job)
        text = f"It cannot start until drained or down nodes return: {fold(out)}."
        return Diagnosis(Cause.NODES_DOWN, text) if out else said
    if limits := [each.text for each in counter_shortages(waiting_job) if each.resource == "limit"]:
        return Diagnosis(Cause.LIMIT, f"It has to wait at a limit: {limits[0]}.", can_see)
    # The entry has lost Slurm's reason if that names a limit which has room again.
    is_at_limit = said.cause is Cause.LIMIT and waiting_job.entry.job.reason == job.reason
    return _in_contest(waiting_job, said) if can_see and not is_at_limit else said


def at_a_glance(job: Job, never: Never) -> Diagnosis:
    """Say what needs no look at other jobs, in words that like jobs share."""
    if why := never.why(job):
        return Diagnosis(Cause.IMPOSSIBLE, why)
    if job.dependency and not job.held:
        return Diagnosis(Cause.DEPENDENCY, "It waits for other jobs.")
    return _stopped(replace(job, array=None), never.snapshot) or _as_slurm_says(job)


def _as_slurm_says(job: Job) -> Diagnosis:
    """For a job that can start some day."""
    if not job.job_id:
        return Diagnosis(Cause.OTHER, "No limit that we can see forbids it.")
    cause, text = read_reason(job.reason)
    if cause is Cause.IMPOSSIBLE:  # of one of its partitions, or of the nodes that are left
        return Diagnosis(Cause.OTHER, "It waits for nodes.")
    if cause is Cause.LIMIT:
        text = text.replace("its QOS's limit", f"the limit of QOS {job.qos}")
    return Diagnosis(cause, text)


def _stopped(job: Job, snapshot: Snapshot) -> Diagnosis | None:
    """Find what keeps the job out of the contest for nodes. All of it shows in any view."""
    now_s = snapshot.taken_s
    partitions = [each for each in snapshot.cluster.partitions if each.name in job.partitions]
    if job.held:
        by = {"JobHeldUser": "Its owner holds it", "JobHeldAdmin": "An administrator holds it"}
        return Diagnosis(Cause.HOLD, f"{by.get(job.reason, 'It is held')}, until it is released.")
    if job.dependency:
        text = f"It waits for other jobs: {job.dependency}.{_awaited(job, snapshot)}"
        return Diagnosis(Cause.DEPENDENCY, text)
    if job.eligible_s and job.eligible_s > now_s and not job.reservation:
        left = duration(job.eligible_s - now_s)
        if is_in_requeue_delay(job):
            return Diagnosis(Cause.BEGIN_TIME, f"After a requeue Slurm keeps it back {left} more.")
        return Diagnosis(Cause.BEGIN_TIME, f"Its begin time is {left} away.")
    if partitions and not any(each.up for each in partitions):
        return Diagnosis(Cause.PARTITION_DOWN, "Its partition is down, until an admin opens it.")
    for each in snapshot.cluster.reservations:
        if each.name == job.reservation and each.start_s > now_s:
            text = f"Its reservation {each.name} begins in {duration(each.start_s - now_s)}."
            return Diagnosis(Cause.RESERVATION, text)
    return Diagnosis(*read_reason("JobArrayTaskLimit")) if is_throttled(job, snapshot) else None


def is_throttled(job: Job, snapshot: Snapshot) -> bool:
    """Say whether the running and the earlier tasks fill the throttle of the job's array."""
    if not job.array or not job.array.throttle:
        return False
    before = sum(
        each.array.count
        for each in snapshot.jobs
        if each.array and each.array.array_id == job.array.array_id and not each.held
        if each.state is JobState.RUNNING or each.array.first_tasks < job.array.first_tasks
    )
    return before >= job.array.throttle


def _awaited(job: Job, snapshot: Snapshot) -> str:
    numbers, text = set(re.findall(r":(\d+)", job.dependency)), ""
    awaited = [each for each in snapshot.jobs if re.split(r"[_+]", each.job_id)[0] in numbers]
    for each in awaited[:_MOST_AWAITED]:
        if each.state is not JobState.RUNNING:
            text += f" Job {each.job_id} does not run yet."
        elif each.start_s and each.time_limit_s:
            left = duration(each.start_s + each.time_limit_s - snapshot.taken_s)
            text += f" Job {each.job_id} runs for at most {left} more."
    return text


def _in_contest(waiting_job: WaitingJob, said: Diagnosis) -> Diagnosis:
    if waiting_job.starts_now():
        is_unseen = waiting_job.entry and waiting_job.entry.job.reason in ("", "None")
        if said.cause in (Cause.PRIORITY, Cause.RESOURCES) or is_unseen:
            text = "There is room for it, so it should start at Slurm's next pass."
            return Diagnosis(Cause.STARTING, text, True)
        return said
    if reserved := _reservation_in_the_way(waiting_job):
        return reserved
    lacks = node_shortages(waiting_job) or counter_shortages(waiting_job)
    if said.cause is Cause.RESOURCES and lacks:
        return said._replace(foreseeable=True)
    if not waiting_job.ahead and lacks:
        return Diagnosis(*read_reason("Resources"), True)
    text = "Jobs of higher priority come first."
    if not lacks:
        text += " There is room for it now, but Slurm keeps that for them."
    return Diagnosis(Cause.PRIORITY, text, True)


def _reservation_in_the_way(waiting_job: WaitingJob) -> Diagnosis | None:
    cluster, now_s = waiting_job.snapshot.cluster, waiting_job.snapshot.taken_s
    if not cluster.reservations:
        return None
    start_s = waiting_job.start_if_first()
    if waiting_job.start_if_first(reservations=False) >= start_s:
        return None
    # What holds it back last is the reservation at whose end it could start.
    blocking = min(with_repeats(cluster.reservations), key=lambda each: abs(each.end_s - start_s))
    ends = f"ends in {duration(blocking.end_s - now_s)}"
    text = f"Reservation {blocking.name} holds what it needs, and {ends}."
    if blocking.start_s > now_s:
        text = (
            f"By its time limit it would run into reservation {blocking.name}, which begins in"
            f" {duration(blocking.start_s - now_s)} and {ends}."
        )
    return Diagnosis(Cause.RESERVATION, text, True, blocking)
