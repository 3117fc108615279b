"""slurm-advisor workflow plan"""

from pathlib import Path

import click

from slurm_advisor.cli.output import output_options, results_to
from slurm_advisor.cli.workflow.inputs import Inputs, method_option, with_inputs
from slurm_advisor.formats.output_file import check_output


@click.command()
@with_inputs
@method_option
@output_options("json", "html")
def plan(inputs: Inputs, method: str, output: Path | None, output_format: str) -> None:
    """Show where and when each task should run. Changes nothing.

    FILE is Pegasus DAX, WfFormat, Alibaba's task table or our TOML. Several are planned together.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.cli.reports.workflow.plan import show_plan
    from slurm_advisor.workflows import planning

    if output:
        check_output(output, inputs.paths)
    problem = inputs.problem()
    with inputs.budget() as budget:
        made = planning.plan(problem, method, inputs.seed or 0, budget, inputs.options)
    with results_to(output):
        show_plan(problem.workflow, problem.platform, made, output_format)
