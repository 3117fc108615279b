"""slurm-advisor replay"""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import click

from slurm_advisor.cli.options import config_option, docker_option, seed_option
from slurm_advisor.cli.output import output_options, results_to
from slurm_advisor.model.placement_settings import METHODS
from slurm_advisor.replay.names import BOTH_ORDERS, DEFAULT_POLICIES, PLACING, POLICIES, placed_name

_PATH = click.Path(path_type=Path, readable=False)
_MOST_RUNS = 1000


@click.command()
@click.argument("trace", required=False, type=_PATH)
@click.option(
    "--cluster",
    type=_PATH,
    metavar="FILE",
    help="A slurm.conf, snapshot or machine list. Default: the trace's own, or an inferred one.",
)
@click.option("--fields", metavar="LIST", help="The columns of a sacct dump that has no header.")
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
@docker_option
@config_option
@output_options("json", "html")
def command(
    trace: Path | None,
    cluster: Path | None,
    fields: str | None,
    policies: tuple[str, ...],
    methods: tuple[str, ...],
    interference: bool,
    queued_only: bool,
    changes: tuple[str, ...],
    new_conf: Path | None,
    runs: int,
    seed: int | None,
    jobs_out: Path | None,
    since: datetime | None,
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
    _check_source(trace, docker, fields)

    # Imported here so that --help is quick.
    from slurm_advisor.analysis.impact.period import applied_spans
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.impact_input import journal_of
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.replay_input import from_files, from_slurm
    from slurm_advisor.cli.reports.replay import print_replay
    from slurm_advisor.cli.reports.replay_data import write_jobs
    from slurm_advisor.cli.reports.terminal import warn
    from slurm_advisor.formats.config import load_settings
    from slurm_advisor.formats.output_file import check_output, private_text
    from slurm_advisor.formats.overrides import parse_overrides
    from slurm_advisor.replay.job_usage import usages_of
    from slurm_advisor.replay.placed import Conditions
    from slurm_advisor.replay.study import with_advice
    from slurm_advisor.replay.what_if import study_what_if

    settings, overrides = load_settings(config), parse_overrides(changes, new_conf, warn)
    if seed is not None:
        settings = replace(settings, seed=seed)
    if placed:
        policies = _placed(policies, methods or (settings.placement.method,))
    for path in filter(None, (jobs_out, output)):
        beside = trace and Path(str(trace).removesuffix(".gz") + ".machines")
        check_output(path, filter(None, (trace, beside, cluster, new_conf, config)))
    with compile_notice():
        if trace:
            subject = from_files(trace, cluster, fields, since)
        else:
            subject = from_slurm(since, cluster, docker, settings)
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
            from slurm_advisor.cli.reports.replay_page import replay_page

            click.echo(html_of(replay_page(found)))
        else:
            print_replay(found, output_format)


def _check_source(trace: Path | None, docker: str | None, fields: str | None) -> None:
    if trace and docker:
        raise click.UsageError("--docker is for the live cluster, so give no TRACE")
    if fields is not None and not trace:
        raise click.UsageError("--fields describes a TRACE, so give one")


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
