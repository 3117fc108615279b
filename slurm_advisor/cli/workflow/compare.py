"""slurm-advisor workflow compare"""

import time
from pathlib import Path

import click

from slurm_advisor.cli.output import output_options, results_to
from slurm_advisor.cli.progress import progress
from slurm_advisor.cli.workflow.inputs import Inputs, with_inputs
from slurm_advisor.errors import AdvisorError
from slurm_advisor.formats.output_file import check_output
from slurm_advisor.workflows.methods import METHODS, check_options


@click.command()
@with_inputs
@click.option(
    "--method",
    "methods",
    type=click.Choice(list(METHODS)),
    multiple=True,
    help="May be repeated.  [default: all]",
)
@output_options("json", "html")
def compare(
    inputs: Inputs, methods: tuple[str, ...], output: Path | None, output_format: str
) -> None:
    """Plan with each method, and set the results side by side. Changes nothing."""
    # Imported here so that --help is quick.
    from slurm_advisor.cli.reports.workflow.plan import MethodTrial, show_comparison
    from slurm_advisor.workflows.planning import plan
    from slurm_advisor.workflows.problem import UnavailableError

    names = list(dict.fromkeys(methods or METHODS))
    check_options(names, inputs.options)
    if output:
        check_output(output, inputs.paths)
    problem, trials, unavailable = inputs.problem(), {}, {}
    with progress("comparing") as report:
        for done, name in enumerate(names):
            report(done / len(names))
            options = {k: v for k, v in inputs.options.items() if k in METHODS[name].options}
            began = time.process_time()
            try:
                with inputs.budget() as budget:
                    made = plan(problem, name, inputs.seed or 0, budget, options)
                trials[name] = MethodTrial(made, time.process_time() - began)
            except UnavailableError as error:
                unavailable[name] = str(error)
    if not trials:
        raise AdvisorError("; ".join(unavailable.values()))
    with results_to(output):
        show_comparison(problem.workflow, problem.platform, trials, unavailable, output_format)
