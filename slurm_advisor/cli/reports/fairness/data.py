"""A fairness report as JSON and as CSV."""

from dataclasses import asdict, fields
from typing import Any, TextIO

from slurm_advisor.analysis.fairness.audit import Audit
from slurm_advisor.analysis.fairness.impact import Moves, WouldWait
from slurm_advisor.analysis.fairness.owner_figures import OwnerFigures
from slurm_advisor.cli.reports.csv_text import write_csv
from slurm_advisor.cli.reports.fairness.findings import findings

_ADVISOR = {"applied": Moves, "observed": Moves, "replayed": WouldWait}
_MEASURED = ("jobs", "recorded_mean_wait_s", "slurm_alone_mean_wait_s", "saved_s")
_FLAT = [
    field.name
    for field in fields(OwnerFigures)
    if field.name not in ("name", "parent", "behind", "trend_wait_s", "impact", *_ADVISOR)
]
_FIRST = _FLAT.index("verdict") + 1  # in CSV the rest come last, so that no column ever moves


def document(audit: Audit) -> dict[str, Any]:
    scope = audit.scope
    return {
        "cluster": audit.cluster,
        "scope": {"partition": scope.partition, "account": scope.account, "user": scope.user},
        "findings": [finding.text for finding in findings(audit, {})],
        "overall": asdict(audit.whole),
        "trend": [asdict(step) for step in audit.trend],
        "users": [_owner("user", user) | _of_user(user) for user in audit.users],
        "accounts": [_owner("account", each) | {"parent": each.parent} for each in audit.accounts],
        "partitions": [each._asdict() for each in audit.partitions],
        "longest_waits": [each._asdict() for each in audit.longest_waits],
        "waited_s_by_cause": audit.waited_s_by_cause,
        "impact": audit.impact,
        "loans": asdict(audit.loans),
        "partial_view": audit.partial_view,
        "notes": audit.notes,
    }


def _owner(kind: str, owner: OwnerFigures) -> dict[str, Any]:
    return {
        kind: owner.name,
        **{name: getattr(owner, name) for name in _FLAT},
        "behind": [{kind: name, "part": part} for name, part in owner.behind],
    }


def _of_user(user: OwnerFigures) -> dict[str, Any]:
    advisor = {name: (each := getattr(user, name)) and asdict(each) for name in _ADVISOR}
    for forecasts in filter(None, (advisor["applied"], advisor["observed"])):
        forecasts["basis"] = "forecast"
    if impact := user.impact and asdict(user.impact):
        impact["held_back"] = impact["held_back"] and impact["held_back"]._asdict()
    return {"trend_wait_s": user.trend_wait_s, **advisor, "impact": impact}


def write_owners(file: TextIO, audit: Audit, kind: str) -> None:
    """The columns are the same in every report, so that a spreadsheet can stack them."""
    groups = _ADVISOR if kind == "user" else {}
    nested = [(group, field.name) for group, shape in groups.items() for field in fields(shape)]
    first, last = _FLAT[:_FIRST], _FLAT[_FIRST:] + ["parent"] * (kind == "account")
    measured = _MEASURED if kind == "user" else ()
    rows = (
        [
            each.name,
            *(getattr(each, name) for name in first),
            *(getattr(getattr(each, group), name, None) for group, name in nested),
            *(getattr(each, name) for name in last),
            *(getattr(each.impact, name, None) for name in measured),
        ]
        for each in (audit.users if kind == "user" else audit.accounts)
    )
    middle, end = map("_".join, nested), (f"impact_{name}" for name in measured)
    write_csv(file, [kind, *first, *middle, *last, *end], rows)
