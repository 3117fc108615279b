"""Read what `explain` needs. Only the queue must be readable."""

from dataclasses import replace

from slurm_advisor.analysis.explain.lookup import find_job
from slurm_advisor.cluster.slurm.backend import Backend, ReplayBackend
from slurm_advisor.cluster.store.delays import Starts
from slurm_advisor.cluster.store.effects import Effect
from slurm_advisor.cluster.store.folder import state_folder
from slurm_advisor.cluster.store.record import read_record
from slurm_advisor.errors import AdvisorError, SlurmError
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.history import History
from slurm_advisor.model.job import JobState
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot


def read_cluster(backend: Backend, settings: Settings, asked: str) -> tuple[Snapshot, History]:
    """Spare slurmdbd the question where the job runs for the first time."""
    snapshot = backend.snapshot()
    _, job = find_job(snapshot, asked)
    if not settings.history_days or (
        job and job.state is not JobState.PENDING and not job.restarts
    ):
        return snapshot, History.of()
    try:
        since_s = snapshot.taken_s - settings.history_days * 86_400
        return snapshot, backend.history(since_s, ended_only=job is not None)
    except SlurmError as error:
        warnings = (*snapshot.warnings, f"the history could not be read: {error}")
        return replace(snapshot, warnings=warnings), History.of()


def read_admission(backend: ReplayBackend, snapshot: Snapshot, asked: str) -> Admission:
    """Where it cannot be read, no partition is suggested."""
    _, job = find_job(snapshot, asked)
    if not job or job.state is not JobState.PENDING or snapshot.partial_view:
        return Admission()
    try:
        return backend.admission(snapshot.cluster, job.user)
    except SlurmError:
        return Admission(closed=frozenset(each.name for each in snapshot.cluster.partitions))


def read_state(settings: Settings, asked: str) -> tuple[list[Effect], list[Starts]]:
    """Return nothing where the state is closed to the caller, as it is to most users."""
    try:
        record = read_record(state_folder(settings.state_dir), asked, most=0)
    except (AdvisorError, OSError):
        return [], []
    return record.effects, record.starts
