"""slurm-advisord: read the flags, and turn failures into one line and an exit code."""

import os
from pathlib import Path

import click

from slurm_advisor import __version__
from slurm_advisor.cli import options
from slurm_advisor.cli.main import run_command
from slurm_advisor.cluster.store.folder import Flag, daemon_runs, state_folder
from slurm_advisor.errors import InputError
from slurm_advisor.formats.config import load_settings
from slurm_advisor.model.settings import Settings
from slurm_advisord.logs import log, start_logging
from slurm_advisord.signals import Signals
from slurm_advisord.state_wait import daemon_lock_once_writable
from slurm_advisord.systemd import Systemd


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@options.config_option
@click.option(
    "--revert-after-stop",
    is_flag=True,
    help="Only take back what a daemon that died has left, and exit. For ExecStopPost.",
)
@click.version_option(__version__, prog_name="slurm-advisord")
def command(config: Path | None, revert_after_stop: bool) -> None:
    """Advise Slurm round after round. It only observes unless the config says mode = "apply".

    SIGHUP reloads the config. SIGTERM takes back all that it set, and ends it.
    """
    start_logging()
    if revert_after_stop:
        _revert_after_stop(config)
        return
    signals = Signals()
    signals.exit_at_once = True
    settings = load_settings(config)
    log.setLevel(settings.daemon.log_level.upper())
    folder = state_folder(settings.state_dir)
    systemd = Systemd()
    with daemon_lock_once_writable(folder, signals, systemd, lambda: _revert_if_owed(settings)):
        signals.exit_at_once = not Flag.APPLYING.is_up(folder)
        # Imported here because it is slow to load.
        from slurm_advisord.service import Service

        Service(config, settings, systemd).run(signals)


def _revert_after_stop(config: Path | None) -> None:
    log.setLevel("INFO")
    try:
        settings = load_settings(config)
    except InputError as error:
        log.warning("going by the defaults: %s", error)
        settings = Settings(state_dir=os.environ.get("STATE_DIRECTORY", ""))
    if not daemon_runs(state_folder(settings.state_dir)):
        _revert_if_owed(settings)


def _revert_if_owed(settings: Settings) -> None:
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisord.take_back import take_back

    if Flag.APPLYING.is_up(state_folder(settings.state_dir)):
        take_back(connect(settings), settings)


def main() -> None:
    run_command(command, "slurm-advisord")
