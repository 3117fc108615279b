"""slurm-advisor explain"""

from pathlib import Path

import click

from slurm_advisor.cli import options


@click.command()
@click.argument("job", callback=options.checked_job_id)
@options.snapshot_option
@options.docker_option
@options.backend_option
@options.config_option
@options.format_option
def command(
    job: str,
    snapshot_path: Path | None,
    docker: str | None,
    backend: str | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Say why JOB waits, when it should start, and what would help. Changes nothing."""
    # Imported here so that --help is quick.
    from slurm_advisor.analysis.explain.explain import explain
    from slurm_advisor.analysis.explain.gather import read_cluster, read_effects
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.reports.explain import print_explanation
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.formats.config import load_settings

    if snapshot_path is not None and docker is not None:
        raise click.UsageError("give only one of --snapshot and --docker")
    settings = load_settings(config)
    if snapshot_path is not None:
        from slurm_advisor.formats import snapshot_file  # pydantic is slow to import

        snapshot, history, _ = snapshot_file.load(snapshot_path)
        effects = []  # the journal may be of a later time, or of another cluster
    else:
        snapshot, history = read_cluster(connect(settings, backend, docker), settings, job)
        effects = read_effects(settings, job)
    with compile_notice():
        answer = explain(snapshot, history, job, effects, settings)
    print_explanation(answer, output_format)
