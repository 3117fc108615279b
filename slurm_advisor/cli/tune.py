"""slurm-advisor tune"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click

from slurm_advisor.cli.options import config_option, format_option, seed_option

_PATH = click.Path(path_type=Path, readable=False)


@click.command(context_settings={"show_default": True})
@click.argument("trace", type=_PATH)
@click.option("--cluster", type=_PATH, metavar="FILE", help="Today's slurm.conf, or a snapshot.")
@click.option("--fields", metavar="LIST", help="The columns of a sacct dump that has no header.")
@click.option(
    "--evaluations", type=click.IntRange(4, 10_000), default=96, help="Replays for the search."
)
@click.option(
    "--runs", type=click.IntRange(2, 1000), default=5, help="Paired runs on the later period."
)
@click.option("--jobs", type=click.IntRange(200), default=20_000, help="Use only the latest jobs.")
@click.option("--no-advisor", is_flag=True, help="Tune Slurm alone, which is much quicker.")
@click.option(
    "--executor",
    type=click.Choice(["local", "slurm"]),
    default="local",
    help="Replay on this machine's cores, or in job arrays.",
)
@click.option(
    "--work-dir", type=_PATH, metavar="DIR", help="For job arrays: a folder that the nodes share."
)
@seed_option
@config_option
@format_option
def command(
    trace: Path,
    cluster: Path | None,
    fields: str | None,
    evaluations: int,
    runs: int,
    jobs: int,
    no_advisor: bool,
    executor: str,
    work_dir: Path | None,
    seed: int | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Search for better settings on a history, and check them on its later part.

    TRACE is a sacct dump or an SWF file. No setting is changed.
    """
    if work_dir and executor != "slurm":
        raise click.UsageError("--work-dir is for --executor slurm")

    # Imported here so that --help is quick.
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.replay_input import from_files
    from slurm_advisor.cli.reports.tune import print_tuning
    from slurm_advisor.formats.config import load_settings
    from slurm_advisor.replay.tuning.trials import Executor, locally
    from slurm_advisor.replay.tuning.tune import Effort, tune

    settings = load_settings(config)
    if seed is not None:
        settings = replace(settings, seed=seed)
    effort = Effort(evaluations, runs, jobs, advisor=not no_advisor)
    with compile_notice(), ExitStack() as stack:
        subject = from_files(trace, cluster, fields)
        run: Executor = locally
        if executor == "slurm":
            from slurm_advisor.replay.tuning.job_array import job_arrays

            run = stack.enter_context(job_arrays(work_dir or Path.cwd()))
        found = tune(subject, settings, effort, run, stack.enter_context(progress("tuning")))
    print_tuning(found, output_format)
