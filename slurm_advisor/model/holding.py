"""Which jobs of the live queue have nodes."""

from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.snapshot import Snapshot


def jobs_on_nodes(snapshot: Snapshot) -> list[Job]:
    """List those that run, and those that a preemptor has suspended, which keep their nodes."""
    return [job for job in snapshot.jobs if job.state is JobState.RUNNING or job.allocation]
