"""slurm-advisor calibrate"""

from pathlib import Path

import click

from slurm_advisor.cli.options import cluster_option, config_option, format_option
from slurm_advisor.cli.trace_options import TraceOptions, trace_options

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("trace", type=_PATH)
@cluster_option
@trace_options
@click.option(
    "-o",
    "--output",
    type=_PATH,
    required=True,
    metavar="FILE",
    help="The cluster file to write, which only you can read.",
)
@config_option
@format_option
def command(
    trace: Path,
    cluster_paths: tuple[Path, ...],
    reading: TraceOptions,
    output: Path,
    config: Path | None,
    output_format: str,
) -> None:
    """Find the caps, outages and priorities that explain the waits in a history.

    TRACE is a sacct dump or an SWF file, with start times. Give the file that this writes to
    replay or tune as --cluster. Changes nothing in Slurm.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.reports.calibrate.report import comments_of, print_calibration
    from slurm_advisor.cli.reports.terminal import warn
    from slurm_advisor.formats.cluster_file.parts import completed
    from slurm_advisor.formats.cluster_file.reader import read_clusters
    from slurm_advisor.formats.cluster_file.toml_writer import cluster_toml
    from slurm_advisor.formats.config import load_settings
    from slurm_advisor.formats.history.provenance import says_simulated
    from slurm_advisor.formats.output_file import check_output, private_text
    from slurm_advisor.formats.source import blaming
    from slurm_advisor.replay.calibration.calibrate import calibrate

    load_settings(config)  # no key bears on Slurm's own order, but a wrong one is still named
    beside = Path(str(trace).removesuffix(".gz") + ".machines")
    check_output(output, filter(None, (trace, beside, *cluster_paths, config)))
    given = read_clusters(cluster_paths, warn)
    read = reading.read(trace, given)
    with compile_notice(), progress("calibrating") as report, blaming(trace):
        found = calibrate(read, completed(given, read.cluster), report)
    if says_simulated(trace):
        warn(f"{trace} says that its waits are simulated, so this describes the simulator")
    with private_text(output) as file:
        file.write(cluster_toml(found.fit.cluster, comments_of(found)))
    print_calibration(found, trace, output, output_format)
