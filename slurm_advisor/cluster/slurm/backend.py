"""What every way of reaching Slurm offers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from slurm_advisor.cluster.slurm.backfill import BackfillPass, Standing
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.cluster import Cluster, Outage
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.loans import QosTerms
from slurm_advisor.model.snapshot import Snapshot

BLIND = "slurmrestd shows no site factors, and Slurm's commands, which do, are not on PATH"


@dataclass(frozen=True, slots=True)
class Update:
    """Set one field of one job. "0" clears a site factor, and "" a preference."""

    job_id: str
    field: Literal["site_factor", "prefer", "qos"]
    value: str


@dataclass(frozen=True, slots=True)
class Refusal:
    update: Update
    message: str
    job_gone: bool  # it ended, or started, after we read the queue


class Backend(Protocol):
    """Each method raises SlurmError when Slurm is missing, down or slow."""

    def snapshot(self) -> Snapshot: ...

    def history(self, since_s: int, *, ended_only: bool = False) -> History:
        """Return the runs since then; none where there is no accounting.

        `ended_only` spares slurmdbd a record for every job in the queue, and leaves out what
        only SubmitLine tells.
        """

    def ended_jobs(self) -> list[Job]:
        """Return the ended jobs that could still be requeued, with only what identifies them."""

    def backfill_pass(self) -> BackfillPass:
        """Return the latest pass of the backfill scheduler."""

    def standings(self, job_ids: Sequence[str]) -> dict[str, Standing]:
        """Say, of those that are eligible, how far the priority is from the sum of its factors."""

    def write(self, updates: Sequence[Update]) -> list[Refusal]:
        """Make the updates in order, going on after a refusal."""

    def set_weight(self, nodes: Sequence[str], weight: int) -> str:
        """Give the nodes one weight in one request. Return Slurm's complaint, if any."""


class ReplayBackend(Backend, Protocol):
    """What a replay or `explain` needs besides. It costs Slurm more, so no round asks for it."""

    def admission(self, cluster: Cluster, user: str) -> Admission:
        """Return what else decides whether a partition takes this user's job."""

    def qos_terms(self, cluster: Cluster) -> tuple[QosTerms, ...]:
        """Return what a snapshot holds only once there is a loan QOS."""

    def whole_history(self, since_s: int) -> History:
        """Do as `history`, with the runs that have no eligible time, as throttled tasks may."""

    def outages(self, cluster: Cluster, since_s: int) -> tuple[Outage, ...]:
        """Return when nodes were down, drained or reserved. A node still out is so until now."""


def with_outages(backend: ReplayBackend, snapshot: Snapshot, since_s: int) -> Snapshot:
    """Add the outages since then, or a warning."""
    try:
        outages = backend.outages(snapshot.cluster, since_s)
    except SlurmError as error:
        warning = f"past outages and reservations are missing: {error}"
        return replace(snapshot, warnings=(*snapshot.warnings, warning))
    return replace(snapshot, cluster=replace(snapshot.cluster, outages=outages))
