"""Read what the state says about one job, or about the latest."""

from pathlib import Path
from typing import NamedTuple

from slurm_advisor.cluster.store.database import open_for_reading
from slurm_advisor.cluster.store.delays import Starts, starts_of
from slurm_advisor.cluster.store.effects import Effect, effects_of_job, latest_moved
from slurm_advisor.cluster.store.journal import JournalRow, latest_entries
from slurm_advisor.cluster.store.periods import Period, load_periods


class Record(NamedTuple):
    folder: Path
    job_id: str | None
    changes: list[JournalRow]
    effects: list[Effect]
    starts: list[Starts]
    last_rounds_s: dict[str, int]  # by cluster


def read_record(folder: Path, job_id: str | None, most: int) -> Record:
    with open_for_reading(folder) as database:
        effects = effects_of_job(database, job_id) if job_id else latest_moved(database, most)
        starts = starts_of(database, {*filter(None, [job_id]), *(e.job_id for e in effects)})
        last_s = {each.cluster: each.last_s for each in sorted(load_periods(database), key=_end)}
        changes = latest_entries(database, job_id, most)
        return Record(folder, job_id, changes, effects, starts, last_s)


def _end(period: Period) -> int:
    return period.last_s
