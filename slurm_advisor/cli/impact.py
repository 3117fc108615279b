"""slurm-advisor impact"""

import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import click

from slurm_advisor.cli.options import cluster_option, config_option, docker_option
from slurm_advisor.cli.output import output_options, results_to
from slurm_advisor.cli.trace_options import TraceOptions, trace_options

_PATH = click.Path(path_type=Path, readable=False)
_DATE = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"])


@click.command()
@click.argument("trace", required=False, type=_PATH)
@click.option(
    "--since",
    type=_DATE,
    metavar="DATE",
    help="As 2025-03-01. In TRACE, when advice began; the model is checked on the weeks before. "
    "Default: all of TRACE, or what the journal says.",
)
@click.option("--until", type=_DATE, metavar="DATE", help="The first moment to leave out.")
@cluster_option
@trace_options
@click.option(
    "--by",
    type=click.Choice(["user", "account", "partition", "size"]),
    help="The rows of the CSV. Default: user.",
)
@docker_option
@config_option
@output_options("json", "csv", "html")
def command(
    trace: Path | None,
    since: datetime | None,
    until: datetime | None,
    cluster_paths: tuple[Path, ...],
    reading: TraceOptions,
    by: str | None,
    docker: str | None,
    config: Path | None,
    output_format: str,
    output: Path | None,
) -> None:
    """Show what advice has really gained, and who lost. Changes nothing.

    It sets the recorded waits against those of Slurm alone on the same jobs. TRACE is a sacct
    dump or an SWF file. With none, read the live accounting database and the journal.
    """
    for wrong, why in (
        (trace and docker, "--docker is for the live cluster, so give no TRACE"),
        (since and until and since >= until, "--since must come before --until"),
        (by and output_format != "csv", "--by is for --format csv"),
    ):
        if wrong:
            raise click.UsageError(why)

    # Imported here so that --help is quick.
    from slurm_advisor.cli import impact_input
    from slurm_advisor.cli.reports.blocks import print_page
    from slurm_advisor.cli.reports.impact.data import document, write_gains
    from slurm_advisor.cli.reports.impact.report import impact_page
    from slurm_advisor.cli.reports.impact.words import headline
    from slurm_advisor.cli.reports.page import html_of
    from slurm_advisor.cli.reports.terminal import print_json, warn
    from slurm_advisor.formats.cluster_file.reader import is_calibrated
    from slurm_advisor.formats.config import load_settings
    from slurm_advisor.formats.output_file import check_output

    settings = load_settings(config)
    if output:
        beside = trace and Path(str(trace).removesuffix(".gz") + ".machines")
        check_output(output, filter(None, (trace, beside, *cluster_paths, config)))
    if trace:
        found = impact_input.from_files(trace, cluster_paths, reading, since, until, settings)
    else:
        found = impact_input.from_slurm(cluster_paths, docker, since, until, settings)
    found = replace(found, impact=replace(found.impact, calibrated=is_calibrated(cluster_paths)))
    with results_to(output):
        if output_format == "json":
            print_json(document(found))
        elif output_format == "csv":
            if found.impact.assumed or not found.impact.is_clear:
                warn(headline(found.impact))
            write_gains(sys.stdout, found.impact, by or "user")
        elif output_format == "html":
            click.echo(html_of(impact_page(found)))
        else:
            print_page(impact_page(found, for_terminal=True))
