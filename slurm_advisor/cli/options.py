"""Flags that several commands share."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from slurm_advisor.model.backend_settings import BACKEND_NAMES

if TYPE_CHECKING:
    from slurm_advisor.model.settings import Settings

config_option = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="Settings, in TOML."
)
cluster_option = click.option(
    "--cluster",
    "cluster_paths",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="A slurm.conf, snapshot, cluster file or machine list. Repeat it to add the file of "
    "`sacctmgr dump` and the table of `sacctmgr show qos -P`.",
)
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json"]),
    default="table",
    show_default=True,
)
details_option = click.option(
    "--details", is_flag=True, help="Print all the tables, and not only the first screen."
)
docker_option = click.option(
    "--docker", metavar="CONTAINER", help="Run Slurm's commands through docker exec."
)
backend_option = click.option(
    "--backend",
    type=click.Choice(BACKEND_NAMES),
    help="How to reach Slurm.  [default: the config's, or auto]",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Seed of the search."
)
snapshot_option = click.option(
    "--snapshot",
    "snapshot_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Use a file that the snapshot command saved; needs no Slurm.",
)


def checked_job_id(
    _context: click.Context | None, _parameter: click.Parameter | None, value: str | None
) -> str | None:
    if value is not None and not re.fullmatch(r"[0-9]{1,10}([_+][0-9]{1,10})?", value):
        raise click.BadParameter(f"{value[:40]!r} is not a job id such as 123 or 123_4")
    return value


def checked_user(
    _context: click.Context, _parameter: click.Parameter, value: str | None
) -> str | None:
    if value is not None and not re.fullmatch(r"\w[\w.@$\\-]{0,255}", value):
        raise click.BadParameter(f"{value[:40]!r} is not a user's name")
    return value


def seeded_settings(config: Path | None, seed: int | None) -> "Settings":
    """Return the settings of --config. --seed overrides theirs."""
    from slurm_advisor.formats.config import load_settings  # late, so that --help is quick

    settings = load_settings(config)
    return settings if seed is None else replace(settings, seed=seed)
