"""Read what the state says about one job, or about the latest."""

from pathlib import Path
from typing import NamedTuple

from slurm_advisor.cluster.store.database import open_for_reading
from slurm_advisor.cluster.store.delays import JobDelay, delays_of
from slurm_advisor.cluster.store.effects import Effect, effects_of_job, latest_moved
from slurm_advisor.cluster.store.journal import JournalRow, latest_entries


class Record(NamedTuple):
    folder: Path
    job_id: str | None
    changes: list[JournalRow]
    effects: list[Effect]
    delays: list[JobDelay]


def read_record(folder: Path, job_id: str | None, most: int) -> Record:
    with open_for_reading(folder) as database:
        effects = effects_of_job(database, job_id) if job_id else latest_moved(database, most)
        delays = delays_of(database, {*filter(None, [job_id]), *(e.job_id for e in effects)})
        return Record(folder, job_id, latest_entries(database, job_id, most), effects, delays)
