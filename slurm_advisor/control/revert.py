"""Take back all that we have set."""

import sqlite3
from collections.abc import Sequence
from dataclasses import replace

from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.database import even_unjournalled
from slurm_advisor.cluster.store.effects import end_lifts
from slurm_advisor.cluster.store.folder import state_folder
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.cluster.store.journal import UNKNOWN, Change, Journal
from slurm_advisor.control.backfill import LOOK_BACK_S, confirm_factors
from slurm_advisor.control.feeds import withdraw
from slurm_advisor.control.reconcile import reconcile, restore
from slurm_advisor.control.weight_writes import (
    plan_weights_revert,
    write_weights,
)
from slurm_advisor.control.write_plan import (
    LiveQueue,
    Skip,
    plan_revert,
    unknown_factors,
)
from slurm_advisor.control.writes import Round, carry_out, check_rights
from slurm_advisor.errors import AdvisorError
from slurm_advisor.model.job import JobState
from slurm_advisor.model.loans import own_qos
from slurm_advisor.model.settings import Settings

_HAS_ENDED = "Slurm cannot clear it on an ended job, and a requeue would bring it back"


def revert_round(
    backend: Backend,
    settings: Settings,
    *,
    all_hidden: bool = False,
    wait_s: float = 0,
    remembered: Sequence[Change] = (),
) -> Round:
    """Take back our values, even if the state is damaged or its disk full.

    `remembered` stands in for rows that the journal may have lost. The delays that jobs have
    borne stay in the ledger.
    """
    done, fault = even_unjournalled(
        state_folder(settings.state_dir),
        wait_s,
        lambda database: _take_back(database, backend, settings, all_hidden, remembered),
    )
    if not fault:
        return done
    warnings = (*done.warnings, f"this revert is in no journal: {str(fault).partition('; ')[0]}")
    return replace(done, warnings=warnings, fault=fault)


def _take_back(
    database: sqlite3.Connection,
    backend: Backend,
    settings: Settings,
    all_hidden: bool,
    remembered: Sequence[Change],
) -> Round:
    warnings: tuple[str, ...] = ()
    try:
        withdraw(settings)  # first, as it needs no answer from Slurm
    except AdvisorError as error:
        warnings = (str(error),)
    snapshot = backend.snapshot()
    check_rights(snapshot)
    restore(database, snapshot, remembered)
    # An empty field may be the work of an earlier revert that could not be journalled.
    journal, queue = reconcile(database, snapshot, note_vetoes=False)
    end_lifts(journal)
    plan = plan_revert(queue, all_hidden=all_hidden)
    warnings += snapshot.warnings
    if unsure := _unsure_loans(queue):
        warnings += (
            f"{unsure:,} pending job(s) in a QOS named as a loan QOS are left there: no journal"
            " tells of them, and we cannot see that users are barred from it",
        )
    if not journal.has_set_anything():
        if any(change.field == "site_factor" and change.old != UNKNOWN for change in plan.changes):
            warnings += (
                "no journal here tells of these values; if slurm-advisord set them, stop it,"
                " or it will lift other jobs",
            )
        if (unseen := len(unknown_factors(queue))) and not all_hidden:
            warnings += (
                f"Slurm hides the site factor of {unseen:,} running, held or deferred job(s), and"
                " no journal here tells of them; if apply ran elsewhere, revert there, or see"
                " --all-hidden",
            )
    written = carry_out(backend, journal, plan, snapshot.taken_s)
    weights = plan_weights_revert(journal, snapshot)
    reweighed = write_weights(backend, journal, weights, snapshot.taken_s)
    ended = left_on_ended(backend, journal)
    done = Round(
        snapshot.cluster.name,
        written,
        (*plan.skips, *ended),
        warnings,
        weight_plan=weights,
        reweighed=reweighed,
        ended=frozenset(skip.job_id for skip in ended),
        borrowing=borrowers(queue),
    )
    return confirm_factors(backend, journal, snapshot, done, snapshot.taken_s - LOOK_BACK_S)


def _unsure_loans(queue: LiveQueue) -> int:
    known = {each.name for each in queue.cluster.qos}
    return sum(
        job.state is JobState.PENDING
        and (not known or own_qos(job.qos) in known)
        and queue.ownership.is_foreign(job_id, job, "qos")
        for job_id, job in queue.records()
    )


def borrowers(queue: LiveQueue) -> frozenset[str]:
    """List the jobs that have started on loan."""
    return frozenset(
        identity.job_id
        for identity, job, field, _ in queue.our_values()
        if field == "qos" and job.state is not JobState.PENDING
    )


def left_on_ended(backend: Backend, journal: Journal) -> list[Skip]:
    """List our values on ended jobs. Slurm lets nobody change those, yet keeps them for a while."""
    claims = journal.claims(jobs_by_id(backend.ended_jobs()))
    return [Skip(*key, _HAS_ENDED) for key, claim in claims.items() if claim.values]
