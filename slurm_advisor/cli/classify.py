"""slurm-advisor classify"""

from pathlib import Path

import click

from slurm_advisor.cli.options import (
    backend_option,
    cluster_option,
    config_option,
    docker_option,
    snapshot_option,
)
from slurm_advisor.cli.output import output_options, results_to
from slurm_advisor.cli.trace_options import TraceOptions, trace_options
from slurm_advisor.errors import InputError

_PATH = click.Path(path_type=Path, readable=False)
_COLUMNS = "NTasks,TotalCPU,MaxRSS,AveRSS,AveDiskRead,AveDiskWrite"


@click.command()
@click.argument("trace", required=False, type=_PATH)
@cluster_option
@trace_options
@click.option("--demo", "on_demo", is_flag=True, help="Use a generated cluster; needs no Slurm.")
@snapshot_option
@docker_option
@backend_option
@config_option
@output_options("json")
def command(
    trace: Path | None,
    cluster_paths: tuple[Path, ...],
    reading: TraceOptions,
    on_demo: bool,
    snapshot_path: Path | None,
    docker: str | None,
    backend: str | None,
    config: Path | None,
    output_format: str,
    output: Path | None,
) -> None:
    """Show which jobs are bound by CPU, by memory and by I/O. Changes nothing.

    TRACE is a sacct dump or an SWF file. Without it, the live cluster's history and queue are read.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.advise.prediction.classification import classify, unfinished_jobs
    from slurm_advisor.cli.demo import demo
    from slurm_advisor.cli.reports.classify import print_classes
    from slurm_advisor.cli.reports.terminal import warn
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.control.observe import observe
    from slurm_advisor.formats.cluster_file.parts import completed
    from slurm_advisor.formats.cluster_file.reader import read_clusters
    from slurm_advisor.formats.config import load_settings
    from slurm_advisor.formats.output_file import check_output
    from slurm_advisor.model.cluster import Cluster

    if sum(map(bool, (trace, on_demo, snapshot_path, docker or backend))) > 1:
        raise click.UsageError("give only one of TRACE, --demo, --snapshot and a live cluster")
    if not trace and cluster_paths:
        raise click.UsageError("--cluster goes with a TRACE")
    settings = load_settings(config)
    if output:
        check_output(output, filter(None, (trace, *cluster_paths, snapshot_path, config)))
    if trace:
        cluster = read_clusters(cluster_paths, warn)
        read = reading.read(trace, cluster)
        cluster = completed(cluster, read.cluster) or Cluster("", (), ())
        found = classify(read.history, unfinished_jobs(read.history), cluster)
        if not found.runs:
            raise InputError(
                f"{trace}: none of its {len(read.history):,} jobs has both CPU time and memory"
                f" used, so there is nothing to class; run sacct without -X, and with {_COLUMNS}"
            )
        warnings = [f"{count:,} skipped: {reason}" for reason, count in read.skipped.items()]
    else:
        if on_demo:
            snapshot, history = demo()
        elif snapshot_path:
            from slurm_advisor.formats import snapshot_file  # pydantic is slow to import

            snapshot, history, _ = snapshot_file.load(snapshot_path)
        else:
            snapshot, history, _ = observe(connect(settings, backend, docker), settings)
        found = classify(history, snapshot.jobs, snapshot.cluster)
        warnings = [*filter(None, (snapshot.partial_view, *snapshot.warnings))]
        if not found.runs:
            warnings.append("no recent run has usage figures; doctor says how to get them")
    for warning in warnings:
        warn(warning)
    with results_to(output):
        print_classes(found, output_format)
