"""slurm-advisor tune"""

from contextlib import ExitStack
from dataclasses import replace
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

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("trace", required=False, type=_PATH)
@cluster_option
@trace_options
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"]),
    metavar="DATE",
    help="Where the history starts, as 2025-03-01. Default: the start of TRACE, or 30 days ago.",
)
@click.option(
    "--evaluations",
    type=click.IntRange(4, 10_000),
    metavar="N",
    help="Try at most this many changes. Default: all, or fewer on a large site.",
)
@click.option(
    "--runs",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Paired runs on the later part. Default: 5, or fewer on a long history.",
)
@click.option("--jobs", type=click.IntRange(200), metavar="N", help="Use only the latest jobs.")
@click.option("--no-advisor", is_flag=True, help="Leave out our own advice, which is quicker.")
@click.option(
    "--executor",
    type=click.Choice(["local", "slurm"]),
    default="local",
    show_default=True,
    help="Replay on this machine's cores, or in job arrays.",
)
@click.option(
    "--work-dir", type=_PATH, metavar="DIR", help="For job arrays: a folder that the nodes share."
)
@details_option
@seed_option
@docker_option
@config_option
@output_options("json", "html")
def command(
    trace: Path | None,
    cluster_paths: tuple[Path, ...],
    reading: TraceOptions,
    since: datetime | None,
    evaluations: int | None,
    runs: int | None,
    jobs: int | None,
    no_advisor: bool,
    executor: str,
    work_dir: Path | None,
    details: bool,
    seed: int | None,
    docker: str | None,
    config: Path | None,
    output_format: str,
    output: Path | None,
) -> None:
    """Say why jobs wait, and which changes would help most. Changes nothing.

    TRACE is a sacct dump or an SWF file. With none, read the live cluster and its accounting.
    """
    if work_dir and executor != "slurm":
        raise click.UsageError("--work-dir is for --executor slurm")
    if trace and docker:
        raise click.UsageError("--docker is for the live cluster, so give no TRACE")

    # Imported here so that --help is quick.
    from slurm_advisor.analysis.impact.period import applied_spans
    from slurm_advisor.analysis.interference import interference_in
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.impact_input import journal_of
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.replay_input import read_files, read_live
    from slurm_advisor.cli.reports.blocks import print_page, print_sections
    from slurm_advisor.cli.reports.interference import hint_sections, hints_document
    from slurm_advisor.cli.reports.terminal import print_json
    from slurm_advisor.cli.reports.tune.data import document
    from slurm_advisor.cli.reports.tune.report import first_screen, tuning_page
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.formats.output_file import check_output
    from slurm_advisor.formats.source import blaming
    from slurm_advisor.replay.study import with_advice
    from slurm_advisor.replay.tuning.trials import Executor, locally
    from slurm_advisor.replay.tuning.tune import Effort, tune

    settings = seeded_settings(config, seed)
    if output:
        beside = trace and Path(str(trace).removesuffix(".gz") + ".machines")
        check_output(output, filter(None, (trace, beside, *cluster_paths, config)))
    effort, live = Effort(evaluations, runs, jobs, advisor=not no_advisor), None
    with compile_notice(), ExitStack() as stack:
        if trace:
            source = read_files(trace, cluster_paths, reading, since)
        else:
            source, snapshot = read_live(since, cluster_paths, docker, settings, "tune")
            terms = connect(settings, docker=docker).qos_terms(snapshot.cluster)
            live = replace(snapshot, qos_terms=terms)
        subject = source.subject()
        subject = with_advice(subject, applied_spans(journal_of(subject.history, settings).periods))
        run: Executor = locally
        if executor == "slurm":
            from slurm_advisor.replay.tuning.job_array import job_arrays

            run = stack.enter_context(job_arrays(work_dir or Path.cwd()))
        with blaming(source.name), progress("tuning") as report:
            found = tune(subject, settings, effort, run, report, live)
    hints = interference_in(subject.history, subject.cluster)
    with results_to(output):
        if output_format == "json":
            print_json(document(found) | {"hints": hints_document(hints)})
        elif output_format == "html":
            from slurm_advisor.cli.reports.page import html_of

            click.echo(html_of(tuning_page(found, hint_sections(hints, in_full=True))))
        elif details:
            print_page(tuning_page(found, hint_sections(hints, in_full=True)))
        else:
            print_sections([*first_screen(found), *hint_sections(hints, in_full=False)])
