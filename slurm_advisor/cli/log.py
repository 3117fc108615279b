"""slurm-advisor log"""

from pathlib import Path

import click

from slurm_advisor.cli import options


@click.command()
@click.argument("job", required=False, callback=options.checked_job_id)
@click.option(
    "--last",
    type=click.IntRange(1, 1_000_000),
    default=50,
    show_default=True,
    metavar="N",
    help="List this many changes.",
)
@options.config_option
@options.format_option
def command(job: str | None, last: int, config: Path | None, output_format: str) -> None:
    """Show what we did to JOB and why, or our latest changes. Asks Slurm nothing."""
    # Imported here so that --help is quick.
    from slurm_advisor.cli.reports.log import print_log
    from slurm_advisor.cluster.store.folder import state_folder
    from slurm_advisor.cluster.store.record import read_record
    from slurm_advisor.formats.config import load_settings

    folder = state_folder(load_settings(config).state_dir)
    print_log(read_record(folder, job, last), output_format)
