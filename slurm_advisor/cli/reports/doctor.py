"""Present what the checks found: what is fine first, so that what needs doing stays on screen."""

from collections.abc import Sequence
from dataclasses import asdict

from slurm_advisor.cli.reports.terminal import (
    counted,
    print_heading,
    print_json,
    print_literal,
    print_rest,
    print_table,
    print_text,
)
from slurm_advisor.control.doctor import Finding, Severity
from slurm_advisor.model.cluster import Cluster

_MOST_LINES = 8
_COLOURS = {Severity.WARNING: "yellow", Severity.PROBLEM: "red"}


def print_findings(findings: Sequence[Finding], cluster: Cluster, output_format: str) -> None:
    found = {status: [each for each in findings if each.status is status] for status in Severity}
    problems, warnings = len(found[Severity.PROBLEM]), len(found[Severity.WARNING])
    if output_format == "json":
        print_json(
            {
                "cluster": cluster.name,
                "slurm_version": cluster.slurm_version,
                "problems": problems,
                "warnings": warnings,
                "checks": [asdict(finding) for finding in findings],
            }
        )
        return
    print_text(f"Cluster {cluster.name}, Slurm {cluster.slurm_version}. Nothing was changed.")
    print_text()
    print_table(("Passed", ""), [(each.check, each.message) for each in found[Severity.OK]])
    for finding in (*found[Severity.WARNING], *found[Severity.PROBLEM]):
        _print_finding(finding)
    outlook = "Advice cannot take effect yet." if problems else "Ready for dry-run and apply."
    print_heading(f"{counted(problems, 'problem')}, {counted(warnings, 'warning')}. {outlook}")


def _print_finding(finding: Finding) -> None:
    print_heading(f"{finding.status.capitalize()}: {finding.check}", _COLOURS[finding.status])
    print_text(finding.message, indent="  ")
    if finding.fix:
        print_text(f"{finding.where}:", indent="  ")
    for line in finding.fix[:_MOST_LINES]:
        print_literal(line, indent="      ")
    if len(finding.fix) > _MOST_LINES:
        print_rest(len(finding.fix) - _MOST_LINES, indent="      ")
