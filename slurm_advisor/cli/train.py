"""slurm-advisor train"""

from pathlib import Path

import click

from slurm_advisor.cli.options import (
    cluster_option,
    config_option,
    format_option,
    seed_option,
    seeded_settings,
)
from slurm_advisor.cli.trace_options import TraceOptions, trace_options

_PATH = click.Path(path_type=Path, readable=False)


@click.command(context_settings={"show_default": True})
@click.argument("trace", type=_PATH)
@click.option(
    "-o", "--output", type=_PATH, metavar="FILE", required=True, help="Where to save the model."
)
@cluster_option
@trace_options
@click.option("--interference", is_flag=True, help="Let jobs that share a node slow each other.")
@click.option(
    "--queued-only", is_flag=True, help="In the test, place only jobs that waited for a poll."
)
@click.option(
    "--choices", type=click.IntRange(100, 10**7), default=30_000, help="Node choices to learn from."
)
@click.option(
    "--runs", type=click.IntRange(2, 1000), default=5, help="Paired runs on the later period."
)
@click.option("--jobs", type=click.IntRange(200), default=20_000, help="Use only the latest jobs.")
@seed_option
@config_option
@format_option
def command(
    trace: Path,
    output: Path,
    cluster_paths: tuple[Path, ...],
    reading: TraceOptions,
    interference: bool,
    queued_only: bool,
    choices: int,
    runs: int,
    jobs: int,
    seed: int | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Learn a node choice (HITS) on a history, and test it on the history's later part.

    TRACE is a sacct dump or an SWF file. Live advice uses the model only if the config names it,
    and only if it beat the default placement in that test.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.replay_input import from_files
    from slurm_advisor.cli.reports.train import evidence, print_training
    from slurm_advisor.formats.hits_file import write_hits
    from slurm_advisor.formats.output_file import check_output
    from slurm_advisor.formats.source import blaming
    from slurm_advisor.replay.training.train import TrainingSet, train

    check_output(output, filter(None, (trace, *cluster_paths, config)))
    settings = seeded_settings(config, seed)
    lesson = TrainingSet(choices, runs, jobs, interference, queued_only)
    with compile_notice():
        subject = from_files(trace, cluster_paths, reading)
        with progress("training") as report, blaming(trace):
            found = train(subject, settings, lesson, report)
    write_hits(output, found.model, evidence(found))
    print_training(found, output, output_format)
