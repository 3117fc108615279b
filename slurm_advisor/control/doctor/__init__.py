"""Name what would make advice useless, unsafe or impossible, with the line to change."""

from slurm_advisor.cluster.slurm.backend import BLIND, ReplayBackend
from slurm_advisor.control.doctor import (
    access,
    coverage,
    glue,
    hints,
    lending,
    load,
    priority,
    scheduling,
    site_limits,
)
from slurm_advisor.control.doctor.finding import Finding, Severity
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

__all__ = ["Finding", "Severity", "examine"]


def examine(
    slurm: ReplayBackend, snapshot: Snapshot, settings: Settings, docker: str | None
) -> list[Finding]:
    """Run every check, changing nothing."""
    cluster, user = snapshot.cluster, access.acting_user(docker or settings.slurm.docker or None)
    if snapshot.partial_view == BLIND:
        # slurmrestd alone shows no settings, so the other checks would judge our defaults.
        return [access.commands(), access.state(settings), scheduling.usable_nodes(cluster)]
    history, terms = History.of(), snapshot.qos_terms
    # The lack of accounting has a check of its own.
    failures = tuple(warning for warning in snapshot.warnings if "no accounting" not in warning)
    try:
        terms = terms or slurm.qos_terms(cluster)
        if settings.history_days:
            history = slurm.history(snapshot.taken_s - settings.history_days * 86_400)
    except SlurmError as error:
        failures = (*failures, str(error))
    # Under priority/basic Slurm does not show these settings.
    multifactor_checks = (priority.weights, priority.site_factor_plugin)
    return [
        access.rights(snapshot, user),
        access.view(snapshot, user),
        access.reading(failures),
        access.state(settings),
        priority.plugin(cluster),
        *(check(cluster) for check in multifactor_checks if cluster.scheduler.multifactor),
        priority.accounting(cluster),
        priority.usage(cluster, history, settings),
        scheduling.backfill(cluster),
        scheduling.backfill_continues(snapshot, settings),
        scheduling.backfill_window(snapshot, settings),
        scheduling.time_limits(cluster),
        scheduling.sharing(cluster),
        *coverage.checks(snapshot, settings),
        site_limits.site_limits(snapshot, settings),
        *lending.checks(snapshot, terms, settings),
        scheduling.usable_nodes(cluster),
        scheduling.hints(cluster, settings),
        *hints.checks(snapshot, settings, user),
        *load.checks(snapshot, settings),
        *glue.checks(snapshot, settings),
    ]
