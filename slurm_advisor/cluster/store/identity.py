"""Tell a job from a later one that was given the same id."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from slurm_advisor.model.job import Job


class JobIdentity(NamedTuple):
    job_id: str  # 12, or 12_3 for one task
    user: str
    submit_s: int
    restarts: int

    @classmethod
    def of(cls, job_id: str, job: Job) -> Self:
        return cls(job_id, job.user, job.submit_s, job.restarts)

    def is_still(self, job: Job) -> bool:
        """A requeue resets the submit time, but counts a restart."""
        requeued = job.restarts > self.restarts and job.submit_s >= self.submit_s
        return job.user == self.user and (job.submit_s == self.submit_s or requeued)


def record_id(job: Job) -> str:
    """Name one of Slurm's records. A task's raw id would not do: it may be the whole array's."""
    if job.array and job.array.count == 1 and job.array.first_tasks:
        return f"{job.array.array_id}_{job.array.first_tasks[0]}"
    return re.sub(r"%\d+", "", job.job_id)


def jobs_by_id(jobs: Iterable[Job]) -> dict[str, Job]:
    """Index the records. The first tasks of an array's remainder all lead to that record."""
    index = {}
    for job in jobs:
        index[record_id(job)] = job
        if job.array:
            for task in job.array.first_tasks:
                index.setdefault(f"{job.array.array_id}_{task}", job)
    return index
