"""Gather what `advise` needs."""

from dataclasses import replace
from typing import NamedTuple

from slurm_advisor.cluster.load.monitor import LoadMonitor
from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.database import open_for_reading, state_folder
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.cluster.store.journal import Journal
from slurm_advisor.cluster.store.ledger import load_ledger
from slurm_advisor.cluster.store.usage import load_usage, records_of, with_usage
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot


class Observation(NamedTuple):
    snapshot: Snapshot
    history: History
    ledger: Ledger


def observe(backend: Backend, settings: Settings) -> Observation:
    """Read the queue, load, recent history and our ledger. Creates and changes nothing."""
    reading = LoadMonitor(settings.load).read(backend.snapshot())
    snapshot = reading.snapshot
    history = History.of()
    if settings.history_days:
        try:
            history = backend.history(snapshot.taken_s - settings.history_days * 86_400)
        except SlurmError as error:
            warning = f"no history, so run times are taken from limits: {error}"
            snapshot = replace(snapshot, warnings=(*snapshot.warnings, warning))
    with open_for_reading(state_folder(settings.state_dir)) as database:
        ledger = load_ledger(Journal(database, snapshot.cluster.name), jobs_by_id(snapshot.jobs))
        stored = load_usage(database, snapshot.cluster.name, history)
    history = with_usage(history, [*stored, *records_of(reading.usage, snapshot.taken_s)])
    return Observation(snapshot, history, ledger)
