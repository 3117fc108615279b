"""slurm-advisor revert"""

from dataclasses import replace
from pathlib import Path

import click

from slurm_advisor.cli import options


@click.command()
@click.option(
    "--all-hidden",
    is_flag=True,
    help="For when the journal is lost: also zero every site factor that Slurm hides (on running,"
    " held and deferred jobs), even one that somebody else set.",
)
@click.option(
    "--ended",
    type=click.Choice(["background", "wait", "leave"]),
    default="background",
    show_default=True,
    help="Slurm cannot clear an ended job, but can requeue it until MinJobAge. Watch such jobs for"
    " a requeue in the background, wait and watch them, or leave them.",
)
@click.option("--watch", "watched", multiple=True, hidden=True)
@options.docker_option
@options.backend_option
@options.config_option
@options.format_option
def command(
    all_hidden: bool,
    ended: str,
    watched: tuple[str, ...],
    docker: str | None,
    backend: str | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Take back our site factors, hints and node weights, but none that someone has changed.

    A daemon that uses the same state is paused until it is reloaded.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.cli.reports.changes import print_round
    from slurm_advisor.cli.reports.terminal import counted, warn
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.control.by_hand import revert_by_hand
    from slurm_advisor.control.ended import watch_ended, watch_in_background
    from slurm_advisor.formats.config import load_settings

    settings = load_settings(config)
    slurm = connect(settings, backend, docker)
    if watched:
        watch_ended(slurm, settings, watched)
        return
    done = revert_by_hand(slurm, settings, warn, all_hidden=all_hidden)
    jobs = counted(len(done.ended), "ended job")
    if done.ended and (done.fault or ended == "leave"):
        warn(f"{jobs} could be requeued with our values; revert again if one is")
    elif done.ended and ended == "wait":
        warn(f"waiting until Slurm forgets {jobs}, which could be requeued with our values")
        written = done.written + tuple(watch_ended(slurm, settings, done.ended))
        skips = tuple(skip for skip in done.skips if skip.job_id not in done.ended)
        done = replace(done, written=written, skips=skips)
    elif done.ended:
        given = {"config": config, "backend": backend, "docker": docker}
        pid = watch_in_background(done.ended, [f"--{k}={v}" for k, v in given.items() if v])
        warn(f"process {pid} watches {jobs} until Slurm forgets them, and clears any requeued")
    print_round(done, output_format)
    done.raise_if_refused()
