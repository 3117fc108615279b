"""Whether a job has been preempted, and whether it could be. No other job is named."""

from slurm_advisor.analysis.explain.explanation import PreemptedRun
from slurm_advisor.analysis.explain.words import duration
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.coverage.preemption import Preemption, mode_words
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.snapshot import Snapshot

_FATES = {
    "cancel": "cancelled",
    "requeue": "requeued, and lose the work that it has not saved",
    "suspend": "suspended",
}
_LONGEST_REQUEUE_DELAY_S = 600  # Slurm's default is two minutes


def preempted_runs(subject: Job | Run, history: History) -> tuple[PreemptedRun, ...]:
    own = (history["state"] == "PREEMPTED") & (history["job_id"] == subject.job_id)
    runs = history.where(own & (history["user"] == subject.user) & (history["start_s"] >= 0))
    ended = (PreemptedRun(run.start_s + run.run_s, run.run_s) for run in runs)
    return tuple(sorted(ended, key=lambda each: each.at_s))


def interruptions(job: Job | None, runs: tuple[PreemptedRun, ...], snapshot: Snapshot) -> str:
    """Say what has become of the job's earlier runs, or nothing."""
    if runs:
        last = f"{duration(snapshot.taken_s - runs[-1].at_s)} ago"
        ran = f"after running {duration(runs[-1].ran_s)}"
        if len(runs) == 1:
            return f"It was preempted {last}, {ran}."
        total = duration(sum(each.ran_s for each in runs))
        return f"It was preempted {len(runs)} times, last {last} {ran}. Those runs took {total}."
    if job and job.state is JobState.OTHER and _has_preemptor(job, snapshot):
        return "It was most likely preempted, and then resumes when the job that did so ends."
    if job and job.restarts and not job.cron:
        times = "once" if job.restarts == 1 else f"{job.restarts:,} times"
        return f"It was requeued {times}. The history that we read records no preemption."
    return ""


def is_in_requeue_delay(job: Job) -> bool:
    """A requeue resets the submit time, and sets a begin time that is not the owner's."""
    delay_s = (job.eligible_s or 0) - job.submit_s
    return bool(job.restarts) and not job.cron and 0 < delay_s <= _LONGEST_REQUEUE_DELAY_S


def preemption_risk(job: Job, cluster: Cluster) -> str:
    """Return the end of a sentence on who could preempt the job once it runs, or nothing."""
    modes = {"cancel" if m == "requeue" and not job.requeue else m for m in _modes(job, cluster)}
    fates = [fate for mode, fate in _FATES.items() if mode in modes]
    rank = "another QOS" if cluster.scheduler.preempt_type == "qos" else "a higher partition tier"
    return f"jobs of {rank} can preempt it: it would be {fates[0]}." if fates else ""


def _modes(job: Job, cluster: Cluster) -> set[str]:
    preemption = Preemption(cluster)
    own = set(job.qos.split(",") if preemption.by_qos else job.partitions)
    exposed = own & set().union(*preemption.victims.values())
    return {
        word
        for rank in (cluster.qos if preemption.by_qos else cluster.partitions)
        if rank.name in exposed
        for word in mode_words(rank.preempt_mode or cluster.scheduler.preempt_mode)
    }


def _has_preemptor(job: Job, snapshot: Snapshot) -> bool:
    """Slurm does not record who suspended a job."""
    preemption, own = Preemption(snapshot.cluster), [(job.qos, name) for name in job.partitions]
    kinds = {(j.qos, j.partitions) for j in snapshot.jobs if j.state is JobState.RUNNING}
    return "suspend" in _modes(job, snapshot.cluster) and any(
        preemption.could_preempt(*kind, own) for kind in kinds
    )
