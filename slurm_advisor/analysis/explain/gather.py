"""Read what `explain` needs. Only the queue must be readable."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.analysis.explain.lookup import find_job
from slurm_advisor.cluster.slurm.backend import Backend, ReplayBackend
from slurm_advisor.cluster.slurm.commands import CommandsBackend
from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.cluster.store.delays import JobDelay
from slurm_advisor.cluster.store.effects import Effect
from slurm_advisor.cluster.store.folder import state_folder
from slurm_advisor.cluster.store.record import read_record
from slurm_advisor.errors import AdvisorError, InputError, SlurmError
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.history import History
from slurm_advisor.model.job import JobState
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot


class Seen(NamedTuple):
    snapshot: Snapshot
    history: History
    admission: Admission


def read_job(backend: ReplayBackend, settings: Settings, asked: str) -> Seen:
    """Spare slurmdbd the question where the job runs for the first time."""
    snapshot = backend.snapshot()
    _, job = find_job(snapshot, asked)
    waits = bool(job and job.state is JobState.PENDING)
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(read_admission, backend, snapshot, job.user) if job and waits else None
        history = History.of()
        if not job or waits or job.restarts:
            snapshot, history = _with_history(backend, settings, snapshot, ended_only=bool(job))
        return Seen(snapshot, history, asking.result() if asking else Admission())


def read_user(backend: ReplayBackend, settings: Settings, user: str) -> Seen:
    snapshot = backend.snapshot()
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(read_admission, backend, snapshot, user)
        return Seen(*_with_history(backend, settings, snapshot, ended_only=True), asking.result())


def read_saved(path: Path) -> Seen:
    from slurm_advisor.formats import snapshot_file  # pydantic is slow to import

    snapshot, history, _ = snapshot_file.load(path)
    return Seen(snapshot, history, Admission())


def caller_of(backend: CommandsBackend | None) -> str:
    """In a container the caller has another name."""
    runner = backend.runner if backend else Runner()
    return runner.run(["id", "-un"], check=False).stdout.strip()


def check_user(seen: Seen, user: str, caller: str) -> None:
    """Refuse a name that is hidden from the caller, or misspelt."""
    snapshot, history, admission = seen
    if user == caller:
        return
    if snapshot.partial_view:
        raise InputError(f"--user {user}: only an operator can see that: {snapshot.partial_view}")
    if not (
        admission.groups
        or any(each.user == user for each in snapshot.cluster.associations)
        or any(each.user == user for each in snapshot.jobs)
        or (history["user"] == user).any()
    ):
        raise InputError(f"--user {user}: this cluster has no such user")


def read_admission(backend: ReplayBackend, snapshot: Snapshot, user: str = "") -> Admission:
    """Where it cannot be read, no partition or QOS is suggested."""
    try:
        return backend.admission(snapshot.cluster, user)
    except SlurmError:
        return Admission(closed=frozenset(each.name for each in snapshot.cluster.partitions))


def _with_history(
    backend: Backend, settings: Settings, snapshot: Snapshot, *, ended_only: bool
) -> tuple[Snapshot, History]:
    if not settings.history_days:
        return snapshot, History.of()
    try:
        since_s = snapshot.taken_s - settings.history_days * 86_400
        return snapshot, backend.history(since_s, ended_only=ended_only)
    except SlurmError as error:
        warnings = (*snapshot.warnings, f"the history could not be read: {error}")
        return replace(snapshot, warnings=warnings), History.of()


def read_state(settings: Settings, asked: str) -> tuple[list[Effect], list[JobDelay]]:
    """Return nothing where the state is closed to the caller, as it is to most users."""
    try:
        record = read_record(state_folder(settings.state_dir), asked, most=0)
    except (AdvisorError, OSError):
        return [], []
    return record.effects, record.delays
