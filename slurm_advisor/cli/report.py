"""slurm-advisor report"""

import sys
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
    "--since", type=_DATE, metavar="DATE", help="As 2025-03-01. Default: all of TRACE, or 30 days."
)
@click.option("--until", type=_DATE, metavar="DATE", help="The first moment to leave out.")
@click.option("--last-week", is_flag=True, help="The last whole week, from Monday to Sunday.")
@click.option("--partition", metavar="NAME", help="Only this partition.")
@click.option("--account", metavar="NAME", help="Only the jobs of this account and those below it.")
@click.option("--user", metavar="NAME", help="Only this user's figures, and no one else's name.")
@click.option("--anonymize", is_flag=True, help="Hide all names.")
@click.option("--replay", is_flag=True, help="Add what the advisor would do to each user. Slow.")
@cluster_option
@trace_options
@click.option(
    "--by",
    type=click.Choice(["user", "account"]),
    help="The rows of the CSV. Default: user, unless a dump names only accounts.",
)
@docker_option
@config_option
@output_options("json", "csv", "html")
def command(
    trace: Path | None,
    since: datetime | None,
    until: datetime | None,
    last_week: bool,
    partition: str | None,
    account: str | None,
    user: str | None,
    anonymize: bool,
    replay: bool,
    cluster_paths: tuple[Path, ...],
    reading: TraceOptions,
    by: str | None,
    docker: str | None,
    config: Path | None,
    output_format: str,
    output: Path | None,
) -> None:
    """Show how fair the queue has been to each user and account. Changes nothing.

    TRACE is a sacct dump or an SWF file. With none, read the live accounting database.
    """
    for wrong, why in (
        (trace and docker, "--docker is for the live cluster, so give no TRACE"),
        (last_week and (since or until), "give --last-week or dates, not both"),
        (since and until and since >= until, "--since must come before --until"),
        (by == "account" and output_format != "csv", "--by is for --format csv"),
        (by == "account" and user is not None, "--user shows no accounts"),
    ):
        if wrong:
            raise click.UsageError(why)

    # Imported here so that --help is quick.
    from dataclasses import replace

    from slurm_advisor.analysis.fairness.audit import audit
    from slurm_advisor.cli import report_input
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.reports.blocks import print_page
    from slurm_advisor.cli.reports.fairness.data import document, write_owners
    from slurm_advisor.cli.reports.fairness.report import fairness_page
    from slurm_advisor.cli.reports.page import html_of
    from slurm_advisor.cli.reports.terminal import print_json
    from slurm_advisor.formats.cluster_file.reader import is_calibrated
    from slurm_advisor.formats.config import load_settings
    from slurm_advisor.formats.output_file import check_output
    from slurm_advisor.formats.source import blaming

    settings = load_settings(config)
    if output:
        beside = trace and Path(str(trace).removesuffix(".gz") + ".machines")
        check_output(output, filter(None, (trace, beside, *cluster_paths, config)))
    scope = report_input.period(
        since, until, last_week=last_week, zone=reading.zone if trace else None
    )
    scope = replace(scope, partition=partition, account=account, user=user)
    if trace:
        records = report_input.from_files(trace, cluster_paths, reading)
        first_s = max(scope.since_s or 0, int(records.history["submit_s"].min()))
        scope = replace(scope, utc_offset_s=reading.offset_s(first_s))
    else:
        records = report_input.from_slurm(scope, cluster_paths, docker, settings)
    records = replace(records, calibrated=is_calibrated(cluster_paths))
    with blaming(trace or "the accounting database"):
        records = report_input.with_journal(records, settings)
        records = report_input.with_impact(
            records, scope, docker, settings, is_given=bool(cluster_paths)
        )
        if replay:
            records = report_input.with_replay(records, scope, settings)
        with compile_notice():
            found = audit(records, scope, anonymize=anonymize)
    with results_to(output):
        if output_format == "json":
            print_json(document(found))
        elif output_format == "csv":
            write_owners(sys.stdout, found, by or ("user" if found.listed_users else "account"))
        elif output_format == "html":
            click.echo(html_of(fairness_page(found)))
        else:
            print_page(fairness_page(found, for_terminal=True))
