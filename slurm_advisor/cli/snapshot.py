"""slurm-advisor snapshot"""

import json
from pathlib import Path

import click

from slurm_advisor.cli.options import backend_option, config_option, docker_option, format_option
from slurm_advisor.cli.reports.text import printable

_OUTAGE_DAYS = 90  # a dump that is replayed with the file may reach further back than its history


@click.command()
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    metavar="FILE",
    help="Where to save it. A name ending in .gz is compressed.",
)
@click.option(
    "--anonymize",
    "anonymous",
    is_flag=True,
    help="Replace the names of users, accounts, jobs and the like. Nodes keep theirs.",
)
@docker_option
@backend_option
@config_option
@format_option
def command(
    output: Path,
    anonymous: bool,
    docker: str | None,
    backend: str | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Save what dry-run reads, for dry-run --snapshot FILE on any machine."""
    # Imported here so that --help is quick.
    from slurm_advisor.advise.triage import fingerprint
    from slurm_advisor.cluster.slurm.backend import with_outages
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.control.observe import observe
    from slurm_advisor.formats.anonymize import anonymize
    from slurm_advisor.formats.config import load_settings
    from slurm_advisor.formats.snapshot_file import save
    from slurm_advisor.model.job import JobState

    settings = load_settings(config)
    slurm = connect(settings, backend, docker)
    snapshot, history, ledger = observe(slurm, settings)
    days = max(settings.history_days, _OUTAGE_DAYS)
    snapshot = with_outages(slurm, snapshot, snapshot.taken_s - days * 86_400)
    for warning in filter(None, (snapshot.partial_view, *snapshot.warnings)):
        click.echo(f"warning: {printable(warning)}", err=True)
    if anonymous:
        snapshot, history, ledger = anonymize(snapshot, history, ledger, fingerprint)
    save(output, snapshot, history, ledger)
    counts = {
        "pending": sum(job.state is JobState.PENDING for job in snapshot.jobs),
        "running": sum(job.state is JobState.RUNNING for job in snapshot.jobs),
        "nodes": len(snapshot.cluster.nodes),
        "past_runs": len(history),
    }
    if output_format == "json":
        click.echo(json.dumps({"file": str(output), "anonymized": anonymous, **counts}))
    else:
        listed = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())
        click.echo(f"Saved {printable(str(output))}: {listed}.")
