"""Present what `apply` or `revert` did."""

from dataclasses import asdict

from slurm_advisor.cli.reports.terminal import (
    print_heading,
    print_json,
    print_table,
    print_text,
    warn,
)
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.weight_tables import by_nodes
from slurm_advisor.cluster.store.journal import UNKNOWN, WEIGHT, WriteOutcome, as_in_slurm
from slurm_advisor.control.writes import Round, Written

_MOST_ROWS = 30
FIELD_NAMES = {"site_factor": "SiteFactor", "prefer": "Prefer", "qos": "QOS", WEIGHT: "Weight"}


def print_round(done: Round, output_format: str) -> None:
    for warning in done.warnings:
        warn(warning)
    if output_format == "json":
        print_json(round_document(done))
        return
    if done.advice:
        print_text(done.advice.verdict)
    print_text(_summary(done))
    if done.written:
        print_text()
        refused_first = sorted(
            done.written, key=lambda row: row.outcome is not WriteOutcome.REFUSED
        )
        headers = ("Job", "User", "Field", "Old", "New", "Why")
        print_table(headers, map(_row, refused_first), most=_MOST_ROWS)
    if done.reweighed:
        print_heading("Node weights")
        headers_of_nodes = ("Nodes", "Old", "New", "Why")
        weights = (
            (
                change.node,
                change.old,
                change.new,
                f"refused: {message}" if message else change.reason,
            )
            for change, _, message in done.reweighed
        )
        print_table(headers_of_nodes, by_nodes(weights), most=_MOST_ROWS)
    if done.weight_plan.skips:
        print_heading("Weights left as they are")
        print_table(("Nodes", "Why"), by_nodes(done.weight_plan.skips), most=_MOST_ROWS)
    if done.skips:
        print_heading("Left as it is")
        rows = [(skip.job_id, FIELD_NAMES[skip.field], skip.reason) for skip in done.skips]
        print_table(("Job", "Field", "Why"), rows, most=_MOST_ROWS)


def round_document(done: Round) -> dict[str, object]:
    document: dict[str, object] = {
        "cluster": done.cluster,
        "written": done.count(WriteOutcome.DONE),
        "changes": [
            {
                "job_id": change.job.job_id,
                "user": change.job.user,
                "field": change.field,
                **json_values(change.field, change.old, change.new),
                "reason": change.reason,
                "outcome": outcome.value,
                "message": message,
            }
            for change, outcome, message in done.written
        ],
        "skipped": [skip._asdict() for skip in done.skips],
        "weights": [
            change._asdict() | {"outcome": outcome.value, "message": message}
            for change, outcome, message in done.reweighed
        ],
        "weights_skipped": [skip._asdict() for skip in done.weight_plan.skips],
    }
    if done.advice:
        document |= {
            "verdict": done.advice.verdict,
            "withheld": done.advice.withheld,
            "before": asdict(done.advice.before),
            "after": asdict(done.advice.after),
        }
    return document


def _summary(done: Round) -> str:
    made = done.count(WriteOutcome.DONE)
    if not done.tried:
        return "Nothing to change." if done.advice else "Nothing of ours to take back."
    summary = f"Made {made:,} change{'' if made == 1 else 's'} on {done.cluster}."
    if done.advice and made:
        before, after = done.advice.before.mean_wait_s, done.advice.after.mean_wait_s
        if before != after:
            summary += f" Expected mean wait: {span(after)}, from {span(before)}."
        summary += " To undo: slurm-advisor revert"
    return summary


def _row(written: Written) -> tuple[str, ...]:
    change = written.change
    why = {
        WriteOutcome.GONE: "not made: the job has ended or started",
        WriteOutcome.REFUSED: f"refused: {written.message}",
    }.get(written.outcome, change.reason)
    field, (old, new) = FIELD_NAMES[change.field], as_in_slurm(change.field, change.old, change.new)
    return (change.job.job_id, change.job.user, field, old or "-", new or "-", why)


def json_values(field: str, old: str, new: str) -> dict[str, int | str | None]:
    old, new = as_in_slurm(field, old, new)
    return {"old": _json_value(field, old), "new": _json_value(field, new)}


def _json_value(field: str, value: str) -> int | str | None:
    if field != "site_factor":
        return value
    return None if value == UNKNOWN else int(value)
