"""slurm-advisor train-score"""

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
    "-o", "--output", type=_PATH, metavar="FILE", required=True, help="Where to save the weights."
)
@cluster_option
@trace_options
@click.option(
    "--generations", type=click.IntRange(1, 10_000), default=12, help="Each is 96 short replays."
)
@click.option(
    "--runs", type=click.IntRange(2, 1000), default=5, help="Paired runs on the later period."
)
@click.option("--jobs", type=click.IntRange(200), default=50_000, help="Use only the latest jobs.")
@seed_option
@config_option
@format_option
def command(
    trace: Path,
    output: Path,
    cluster_paths: tuple[Path, ...],
    reading: TraceOptions,
    generations: int,
    runs: int,
    jobs: int,
    seed: int | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Learn the ordering's weights on a history, and test them on the history's later part.

    TRACE is a sacct dump or an SWF file. Advice uses the weights only if the config names them.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.replay_input import from_files
    from slurm_advisor.cli.reports.train_score import evidence, print_training
    from slurm_advisor.formats.output_file import check_output
    from slurm_advisor.formats.score_file import write_score
    from slurm_advisor.formats.source import blaming
    from slurm_advisor.replay.score_training.own_weights import train_own

    check_output(output, filter(None, (trace, *cluster_paths, config)))
    settings = seeded_settings(config, seed)
    with compile_notice():
        workload = from_files(trace, cluster_paths, reading).workload
        with progress("training") as report, blaming(trace):
            found = train_own(workload, settings, generations, runs, jobs, report)
    write_score(output, found.weights, evidence(found))
    print_training(found, output, output_format)
