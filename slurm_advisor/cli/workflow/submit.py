"""slurm-advisor workflow submit, status and cancel"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from slurm_advisor.cli.options import config_option, docker_option, format_option
from slurm_advisor.cli.progress import progress
from slurm_advisor.cli.reports.terminal import warn
from slurm_advisor.cli.workflow.inputs import Inputs, method_option, with_inputs

if TYPE_CHECKING:
    from slurm_advisor.cluster.slurm.runner import Runner
    from slurm_advisor.cluster.store.workflow_runs import RunStore


@click.command()
@with_inputs
@method_option
@click.option("--account", metavar="NAME", envvar="SBATCH_ACCOUNT", help="As for sbatch.")
@click.option("--qos", metavar="NAME", envvar="SBATCH_QOS", help="As for sbatch.")
@click.option(
    "--hints",
    type=click.Choice(["safe", "all", "none"]),
    default="safe",
    show_default=True,
    help="Which tasks prefer their planned node. Safe ones cannot hold up the partition.",
)
@click.option(
    "--log-dir",
    type=click.Path(path_type=Path),
    default=".",
    metavar="DIR",
    help="Where to make the folder of the tasks' output.  [default: here]",
)
@click.option("--dry-run", is_flag=True, help="Show the jobs, and submit nothing.")
@format_option
def submit(
    inputs: Inputs,
    *,
    method: str,
    account: str | None,
    qos: str | None,
    hints: str,
    log_dir: Path,
    dry_run: bool,
    output_format: str,
) -> None:
    """Run a workflow as Slurm jobs with dependencies: all of it, or none."""
    # Imported here so that --help is quick.
    from slurm_advisor.cli.reports.workflow.run import show_submission
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.formats.config import load_settings
    from slurm_advisor.formats.source import blaming
    from slurm_advisor.workflows import planning
    from slurm_advisor.workflows.submitting import submit as submitting
    from slurm_advisor.workflows.submitting.batch import Wishes, batch_for, check_runnable

    problem, source = inputs.problem(), ", ".join(map(str, inputs.files))
    with blaming(source):
        check_runnable(problem.workflow)
    with inputs.budget() as budget:
        plan = planning.plan(problem, method, inputs.seed or 0, budget, inputs.options)
    snapshot = connect(load_settings(inputs.config), inputs.backend, inputs.docker).snapshot()
    wishes = Wishes(inputs.partition, account, qos, inputs.trusted_feature, hints)
    with blaming(source):
        batch = batch_for(problem, plan, snapshot, wishes)
    runner, store = _reach(inputs.config, inputs.docker)
    run = submitting.new_run(batch, runner, log_dir)
    if not dry_run:
        with progress(f"submitting run {run.id}") as report:
            batch, run = submitting.submit(batch, run, runner, store, report)
    show_submission(batch, run, output_format, dry_run=dry_run)


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@format_option
@docker_option
@config_option
def status(run_id: str | None, output_format: str, docker: str | None, config: Path | None) -> None:
    """Show the tasks of a submitted workflow, or list your latest runs."""
    from slurm_advisor.cli.reports.workflow.run import show_runs, show_status
    from slurm_advisor.workflows.submitting import follow

    if run_id is not None:
        show_status(follow.status(run_id, *_reach(config, docker)), output_format)
        return
    statuses, warnings = follow.latest(*_reach(config, docker))
    for warning in warnings:
        warn(warning)
    show_runs(statuses, output_format)


@click.command()
@click.argument("run_id", metavar="RUN")
@format_option
@docker_option
@config_option
def cancel(run_id: str, output_format: str, docker: str | None, config: Path | None) -> None:
    """Cancel the jobs of a submitted workflow that have not ended."""
    from slurm_advisor.cli.reports.workflow.run import show_cancelled
    from slurm_advisor.workflows.submitting import follow

    show_cancelled(run_id, follow.cancel(run_id, *_reach(config, docker)), output_format)


def _reach(config: Path | None, docker: str | None) -> "tuple[Runner, RunStore]":
    from slurm_advisor.cluster.slurm.runner import Runner
    from slurm_advisor.cluster.store.folder import state_folder
    from slurm_advisor.cluster.store.workflow_runs import RunStore
    from slurm_advisor.formats.config import load_settings

    settings = load_settings(config)
    runner = Runner(docker or settings.slurm.docker or None, settings.slurm_timeout_s)
    # Not `state_dir`: a site's config names the daemon's folder, which users cannot write.
    return runner, RunStore(state_folder(""))
