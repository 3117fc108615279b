"""slurm-advisor workflow train"""

from pathlib import Path

import click

from slurm_advisor.cli.options import seed_option
from slurm_advisor.workflows import weights


@click.command()
@click.argument("method", type=click.Choice(list(weights.LEARNED)))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    required=True,
    help="Where to save the weights.",
)
@seed_option
def train(method: str, output: Path, seed: int | None) -> None:
    """Train a method's network on generated graphs. Takes minutes.

    Trained weights come with the package. To plan with yours: --option METHOD-weights=FILE
    """
    # Imported here so that --help is quick.
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.reports.text import printable
    from slurm_advisor.formats.output_file import check_output
    from slurm_advisor.formats.weights_file import write_weights

    check_output(output, ())
    with compile_notice(), progress("training") as report:
        trained = weights.train(method, seed or 0, report)
    write_weights(output, trained)
    for name, figure in trained.metadata.items():
        click.echo(f"{name.replace('_', ' ')}: {figure}")
    click.echo(printable(f"To plan with it: --option {method}-weights={output}"))
