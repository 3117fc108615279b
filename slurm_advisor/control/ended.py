"""Finish a revert: watch the ended jobs that carry our values, and clear any that is requeued."""

import subprocess
import sys
import time
from collections.abc import Collection, Sequence

from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.database import open_for_writing
from slurm_advisor.cluster.store.folder import state_folder
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.control.reconcile import reconcile
from slurm_advisor.control.revert import left_on_ended
from slurm_advisor.control.write_plan import WritePlan, plan_revert
from slurm_advisor.control.writes import Written, carry_out, check_rights
from slurm_advisor.errors import AdvisorError
from slurm_advisor.model.settings import Settings

LONGEST_WATCH_S = 3600  # MinJobAge is five minutes by default
_POLL_S = 2  # a requeued job cannot start for two minutes
_LONGEST_FAULT_S = 120
_LOCK_WAIT_S = 30


def watch_ended(backend: Backend, settings: Settings, job_ids: Collection[str]) -> list[Written]:
    """Return once Slurm has forgotten these jobs, or they have come back and been cleared."""
    watched, written = set(job_ids), list[Written]()
    began = answered = time.monotonic()
    while watched and state_folder(settings.state_dir).exists():
        if time.monotonic() - began > LONGEST_WATCH_S:
            raise AdvisorError(
                f"Slurm still keeps the ended job {min(watched)}; revert again if it is requeued"
            )
        time.sleep(_POLL_S)
        try:
            if watched - jobs_by_id(backend.ended_jobs()).keys():
                written += _clear(backend, settings, watched)
            answered = time.monotonic()
        except AdvisorError:
            if time.monotonic() - answered > _LONGEST_FAULT_S:
                raise
    return written


def _clear(backend: Backend, settings: Settings, watched: set[str]) -> tuple[Written, ...]:
    """Clear those that are back in the queue, and keep in `watched` only those still ended."""
    with open_for_writing(state_folder(settings.state_dir), _LOCK_WAIT_S) as database:
        before = jobs_by_id(backend.ended_jobs()).keys()
        snapshot = backend.snapshot()
        check_rights(snapshot)
        journal, queue = reconcile(database, snapshot, note_vetoes=False)
        changes = plan_revert(queue, all_hidden=False).changes
        plan = WritePlan([change for change in changes if change.job.job_id in watched], [])
        written = carry_out(backend, journal, plan, snapshot.taken_s)
        # One that is requeued during these reads is in neither, and is left for the next poll.
        watched &= before | {skip.job_id for skip in left_on_ended(backend, journal)}
    return written


def watch_in_background(job_ids: Collection[str], options: Sequence[str]) -> int:
    """Start `revert` with these options, to do nothing but watch. Return its process id."""
    command = [sys.executable, "-P", "-m", "slurm_advisor", "revert", *options]
    command += [f"--watch={job_id}" for job_id in sorted(job_ids)]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    ).pid
