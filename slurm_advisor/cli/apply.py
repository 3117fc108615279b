"""slurm-advisor apply"""

from pathlib import Path

import click

from slurm_advisor.cli import options


@click.command()
@options.docker_option
@options.backend_option
@options.seed_option
@options.config_option
@options.format_option
def command(
    docker: str | None,
    backend: str | None,
    seed: int | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Give Slurm one round of the advice that dry-run shows. Undo it with revert.

    This writes whatever the config's mode is, and needs a Slurm operator's rights.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.advise import advise
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.reports.changes import print_round
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.control.by_hand import apply_by_hand

    settings = options.seeded_settings(config, seed)
    with compile_notice():
        done = apply_by_hand(connect(settings, backend, docker), settings, advise)
    print_round(done, output_format)
    done.raise_if_refused()
