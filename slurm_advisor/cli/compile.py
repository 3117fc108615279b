"""slurm-advisor compile"""

import json

import click

from slurm_advisor.cli.options import format_option


@click.command()
@format_option
def command(output_format: str) -> None:
    """Compile the planner into this installation, so that no user waits for it.

    Run it after each install or upgrade, as the user who installed. It takes a few minutes,
    and needs no Slurm.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.cli.reports.terminal import warn
    from slurm_advisor.cli.reports.text import printable
    from slurm_advisor.cli.warm_ups import warm_up
    from slurm_advisor.compiled.install import install

    done = install(warm_up)
    if done.not_reached:
        warn(f"left for each user to compile: {', '.join(done.not_reached)}")
    if output_format == "json":
        click.echo(json.dumps({**done._asdict(), "folder": str(done.folder)}, indent=2))
    else:
        size = f"{done.size_bytes / 2**20:.0f} MiB"
        click.echo(printable(f"{done.kernels} kernels ({size}) are ready in {done.folder}"))
