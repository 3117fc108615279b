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
    help="Slurm cannot clear an ended job, but can requeue it until MinJobAge. Watch such jobs"
    " and running borrowers for a requeue in the background, wait and watch them, or leave them.",
)
@click.option("--watch", "watched_cluster", hidden=True)
@options.docker_option
@options.backend_option
@options.config_option
@options.format_option
def command(
    all_hidden: bool,
    ended: str,
    watched_cluster: str | None,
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
    from slurm_advisor.cli.reports.terminal import warn
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.control.by_hand import revert_by_hand
    from slurm_advisor.control.ended import (
        be_the_watcher,
        watch_here,
        watch_in_background,
        watched_in_words,
    )
    from slurm_advisor.formats.config import load_settings

    settings = load_settings(config)
    slurm = connect(settings, backend, docker)
    if watched_cluster:
        be_the_watcher(slurm, settings, watched_cluster)
        return
    done = revert_by_hand(slurm, settings, warn, all_hidden=all_hidden)
    jobs = watched_in_words(done)
    if jobs and ended == "leave":
        warn(f"{jobs} could be requeued with our values; revert again if one is")
    elif jobs and ended == "wait":
        warn(f"waiting until Slurm forgets {jobs}, which could be requeued with our values")
        written = done.written + tuple(watch_here(slurm, settings, done))
        skips = tuple(skip for skip in done.skips if skip.job_id not in done.to_watch)
        done = replace(done, written=written, skips=skips)
    elif jobs:
        given = {"config": config, "backend": backend, "docker": docker}
        flags = [f"--{name}={value}" for name, value in given.items() if value]
        warn(watch_in_background(settings, done, flags))
    print_round(done, output_format)
    done.raise_if_refused()
