"""`apply` and `revert` as typed, which may be beside a running daemon."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.folder import (
    BusyError,
    Flag,
    StateError,
    daemon_runs,
    state_folder,
    writer_lock,
)
from slurm_advisor.cluster.store.journal import WriteOutcome
from slurm_advisor.cluster.store.status import HOW_TO_RESUME
from slurm_advisor.control.revert import revert_round
from slurm_advisor.control.rounds import Advisor, apply_round
from slurm_advisor.control.writes import Round
from slurm_advisor.errors import AdvisorError
from slurm_advisor.model.settings import Settings

ROUND_WAIT_S = 300  # for the daemon to finish its round, or the watcher its clearing


def apply_by_hand(backend: Backend, settings: Settings, advise: Advisor) -> Round:
    folder = state_folder(settings.state_dir)
    if daemon_runs(folder) and Flag.APPLYING.is_up(folder):
        raise AdvisorError(
            f"nothing was changed: slurm-advisord is applying advice from {folder};"
            " see slurm-advisor status, or stop it first"
        )
    return apply_round(backend, settings, advise, ROUND_WAIT_S)


def revert_by_hand(
    backend: Backend, settings: Settings, tell: Callable[[str], None], *, all_hidden: bool
) -> Round:
    """Pause a daemon that applies, which would otherwise undo the revert within a round."""
    folder = state_folder(settings.state_dir)
    if daemon_runs(folder) and (Flag.APPLYING.is_up(folder) or Flag.PAUSED.is_up(folder)):
        try:
            Flag.PAUSED.put_up(folder)
            tell(f"slurm-advisord is running, and is now paused; {HOW_TO_RESUME}")
        except StateError as error:
            tell(f"slurm-advisord is running and cannot be paused, so stop it: {error}")
    done = revert_round(backend, settings, all_hidden=all_hidden, wait_s=ROUND_WAIT_S)
    if not (done.fault or done.count(WriteOutcome.REFUSED)):
        _note_reverted(folder)
    return done


def _note_reverted(folder: Path) -> None:
    """Under the lock, since a daemon that was reloaded meanwhile puts the flag up under it."""
    with suppress(BusyError), writer_lock(folder):
        if Flag.PAUSED.is_up(folder) or not daemon_runs(folder):
            Flag.APPLYING.take_down(folder)
