"""Present what we did to a job, and why."""

import time
from dataclasses import asdict

from slurm_advisor.cli.reports.changes import FIELD_NAMES, json_value
from slurm_advisor.cli.reports.terminal import (
    counted,
    print_heading,
    print_json,
    print_rest,
    print_table,
    print_text,
)
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cluster.store.effects import KEEP_UNMOVED_S, Effect
from slurm_advisor.cluster.store.journal import (
    KEEP_S,
    NODE_PREFIX,
    WEIGHT,
    JournalRow,
    WriteOutcome,
)
from slurm_advisor.cluster.store.record import Record

_MOST_STORIES = 10
_OUTCOMES: dict[str, str] = {
    WriteOutcome.INTENDED: "Slurm's answer is unknown",
    WriteOutcome.GONE: "not made: the job had ended or started",
    WriteOutcome.REFUSED: "Slurm refused it",
    WriteOutcome.OVERRULED: "someone has set another value since",
    WriteOutcome.CLEARED: "someone has cleared it since",
}


def print_log(record: Record, output_format: str) -> None:
    if output_format == "json":
        changes = [
            entry._asdict()
            | {"old": json_value(entry.field, entry.old), "new": json_value(entry.field, entry.new)}
            for entry in record.changes
            if entry.field != WEIGHT
        ]
        weights = [_weight_document(entry) for entry in record.changes if entry.field == WEIGHT]
        jobs = list(map(asdict, record.effects))
        print_json({"changes": changes, "weights": weights, "jobs": jobs})
    elif not record.changes and not record.effects:
        print_text(_nothing(record))
    else:
        if record.job_id:
            _print_stories(record.effects)
        elif record.effects:
            rows = [(_when(e.last_s), e.job_id, e.user, _in_short(e)) for e in record.effects]
            print_table(("When", "Job", "User", "What"), rows)
        if record.changes:
            print_heading("Changes")
            headers = ("When", "Job", "Field", "Old", "New", "Why")
            print_table(headers, map(_row, record.changes))


def _weight_document(entry: JournalRow) -> dict[str, object]:
    return {
        "time_s": entry.time_s,
        "cluster": entry.cluster,
        "node": entry.job_id.removeprefix(NODE_PREFIX),
        "old": int(entry.old),
        "new": int(entry.new),
        "reason": entry.reason,
        "outcome": entry.outcome,
    }


def _nothing(record: Record) -> str:
    if record.job_id is None:
        return f"The state in {record.folder} tells of no change, made or advised."
    return (
        f"The state in {record.folder} tells of nothing done to job {record.job_id}. It started"
        " between two rounds, lay too deep in the queue to forecast, or is past keeping"
        f" ({KEEP_S // 86_400} days, or {KEEP_UNMOVED_S // 86_400} for a job that was not moved)."
    )


def _print_stories(effects: list[Effect]) -> None:
    for effect in effects[-_MOST_STORIES:]:
        array, remainder, _ = effect.job_id.partition("_[")
        name = f"The unsplit tasks of array {array}" if remainder else f"Job {effect.job_id}"
        print_text(f"{name} ({effect.user}): {_in_short(effect)}.")
        if effect.lost_before_s and effect.lost_after_s:
            moved = f"{_when(effect.lost_before_s)} to {_when(effect.lost_after_s)}"
            print_text(f"At worst, its forecast start went from {moved}.", "  ")
        print_text(f"{_when(effect.last_s)}: {effect.reason}.", "  ")
        if effect.start_before_s and effect.start_after_s:
            print_text(
                f"Its forecast start was then {_when(effect.start_after_s)}, and"
                f" {_when(effect.start_before_s)} in Slurm's own order.",
                "  ",
            )
    if len(effects) > _MOST_STORIES:
        print_rest(len(effects) - _MOST_STORIES)


def _in_short(effect: Effect) -> str:
    parts = {
        f"lifted {counted(effect.lifts, 'time')}": effect.lifts,
        f"brought forward by up to {span(effect.gain_s)}": effect.gain_s,
        f"delayed by up to {span(effect.loss_s)}": effect.loss_s,
        f"hinted to {effect.prefer}": effect.prefer,
    }
    what = ", ".join(part for part, holds in parts.items() if holds)
    if not what:
        return "left alone" if effect.left_alone else "not moved"
    return what if effect.applied else f"only observed; it would have been {what}"


def _row(entry: JournalRow) -> tuple[str, ...]:
    why = "; ".join(filter(None, (entry.reason, _OUTCOMES.get(entry.outcome))))
    old, new = entry.old or "-", entry.new or "-"
    return (_when(entry.time_s), entry.job_id, FIELD_NAMES[entry.field], old, new, why)


def _when(time_s: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time_s))
