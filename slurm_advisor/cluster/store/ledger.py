"""Keep the ledger between rounds."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import asdict, fields, replace

from slurm_advisor.cluster.store.identity import JobIdentity
from slurm_advisor.cluster.store.journal import UNSET, Journal
from slurm_advisor.cluster.store.shadow import load_shadow
from slurm_advisor.model.job import Job
from slurm_advisor.model.ledger import Ledger, LedgerEntry

# The journal alone knows which values reached Slurm.
_STORED = {field.name for field in fields(LedgerEntry)} - set(UNSET)


def save_ledger(journal: Journal, ledger: Ledger, jobs: Mapping[str, Job]) -> None:
    rows = [
        (
            journal.cluster,
            *JobIdentity.of(job_id, jobs[job_id]),
            json.dumps({key: value for key, value in asdict(entry).items() if key in _STORED}),
        )
        for job_id, entry in ledger.entries.items()
        if job_id in jobs
    ]
    with journal.database as database:
        database.execute("DELETE FROM ledger WHERE cluster = ?", (journal.cluster,))
        database.executemany("INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?)", rows)


def load_ledger(journal: Journal, jobs: Mapping[str, Job]) -> Ledger:
    """Return the entries of `jobs`, each with the values that the journal says we set."""
    entries = {}
    for *identity, text in journal.database.execute(
        "SELECT job_id, user, submit_s, restarts, entry FROM ledger WHERE cluster = ?",
        (journal.cluster,),
    ):
        job = JobIdentity(*identity)
        if job.job_id in jobs and job.is_still(jobs[job.job_id]):
            entries[job.job_id] = _entry(text)
    for (job_id, field), claim in journal.claims(jobs).items():
        if claim.values and field != "qos":
            entry, latest = entries.get(job_id, LedgerEntry()), claim.values[-1]
            entries[job_id] = (
                replace(entry, prefer=latest)
                if field == "prefer"
                else replace(entry, site_factor=int(latest))
            )
    return Ledger(entries, load_shadow(journal.database, journal.cluster))


def _entry(text: str) -> LedgerEntry:
    try:
        stored = {key: value for key, value in json.loads(text).items() if key in _STORED}
    except (ValueError, TypeError, AttributeError):
        raise sqlite3.DatabaseError("an entry of the ledger is unreadable") from None
    return LedgerEntry(**stored)
