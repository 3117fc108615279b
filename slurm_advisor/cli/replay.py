"""slurm-advisor replay"""

from datetime import datetime
from pathlib import Path

import click

from slurm_advisor.cli.options import (
    cluster_option,
    config_option,
    details_option,
    docker_option,
    seed_option,
    seeded_settings,
)
from slurm_advisor.cli.output import output_options, results_to
from slurm_advisor.cli.trace_options import TraceOptions, trace_options
from slurm_advisor.model.placement_settings import METHODS
from slurm_advisor.replay.names import BOTH_ORDERS, DEFAULT_POLICIES, PLACING, POLICIES, placed_name

_PATH = click.Path(path_type=Path, readable=False)
_MOST_RUNS = 1000


@click.command()
@click.argument("trace", required=False, type=_PATH)
@cluster_option
@trace_options
@click.option(
    "--policy",
    "policies",
    multiple=True,
    type=click.Choice(POLICIES),
    metavar="NAME",
    help=f"One of {', '.join(POLICIES)}. Repeat it to compare. Default: slurm and advisor, "
    "and their -fairshare kin where no settings are known.",
)
@click.option(
    "--placement",
    "methods",
    multiple=True,
    type=click.Choice(METHODS),
    metavar="NAME",
    help=f"Who chooses nodes: {', '.join(METHODS)}. Repeat it to compare; Slurm's own choice is "
    "always among them. The policy then defaults to slurm.",
)
@click.option(
    "--interference",
    is_flag=True,
    help="Let jobs that share a node slow each other. Alone, it compares the config's placement.",
)
@click.option(
    "--queued-only",
    is_flag=True,
    help="Place only the jobs that waited long enough for the daemon to hint them.",
)
@click.option(
    "--lend", is_flag=True, help="Let the advisor lend idle nodes to jobs that only a cap stops."
)
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    help="What if this were changed: a key of slurm.conf or of our config, an item of "
    "SchedulerParameters, a NodeName or PartitionName line, or a cap as sacctmgr spells it: "
    "'user ann set GrpTRES=cpu=64'. Repeat it for more.",
)
@click.option(
    "--new-conf", type=_PATH, metavar="FILE", help="What if this were the whole slurm.conf."
)
@click.option(
    "--runs",
    type=click.IntRange(1, _MOST_RUNS),
    default=1,
    metavar="N",
    help="Repeat with jittered submit times, on all cores, and give confidence intervals.",
)
@seed_option
@click.option(
    "--jobs-out", type=_PATH, metavar="FILE", help="Save the first run of one policy as CSV."
)
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"]),
    metavar="DATE",
    help="Where the replay starts, as 2025-03-01; up to then all goes as recorded. "
    "Default: the start of TRACE, or 30 days ago.",
)
@details_option
@docker_option
@config_option
@output_options("json", "html")
def command(
    trace: Path | None,
    cluster_paths: tuple[Path, ...],
    reading: TraceOptions,
    policies: tuple[str, ...],
    methods: tuple[str, ...],
    interference: bool,
    queued_only: bool,
    lend: bool,
    changes: tuple[str, ...],
    new_conf: Path | None,
    runs: int,
    seed: int | None,
    jobs_out: Path | None,
    since: datetime | None,
    details: bool,
    docker: str | None,
    config: Path | None,
    output_format: str,
    output: Path | None,
) -> None:
    """Show what the advisor would have done for a history. Changes nothing.

    TRACE is a sacct dump or an SWF file. With none, read the live accounting database.
    """
    placed = bool(methods) or interference or queued_only
    chosen = bool(policies) or placed
    policies = tuple(dict.fromkeys(policies)) or (("slurm",) if placed else DEFAULT_POLICIES)
    if placed and not set(policies) <= set(PLACING):
        raise click.UsageError(
            f"placement and interference need a --policy of {', '.join(PLACING)}"
        )
    if jobs_out:
        _check_jobs_out(policies, methods, jobs_out, output)
    if trace and docker:
        raise click.UsageError("--docker is for the live cluster, so give no TRACE")

    # Imported here so that --help is quick.
    from slurm_advisor.analysis.impact.period import applied_spans
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.impact_input import journal_of
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.replay_input import from_files, from_slurm
    from slurm_advisor.cli.reports.replay.data import write_jobs
    from slurm_advisor.cli.reports.replay.report import print_replay, replay_page
    from slurm_advisor.cli.reports.terminal import warn
    from slurm_advisor.formats.cluster_file.overrides import parse_overrides
    from slurm_advisor.formats.output_file import check_output, private_text
    from slurm_advisor.replay.placement.job_usage import usages_of
    from slurm_advisor.replay.placement.placed import Conditions
    from slurm_advisor.replay.study import with_advice
    from slurm_advisor.replay.what_if.compare import study_what_if

    settings, overrides = seeded_settings(config, seed), parse_overrides(changes, new_conf, warn)
    settings = settings.lending_in_replay() if lend else settings
    if placed:
        policies = _placed(policies, methods or (settings.placement.method,))
    for path in filter(None, (jobs_out, output)):
        beside = trace and Path(str(trace).removesuffix(".gz") + ".machines")
        check_output(path, filter(None, (trace, beside, *cluster_paths, new_conf, config)))
    with compile_notice():
        if trace:
            subject = from_files(trace, cluster_paths, reading, since)
        else:
            subject = from_slurm(since, cluster_paths, docker, settings)
        periods = journal_of(subject.history, settings).periods
        subject = with_advice(subject, applied_spans(periods))
        if not (chosen or subject.cluster.config or overrides.sets_scheduler):
            policies = BOTH_ORDERS
        conditions = None
        if placed:
            usages = usages_of(subject.history, subject.cluster, settings)
            conditions = Conditions(usages, interference, queued_only)
        with progress("replaying") as report:
            found = study_what_if(subject, policies, runs, settings, overrides, report, conditions)
    if jobs_out:
        with private_text(jobs_out) as file:
            write_jobs(file, found, policies[-1])
    with results_to(output):
        if output_format == "html":
            from slurm_advisor.cli.reports.page import html_of

            click.echo(html_of(replay_page(found)))
        else:
            print_replay(found, output_format, details=details)


def _check_jobs_out(
    policies: tuple[str, ...], methods: tuple[str, ...], jobs_out: Path, output: Path | None
) -> None:
    if len(policies) > 1:
        raise click.UsageError("--jobs-out needs exactly one --policy")
    if len(set(methods)) > 1:
        raise click.UsageError("--jobs-out takes one --placement at most")
    if jobs_out == output:
        raise click.UsageError("give --jobs-out and -o different files")


def _placed(policies: tuple[str, ...], methods: tuple[str, ...]) -> tuple[str, ...]:
    each = dict.fromkeys(("slurm", *methods))
    return tuple(placed_name(policy, method) for policy in policies for method in each)
