"""Bring the journal into line with what Slurm shows."""

import sqlite3
from collections.abc import Iterable

from slurm_advisor.cluster.store.delays import prune_delays
from slurm_advisor.cluster.store.effects import prune_effects
from slurm_advisor.cluster.store.identity import JobIdentity, jobs_by_id
from slurm_advisor.cluster.store.journal import UNSET, Change, Claims, Journal, WriteOutcome
from slurm_advisor.control.ownership import Ownership, shown_value
from slurm_advisor.control.write_plan import LiveQueue
from slurm_advisor.model.loans import closed_loans
from slurm_advisor.model.snapshot import Snapshot

_RESTORED = "set before the state was lost"


def reconcile(
    database: sqlite3.Connection, snapshot: Snapshot, *, note_vetoes: bool = True
) -> tuple[Journal, LiveQueue]:
    """Note what others have changed while Slurm shows it, since it may hide it later."""
    journal, jobs = Journal(database, snapshot.cluster.name), jobs_by_id(snapshot.jobs)
    closed: list[int] = []
    taken: dict[int, WriteOutcome] = {}
    for (job_id, field), claim in journal.claims(jobs).items():
        shown = shown_value(jobs[job_id], field)
        if shown == UNSET[field]:
            if note_vetoes and claim.values and claim.certain:
                taken |= dict.fromkeys(claim.rows, WriteOutcome.CLEARED)
            else:
                closed += claim.rows
        elif shown is not None and claim.values and shown not in claim.values:
            taken |= dict.fromkeys(claim.rows, WriteOutcome.OVERRULED)
    journal.release(closed=closed, taken=taken)
    claims = journal.claims(jobs)
    prune(journal, snapshot, claims)
    ownership = Ownership(claims, closed_loans(snapshot.qos_terms))
    return journal, LiveQueue(snapshot.cluster, jobs, ownership, snapshot.qos_terms)


def prune(journal: Journal, snapshot: Snapshot, claims: Claims) -> None:
    """Go by the controller's clock too, lest a jump of ours wipe the record."""
    now_s = min(snapshot.taken_s, max((job.submit_s for job in snapshot.jobs), default=0))
    journal.prune(now_s, claims)
    prune_effects(journal, now_s)
    prune_delays(journal, now_s)


def values_in_force(journal: Journal, queue: LiveQueue) -> tuple[Change, ...]:
    """Return the values that the journal says the jobs carry now."""
    return tuple(
        Change(JobIdentity.of(job_id, queue.jobs[job_id]), field, UNSET[field], value, _RESTORED)
        for (job_id, field), claim in journal.claims(queue.jobs).items()
        for value in claim.values
    )


def restore(database: sqlite3.Connection, snapshot: Snapshot, in_force: Iterable[Change]) -> None:
    """Give a journal that has lost its rows the values that Slurm hides, and so no mark tells."""
    journal, jobs = Journal(database, snapshot.cluster.name), jobs_by_id(snapshot.jobs)
    claims = journal.claims(jobs)
    lost = [
        change
        for change in in_force
        if (job := jobs.get(change.job.job_id))
        and change.job.is_still(job)
        and shown_value(job, change.field) is None
        and (change.job.job_id, change.field) not in claims
    ]
    journal.intend(lost, snapshot.taken_s)
