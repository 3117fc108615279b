"""slurm-advisor-agent: read the flags, and turn failures into one line and an exit code."""

import asyncio
import json
import math
import resource
import time
from pathlib import Path

import click

from slurm_advisor import __version__
from slurm_advisor.cli.main import run_command
from slurm_advisor.cli.reports.text import printable
from slurm_advisor.cluster.load.keys import NODE_NAME, derive, read_node_key, read_site_key
from slurm_advisor.model.load_settings import AGENT_PORT, LoadSettings
from slurm_advisord.agent.sampler import Sampler
from slurm_advisord.agent.server import serve
from slurm_advisord.agent.steps import OwnJobs

_NAME = "slurm-advisor-agent"
_NODE_KEY_FILE = Path("/etc/slurm-advisor/node.key")
_FOLDER = click.Path(path_type=Path, exists=True, file_okay=False)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option(
    "--key-file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help=f"This node's key, which names it.  [default: {_NODE_KEY_FILE}]",
)
@click.option("--listen", default="127.0.0.1", metavar="ADDRESS", help="Where to answer.")
@click.option("--port", type=click.IntRange(0, 65_535), default=AGENT_PORT, help="0 for any.")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 60),
    metavar="SECONDS",
    help="Time between measurements.  [default: 5, or more to stay within 0.3% of a core]",
)
@click.option("--no-counters", is_flag=True, help="Leave the counters to users' profilers.")
@click.option(
    "--own-jobs",
    type=_FOLDER,
    metavar="SPOOL",
    help="Where nodes share a host: measure only the jobs of the slurmd with this SlurmdSpoolDir.",
)
@click.option(
    "--cgroup-root",
    type=click.Path(path_type=Path),
    default="/sys/fs/cgroup",
    metavar="FOLDER",
    help="CgroupMountpoint of cgroup.conf.",
)
@click.option("--once", is_flag=True, help="Print one sample as JSON, and exit. Needs no key.")
@click.option(
    "--print-key",
    metavar="NODE",
    help=f"Print a node's key, and exit. --key-file is then the site's: {LoadSettings().key_file}",
)
@click.version_option(__version__, prog_name=_NAME)
def command(
    key_file: Path | None,
    listen: str,
    port: int,
    interval: float | None,
    no_counters: bool,
    own_jobs: Path | None,
    cgroup_root: Path,
    once: bool,
    print_key: str | None,
) -> None:
    """Measure this node's load and its jobs' usage, for slurm-advisor. Changes nothing."""
    if math.isnan(interval or 0) or not listen:  # an empty address would mean every interface
        raise click.UsageError("--interval needs a number, and --listen an address")
    if print_key is not None:
        if not NODE_NAME.fullmatch(print_key):
            raise click.UsageError(f"--print-key: {print_key[:60]!r} is not the name of one node")
        site_key = read_site_key(key_file or Path(LoadSettings().key_file))
        click.echo(derive(site_key, print_key).as_line())
        return
    key = None if once and not own_jobs else read_node_key(key_file or _NODE_KEY_FILE)
    # A counter takes a file for each CPU.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    own = OwnJobs(key.node, own_jobs) if key and own_jobs else None
    sampler = Sampler(cgroup_root, own, use_counters=not no_counters)
    for limit in sampler.limits():
        _say(limit)
    if key and not once:
        asyncio.run(serve(sampler, key, (listen, port), interval, _say))
        return
    sampler.take()
    time.sleep(min(interval or 1, 1))
    sampler.take()
    sample = sampler.sample(math.inf)
    jobs = [job._asdict() for job in sample.jobs]
    click.echo(json.dumps(sample._asdict() | {"jobs": jobs}, indent=2))


def _say(message: str) -> None:
    click.echo(f"{_NAME}: {printable(message)}", err=True)


def main() -> None:
    run_command(command, _NAME)
