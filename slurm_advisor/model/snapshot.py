"""The cluster and its queue at one moment."""

from dataclasses import dataclass

from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.job import Job
from slurm_advisor.model.loans import QosTerms
from slurm_advisor.model.priority import PriorityParts


@dataclass(frozen=True, slots=True)
class Snapshot:
    taken_s: int
    cluster: Cluster
    jobs: tuple[Job, ...] = ()
    partial_view: str = ""  # why part of the queue is hidden from us; empty when none is
    can_write: bool = True  # the reader is an operator or above
    warnings: tuple[str, ...] = ()  # what could not be read
    can_set_weights: bool = True  # the reader is an administrator
    missing: str = ""  # facts that advice needs, and that we could not read
    max_writes: int | None = None  # what Slurm's rate limit lets the reader write in one round
    priority_parts: tuple[PriorityParts, ...] = ()  # of the jobs that sprio shows
    qos_terms: tuple[QosTerms, ...] = ()  # read only where some QOS is named as a loan QOS
