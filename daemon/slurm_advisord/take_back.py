"""Leave nothing of ours in the queue, however the daemon came to stop applying."""

from collections.abc import Sequence

from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.folder import Flag, state_folder
from slurm_advisor.cluster.store.journal import Change, WriteOutcome
from slurm_advisor.control.backfill import UNCONFIRMED
from slurm_advisor.control.by_hand import ROUND_WAIT_S
from slurm_advisor.control.revert import revert_round
from slurm_advisor.control.writes import Round
from slurm_advisor.model.settings import Settings
from slurm_advisord.logs import log


def take_back(backend: Backend, settings: Settings, remembered: Sequence[Change] = ()) -> Round:
    """Revert. The flag stays up, so that we try again, until that is done and in the journal."""
    done = revert_round(backend, settings, wait_s=ROUND_WAIT_S, remembered=remembered)
    log.info("took back %s", counted(done.count(WriteOutcome.DONE), "value"))
    for skip in done.skips:
        log.info("left the %s of job %s: %s", skip.field, skip.job_id, skip.reason)
    for node, reason in done.weight_plan.skips:
        log.info("left the weight of node %s: %s", node, reason)
    done.raise_if_refused()
    if not done.is_confirmed:
        log.warning("%s", UNCONFIRMED)
    if done.fault:
        log.warning("%s", done.warnings[-1])
    else:
        Flag.APPLYING.take_down(state_folder(settings.state_dir))
    return done
