"""One round of advice as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import zip_longest

from slurm_advisor.analysis.explain.doomed import Doomed
from slurm_advisor.model.advice import Advice, JobAdvice
from slurm_advisor.model.job import JobState
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.unsent_hints import unsent_hints


def advice_document(
    advice: Advice, snapshot: Snapshot, confidences: Sequence[float], doomed: Sequence[Doomed] = ()
) -> dict[str, object]:
    return {
        "cluster": snapshot.cluster.name,
        "taken_s": advice.taken_s,
        "pending": advice.pending,
        "running": running_jobs(snapshot),
        "verdict": advice.verdict,
        "withheld": advice.withheld,
        "partial_view": snapshot.partial_view,
        "before": asdict(advice.before),
        "after": asdict(advice.after),
        "jobs": [_job_document(*pair) for pair in zip_longest(advice.jobs, confidences)],
        "left_alone": [
            {"job_id": job.job_id, "user": job.user, "reason": job.reason}
            for job in advice.left_alone
        ],
        "never": [{"job_id": job.job_id, "user": job.user, "reason": why} for job, why in doomed],
        "loans": list(map(asdict, advice.loans)),
        "idle": asdict(advice.idle),
        "unsent_hints": list(map(asdict, unsent_hints(advice))),
        "weights": list(map(asdict, advice.weights)),
        "notes": advice.notes,
        "warnings": snapshot.warnings,
    }


def _job_document(job: JobAdvice, confidence: float | None) -> dict[str, object]:
    return {
        "job_id": job.job_id,
        "user": job.user,
        "name": job.name,
        "cpus": job.cpus,
        "rank_before": job.rank_before,
        "rank_after": job.rank_after,
        "eligible_s": job.eligible_s,
        "start_before_s": job.start_before_s,
        "start_after_s": job.start_after_s,
        "predicted_run_s": job.predicted_run_s,
        "class": job.job_class.value,
        "class_confidence": confidence,
        "site_factor": job.site_factor,
        "prefer": job.prefer,
        "nodes": job.nodes,
        "reason": job.reason,
    }


def running_jobs(snapshot: Snapshot) -> int:
    return sum(job.state is JobState.RUNNING for job in snapshot.jobs)
