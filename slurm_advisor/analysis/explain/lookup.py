"""Find the job that a user names."""

import re
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import ArrayTasks, Job, JobState
from slurm_advisor.model.snapshot import Snapshot

_TASKS = re.compile(r"[\[,](\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?")


def find_job(snapshot: Snapshot, asked: str) -> tuple[Snapshot, Job | None]:
    """Return the job, and a snapshot in which it has a record of its own.

    An array's id means its next task to start, and a heterogeneous job's its first part.
    """
    number, _, task = asked.partition("_")
    family = [job for job in snapshot.jobs if re.split(r"[_+]", job.job_id)[0] == number]
    for job in snapshot.jobs:
        if job.job_id == asked or (not family and str(job.raw_id) == asked):
            return snapshot, job
    family.sort(key=lambda job: (job.state is not JobState.PENDING, _first_task(job)))
    for job in family:
        if job.array and not job.array.split:
            wanted = int(task) if task else _first_task(job)
            ranges = _ranges(job.job_id) or [range(at, at + 1) for at in job.array.first_tasks]
            if any(wanted in each for each in ranges):
                before = sum(bisect_left(each, wanted) for each in ranges)
                return _single_out(snapshot, job, job.array, wanted, before)
        elif not task:
            return snapshot, job
    return snapshot, None


def find_run(history: History, asked: str) -> Run | None:
    """Return the latest run of a job, or of any of its tasks or parts."""
    prefixes = (f"{asked}_", f"{asked}+")
    named = [each == asked or each.startswith(prefixes) for each in history["job_id"]]
    raw = history["raw_id"] == int(asked) if asked.isdecimal() else False
    runs = history.where(np.array(named, bool) | raw)
    return max(runs, key=lambda run: (run.submit_s, run.start_s), default=None)


def _first_task(job: Job) -> int:
    return job.array.first_tasks[0] if job.array and job.array.first_tasks else 0


def _ranges(job_id: str) -> list[range]:
    return [
        range(int(first), int(last or first) + 1, int(step or 1))
        for first, last, step in _TASKS.findall(job_id)
    ]


def _single_out(
    snapshot: Snapshot, record: Job, array: ArrayTasks, task: int, before: int
) -> tuple[Snapshot, Job]:
    """Split a task off its array's record. The later tasks go, since they cannot delay it."""
    own = replace(array, first_tasks=(task,), count=1, split=True)
    job = replace(record, job_id=f"{array.array_id}_{task}", array=own)
    earlier = replace(array, first_tasks=array.first_tasks[:before], count=before)
    others = [each for each in snapshot.jobs if each is not record]
    others += [replace(record, array=earlier)] if before else []
    return replace(snapshot, jobs=(*others, job)), job
