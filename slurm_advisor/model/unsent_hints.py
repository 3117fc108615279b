"""What node hints would do, while they are switched off."""

from dataclasses import dataclass

from slurm_advisor.model.advice import Advice, JobClass


@dataclass(frozen=True, slots=True)
class UnsentHint:
    job_id: str
    user: str
    job_class: JobClass
    nodes: tuple[str, ...]
    reason: str


def unsent_hints(advice: Advice) -> tuple[UnsentHint, ...]:
    return tuple(
        UnsentHint(job.job_id, job.user, job.job_class, job.nodes, job.unsent_hint)
        for job in advice.jobs
        if job.unsent_hint
    )
