"""slurm-advisor doctor"""

from pathlib import Path

import click

from slurm_advisor.cli.options import backend_option, config_option, docker_option, format_option


@click.command()
@docker_option
@backend_option
@config_option
@format_option
@click.pass_context
def command(
    context: click.Context,
    docker: str | None,
    backend: str | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Check access and Slurm's settings, and say what to change. Changes nothing.

    Exits with 1 if advice could not take effect; warnings alone give 0.
    """
    # Imported here so that --help is quick.
    from slurm_advisor.cli.reports.doctor import print_findings
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.control.doctor import Severity, examine
    from slurm_advisor.formats.config import load_settings

    settings = load_settings(config)
    slurm = connect(settings, backend, docker)
    snapshot = slurm.snapshot()
    findings = examine(slurm, snapshot, settings, docker)
    print_findings(findings, snapshot.cluster, output_format)
    if any(finding.status is Severity.PROBLEM for finding in findings):
        context.exit(1)
