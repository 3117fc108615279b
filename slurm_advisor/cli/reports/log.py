"""Present what we did to a job, and why."""

import time
from collections.abc import Mapping
from dataclasses import asdict

from slurm_advisor.cli.reports.changes import FIELD_NAMES, json_values
from slurm_advisor.cli.reports.terminal import (
    counted,
    print_heading,
    print_json,
    print_rest,
    print_table,
    print_text,
)
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.verdict import verdict
from slurm_advisor.cluster.store.delays import AT_LEAST, SHADOW, Delay, JobDelay
from slurm_advisor.cluster.store.effects import KEEP_UNMOVED_S, Effect
from slurm_advisor.cluster.store.journal import (
    KEEP_S,
    NODE_PREFIX,
    WEIGHT,
    JournalRow,
    WriteOutcome,
    as_in_slurm,
)
from slurm_advisor.cluster.store.record import Record

_MOST_STORIES = 10
_INDENT = "  "
_OUTCOMES: dict[str, str] = {
    WriteOutcome.INTENDED: "Slurm's answer is unknown",
    WriteOutcome.GONE: "not made: the job had ended or started",
    WriteOutcome.REFUSED: "Slurm refused it",
    WriteOutcome.OVERRULED: "someone has set another value since",
    WriteOutcome.CLEARED: "someone has cleared it since",
}


JobKey = tuple[str, str, int]  # cluster, id and submit time


def print_log(record: Record, output_format: str) -> None:
    delays = {_key(each): each for each in record.delays}
    if output_format == "json":
        changes = [
            entry._asdict() | json_values(entry.field, entry.old, entry.new)
            for entry in record.changes
            if entry.field != WEIGHT
        ]
        weights = [_weight_document(entry) for entry in record.changes if entry.field == WEIGHT]
        jobs = list(map(asdict, record.effects))
        measured = [
            {
                "cluster": job.cluster,
                "job_id": job.job_id,
                "user": job.user,
                "submit_s": job.submit_s,
            }
            | job.delay._asdict()
            for job in record.delays
        ]
        print_json({"changes": changes, "weights": weights, "jobs": jobs, "delays": measured})
    elif not record.changes and not record.effects and not delays:
        print_text(_nothing(record))
    else:
        if record.job_id:
            _print_stories(record.effects, delays)
        elif record.effects:
            rows = [_listed(effect, delays) for effect in record.effects]
            print_table(("When", "Job", "User", "Rounds", "What"), rows)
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


def _key(job: Effect | JobDelay) -> JobKey:
    return job.cluster, job.job_id, job.submit_s


def _listed(effect: Effect, delays: Mapping[JobKey, JobDelay]) -> tuple[str, ...]:
    found = delays.get(_key(effect)) if effect.applied else None
    outcome = verdict(found.delay) if found else ""
    what = "; ".join(filter(None, (_done(effect), outcome)))
    rounds = "applied" if effect.applied else "observed"
    return _when(effect.last_s), effect.job_id, effect.user, rounds, what


def _print_stories(effects: list[Effect], delays: Mapping[JobKey, JobDelay]) -> None:
    users = {key: job.user for key, job in delays.items()}
    users |= {_key(effect): effect.user for effect in effects}
    for key, user in list(users.items())[-_MOST_STORIES:]:
        array, remainder, _ = key[1].partition("_[")
        name = f"The unsplit tasks of array {array}" if remainder else f"Job {key[1]}"
        delay = delays[key].delay if key in delays else None
        outcome = verdict(delay) if delay else ""
        print_text(f"{name} ({user}) {outcome}." if outcome else f"{name} ({user}):")
        if delay:
            print_text(_basis(delay), _INDENT)
        for effect in effects:
            if _key(effect) == key:
                _print_rounds(effect)
    if len(users) > _MOST_STORIES:
        print_rest(len(users) - _MOST_STORIES)


def _basis(delay: Delay) -> str:
    alone, real = (_when(delay.slurm_alone_start_s + later_s) for later_s in (0, delay.delay_s))
    source = {
        SHADOW: f"The shadow, our model of Slurm alone, started it at {alone}.",
        AT_LEAST: f"The shadow, our model of Slurm alone, had not started it by {alone}.",
    }[delay.basis]
    if not delay.waiting:
        return f"{source} It started at {real}."
    return source + f" It waited in the last round, at {real}." * (delay.delay_s > 0)


def _print_rounds(effect: Effect) -> None:
    """One round's forecast is no delay, so it is shown only where nothing was really changed."""
    forecasts = not effect.applied
    rounds = "Applied rounds" if effect.applied else "Observed rounds, which changed nothing"
    print_text(f"{rounds}: {_done(effect)}.", _INDENT)
    if forecasts and effect.lost_before_s and effect.lost_after_s:
        moved = f"{_when(effect.lost_before_s)} to {_when(effect.lost_after_s)}"
        print_text(f"At worst, its forecast start went from {moved}.", 2 * _INDENT)
    print_text(f"{_when(effect.last_s)}: {effect.reason}.", 2 * _INDENT)
    if forecasts and effect.start_before_s and effect.start_after_s:
        print_text(
            f"Its forecast start was then {_when(effect.start_after_s)}, and"
            f" {_when(effect.start_before_s)} in Slurm's own order.",
            2 * _INDENT,
        )


def _done(effect: Effect) -> str:
    moves = {
        f"brought forward by up to {span(effect.gain_s)}": effect.gain_s,
        f"delayed by up to {span(effect.loss_s)}": effect.loss_s,
    }
    moved = " and ".join(move for move, holds in moves.items() if holds)
    parts = {
        f"lifted {counted(effect.lifts, 'time')}": effect.lifts,
        f"hinted to {effect.prefer}": effect.prefer,
        f"{moved} in one round's forecast": moved and not effect.applied,
        "passed by other jobs": effect.loss_s and effect.applied,
    }
    what = ", ".join(part for part, holds in parts.items() if holds)
    if not what:
        return "left alone" if effect.left_alone else "not lifted"
    return what if effect.applied else f"it would have been {what}"


def _row(entry: JournalRow) -> tuple[str, ...]:
    why = "; ".join(filter(None, (entry.reason, _OUTCOMES.get(entry.outcome))))
    old, new = (value or "-" for value in as_in_slurm(entry.field, entry.old, entry.new))
    return (_when(entry.time_s), entry.job_id, FIELD_NAMES[entry.field], old, new, why)


def _when(time_s: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time_s))
