"""Decide whose a job's site factor, preference or loan is."""

from dataclasses import dataclass

from slurm_advisor.cluster.store.journal import UNSET, Claims, JobField
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.loans import LOAN_SUFFIX
from slurm_advisor.model.marks import is_our_factor, is_our_prefer


def shown_value(job: Job, field: JobField) -> str | None:
    """Return the field as the journal spells it, or None where Slurm hides it."""
    if field == "qos":
        return job.qos * job.qos.endswith(LOAN_SUFFIX)
    if field == "prefer":
        # A started job shows a preference only if it started on it.
        return job.prefer if job.prefer or job.state is JobState.PENDING else None
    return None if job.site_factor is None else str(job.site_factor)


def is_marked(field: JobField, value: str) -> bool:
    return is_our_prefer(value) if field == "prefer" else is_our_factor(int(value))


@dataclass(frozen=True, slots=True)
class Ownership:
    claims: Claims
    loan_qos: frozenset[str] = frozenset()  # to which no user can submit

    def our_value(self, job_id: str, job: Job, field: JobField) -> str | None:
        """Return the value of ours that the job carries, if any.

        The journal decides where it knows the job, since someone who adds 1,000 to our factor
        keeps its mark. Elsewhere the mark decides.
        """
        shown, claim = shown_value(job, field), self.claims.get((job_id, field))
        if shown is None:
            return claim.values[-1] if claim and claim.values else None
        if field == "qos" and shown in self.loan_qos:
            return shown
        ours = shown in claim.values if claim else field != "qos" and is_marked(field, shown)
        return shown if ours else None

    def is_foreign(self, job_id: str, job: Job, field: JobField) -> bool:
        shown = shown_value(job, field)
        return shown not in (None, UNSET[field]) and self.our_value(job_id, job, field) is None
