"""slurm-advisor dry-run"""

from dataclasses import replace
from pathlib import Path

import click

from slurm_advisor.cli.options import (
    backend_option,
    config_option,
    docker_option,
    seed_option,
    seeded_settings,
    snapshot_option,
)
from slurm_advisor.cli.output import output_options, results_to


@click.command()
@click.option("--demo", "on_demo", is_flag=True, help="Use a generated cluster; needs no Slurm.")
@snapshot_option
@docker_option
@backend_option
@seed_option
@config_option
@output_options("json", "html")
def command(
    on_demo: bool,
    snapshot_path: Path | None,
    docker: str | None,
    backend: str | None,
    seed: int | None,
    config: Path | None,
    output_format: str,
    output: Path | None,
) -> None:
    """Show which pending jobs should move, why, and what that should gain. Changes nothing."""
    # Imported here so that --help is quick.
    from slurm_advisor.advise import advise
    from slurm_advisor.advise.prediction.classification import confidences_of
    from slurm_advisor.analysis.explain.doomed import advice_without, doomed_jobs
    from slurm_advisor.analysis.explain.gather import read_admission
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.demo import demo
    from slurm_advisor.cli.reports.dry_run.report import dry_run_page, print_advice
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.control.observe import observe
    from slurm_advisor.formats.output_file import check_output
    from slurm_advisor.model.admission import Admission
    from slurm_advisor.model.ledger import Ledger

    if on_demo + (snapshot_path is not None) + (docker is not None) > 1:
        raise click.UsageError("give only one of --demo, --snapshot and --docker")
    settings = seeded_settings(config, seed)
    if output:
        check_output(output, filter(None, (snapshot_path, config)))
    admission = Admission()
    if on_demo:
        settings = replace(settings, placement=replace(settings.placement, hint_queued_jobs=True))
        (snapshot, history), ledger = demo(), Ledger()
    elif snapshot_path is not None:
        from slurm_advisor.formats import snapshot_file  # pydantic is slow to import

        saved = snapshot_file.load(snapshot_path)
        snapshot, history, ledger = saved.snapshot, saved.history, saved.ledger
    else:
        slurm = connect(settings, backend, docker)
        snapshot, history, ledger = observe(slurm, settings)
        admission = read_admission(slurm, snapshot)
    with compile_notice():
        advice = advise(snapshot, history, ledger, settings)
        doomed = doomed_jobs(snapshot, admission)
    advice = advice_without(doomed, advice, snapshot)
    with results_to(output):
        if output_format == "html":
            from slurm_advisor.cli.reports.page import html_of

            click.echo(html_of(dry_run_page(advice, snapshot, doomed)))
        elif output_format == "json":
            confidences = confidences_of(advice.jobs, history, snapshot.cluster)
            print_advice(advice, snapshot, output_format, confidences, doomed)
        else:
            print_advice(advice, snapshot, output_format, doomed=doomed)
