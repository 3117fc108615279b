"""slurm-advisor explain"""

import gc
from concurrent.futures import ThreadPoolExecutor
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
    from slurm_advisor.formats.config import load_settings

    if snapshot_path is not None and docker is not None:
        raise click.UsageError("give only one of --snapshot and --docker")
    settings = load_settings(config)
    gc.disable()  # a long queue is a million objects, none of them garbage
    if snapshot_path is not None:
        from slurm_advisor.formats import snapshot_file  # pydantic is slow to import

        snapshot, history, _ = snapshot_file.load(snapshot_path)
        admission = state = None  # the journal may be of a later time, or of another cluster
    else:
        from slurm_advisor.analysis.explain.gather import read_admission, read_cluster, read_state
        from slurm_advisor.cluster.slurm.connect import connect

        slurm = connect(settings, backend, docker)
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(read_cluster, slurm, settings, job)
            _load_numba()
            snapshot, history = reading.result()
        admission = read_admission(slurm, snapshot, job)
        state = read_state(settings, job)
    from slurm_advisor.analysis.explain.explain import explain
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.reports.explain import print_explanation

    effects, starts = state or ([], [])
    with compile_notice():
        answer = explain(snapshot, history, job, effects, settings, admission, starts)
    print_explanation(answer, output_format)
    gc.freeze()
    gc.enable()


def _load_numba() -> None:
    """This takes about as long as Slurm takes to answer, so the two go side by side."""
    from slurm_advisor.compiled.preload import preload

    preload()
