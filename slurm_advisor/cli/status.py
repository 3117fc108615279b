"""slurm-advisor status"""

import time
from pathlib import Path

import click

from slurm_advisor.cli import options


@click.command()
@options.config_option
@options.format_option
def command(config: Path | None, output_format: str) -> None:
    """Show whether the daemon runs, and its last round. Use the daemon's account and config."""
    # Imported here so that --help is quick.
    from slurm_advisor.cli.reports.status import print_status
    from slurm_advisor.cluster.store.folder import state_folder
    from slurm_advisor.cluster.store.status import read_condition
    from slurm_advisor.formats.config import load_settings

    condition = read_condition(state_folder(load_settings(config).state_dir))
    print_status(condition, now_s=int(time.time()), as_json=output_format == "json")
