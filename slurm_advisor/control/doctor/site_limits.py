"""What bounds has the admin put on the advice, and do their names exist?"""

from collections.abc import Iterator
from dataclasses import asdict
from operator import attrgetter

from slurm_advisor.control.doctor.finding import Finding, Severity
from slurm_advisor.model.marks import FACTOR_RESIDUE, LARGEST_FACTOR
from slurm_advisor.model.settings import JobsOf, Settings
from slurm_advisor.model.snapshot import Snapshot


def site_limits(snapshot: Snapshot, settings: Settings) -> Finding:
    order = settings.order
    largest = f"{order.max_site_factor:,}" if order.max_site_factor < LARGEST_FACTOR else "no bound"
    gap = f"{order.max_fair_share_gap:g}" if order.max_fair_share_gap < 1 else "no bound"
    message = (
        f"Largest site factor: {largest}. Largest gap in fair-share to pass: {gap}."
        f" Never lifted: {_listed(order.never_lift)}. Never passed: {_listed(order.never_pass)}."
    )
    faults = [f"{text}." for text in unknown_names(snapshot, settings)]
    if order.max_site_factor < FACTOR_RESIDUE:
        faults.append(f"Our smallest factor is {FACTOR_RESIDUE}, so no job is lifted.")
    if order.max_fair_share_gap < 1 and not snapshot.cluster.scheduler.accounting:
        faults.append("Without accounting there is no fair-share, so the gap bounds nothing.")
    return Finding(
        "reins", Severity.WARNING if faults else Severity.OK, " ".join([message, *faults])
    )


def unknown_names(snapshot: Snapshot, settings: Settings) -> Iterator[str]:
    """A misspelt name would protect nobody."""
    cluster = snapshot.cluster
    partitions = [partition.name for partition in cluster.partitions]
    for name in settings.partitions:
        if name not in partitions:
            yield f"partitions: the cluster has no {name!r}, only {', '.join(partitions)}"
    known = {
        "users": {each.user for each in cluster.associations},
        "accounts": {each.account for each in cluster.associations},
        "qos": {each.name for each in cluster.qos},
        "partitions": set(partitions),
    }
    for table in ("order.never_lift", "order.never_pass", "lending.never"):
        for key, names in asdict(attrgetter(table)(settings)).items():
            for name in names if known[key] else ():
                if (name.lower() if key in ("accounts", "qos") else name) not in known[key]:
                    yield f"{table}.{key}: the cluster has no {name!r}"


def _listed(jobs_of: JobsOf) -> str:
    parts = (f"{key} {', '.join(names)}" for key, names in asdict(jobs_of).items() if names)
    return "; ".join(parts) or "nobody"
