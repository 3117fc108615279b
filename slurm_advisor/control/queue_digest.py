"""Tell whether the queue has changed in a way that could change the advice."""

from operator import attrgetter

from slurm_advisor.model.advice import Advice
from slurm_advisor.model.coverage.reasons import rule_for_reason
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.marks import is_our_factor, is_our_prefer
from slurm_advisor.model.snapshot import Snapshot

# Not priorities, fair-share or load, which drift all the time.
_JOB_TERMS = attrgetter(
    *("job_id", "state", "request", "partitions", "account", "qos", "submit_s", "start_s"),
    *("time_limit_s", "time_min_s", "priority_set_directly", "nice", "held", "dependency"),
    *("reservation", "restarts", "array", "allocation", "deadline_s"),
)
_NODE_TERMS = attrgetter("name", "cpus", "memory_mib", "gpus", "features", "weight", "usable")
_CLUSTER_TERMS = attrgetter(
    "name", "partitions", "scheduler", "config", "qos", "licenses", "reservations"
)


def queue_digest(snapshot: Snapshot, *, by_fair_share: bool = False) -> int:
    """Hash what advice rests on, leaving out our own values."""
    cluster = snapshot.cluster
    return hash(
        (
            frozenset(
                hash(_job_queue_digest(job, snapshot.taken_s, by_fair_share))
                for job in snapshot.jobs
            ),
            tuple(map(_NODE_TERMS, cluster.nodes)),
            _CLUSTER_TERMS(cluster),
            (snapshot.partial_view, snapshot.missing, snapshot.qos_terms),
        )
    )


def lifted_order(snapshot: Snapshot, advice: Advice) -> int:
    """Hash the order that the lifts give. As priorities drift, a lift may pass more jobs."""
    factors = {job.job_id: job.site_factor for job in advice.jobs if job.site_factor}
    if not factors:
        return 0
    places = []
    for job in snapshot.jobs:
        if job.state is JobState.PENDING and job.site_factor is not None:
            change = factors.get(job.job_id, 0) - job.site_factor * is_our_factor(job.site_factor)
            places += [
                (-priority - change, job.submit_s, job.raw_id, partition)
                for partition, priority in job.partition_priorities or (("", job.priority),)
            ]
    return hash(tuple(place[2:] for place in sorted(places)))


def _job_queue_digest(job: Job, now_s: int, by_fair_share: bool) -> tuple[object, ...]:
    return (
        _JOB_TERMS(job),
        job.eligible_s is not None and job.eligible_s <= now_s,
        rule_for_reason(job.reason).why,
        job.fair_share if by_fair_share else 0,
        0 if is_our_factor(job.site_factor) else job.site_factor,
        "" if is_our_prefer(job.prefer) else job.prefer,
    )
