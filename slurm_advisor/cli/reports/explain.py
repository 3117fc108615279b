"""Present why a job waits."""

import time
from dataclasses import asdict, replace

from slurm_advisor.analysis.explain.estimate import Estimate
from slurm_advisor.analysis.explain.explanation import Explanation, Priority, Suggestion
from slurm_advisor.cli.reports.terminal import (
    counted,
    print_heading,
    print_json,
    print_literal,
    print_table,
    print_text,
    warn,
)
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.verdict import verdict

_INDENT = "  "
_STATES = {"pending": "waits", "running": "runs", "ended": "has left the queue"}
_PARTS = {
    "fair_share": "fair-share",
    "qos": "QOS",
    "size": "job size",
    "tres": "resources (TRES)",
    "site": "site factor",
    "advisor": "the advisor's lift",
    "tier": "partition tier",
    "submission": "order of submission",
}


def print_explanation(answer: Explanation, output_format: str) -> None:
    for warning in answer.warnings:
        warn(warning)
    if answer.delay:
        answer = replace(answer, advisor=(f"It {verdict(answer.delay)}.", *answer.advisor))
    if output_format == "json":
        suggestions = [asdict(each) | _named(each.estimate) for each in answer.suggestions]
        rest = {"suggestions": suggestions, "delay": answer.delay and answer.delay._asdict()}
        print_json(asdict(answer) | _named(answer.estimate) | rest)
        return
    if answer.partial_view:
        print_text(f"Partial view: {answer.partial_view}.", colour="yellow")
    state = "can never start as it is" if answer.never else _STATES.get(answer.state, "is stopped")
    print_text(f"Job {answer.job_id} ({answer.name}, of {answer.user}) {state}.")
    said = f" (Slurm says: {answer.slurm_reason})" if answer.slurm_reason else ""
    print_text(answer.summary + said)
    if answer.estimate:
        print_text(f"It should start {_when(answer.estimate, answer.taken_s)}.")
    for note in answer.notes:
        print_text(note)
    _print_list("Short now", [f"{each.resource}: {each.text}" for each in answer.short])
    _print_ahead(answer)
    if answer.priority and (answer.priority.decides or answer.partial_view):
        _print_priority(answer.priority)
    _print_list("What the advisor did", list(answer.advisor))
    if answer.suggestions:
        print_heading("What would help")
    for suggestion in answer.suggestions:
        print_text(_promise(suggestion, answer.taken_s), _INDENT)
        print_literal(suggestion.command, 2 * _INDENT)
        if suggestion.warning:
            print_text(suggestion.warning, _INDENT, "yellow")
    if answer.jobs_ahead is not None and not answer.suggestions and answer.cause != "starting":
        print_heading("What would help")
        print_text("No change that we tried would start it now.", _INDENT)


def _named(estimate: Estimate | None) -> dict[str, object]:
    return {"estimate": estimate._asdict() if estimate else None}


def _when(estimate: Estimate, now_s: int) -> str:
    middle, low, high = (span(time_s - now_s) for time_s in estimate)
    if estimate.start_s <= now_s:
        return f"at once, most likely within {high}"
    clock = time.strftime("%a %d %b %H:%M", time.localtime(estimate.start_s))
    return f"in about {middle} ({clock})" + f", most likely in {low} to {high}" * (low != high)


def _promise(suggestion: Suggestion, now_s: int) -> str:
    if suggestion.starts_now:
        return f"{suggestion.text}. It could then start now."
    if suggestion.estimate:
        return f"{suggestion.text}. It should then start {_when(suggestion.estimate, now_s)}."
    return f"{suggestion.text}. When it would then start is not known."


def _print_list(title: str, lines: list[str]) -> None:
    if lines:
        print_heading(title)
    for line in lines:
        print_text(line, _INDENT)


def _print_ahead(answer: Explanation) -> None:
    if not answer.jobs_ahead:
        return
    print_heading(f"Ahead of it for the same nodes: {counted(answer.jobs_ahead, 'job')}")
    rows = [
        (
            *(each.job_id, each.user, each.tasks, each.cpus),
            span(each.limit_s) if each.limit_s else "none",
            "lifted past it by the advisor" * each.lifted,
        )
        for each in answer.ahead
    ]
    headers = ("Job", "User", "Tasks", "CPUs", "Limit", "")
    print_table(headers, rows, right=headers[2:5])
    if rest := answer.jobs_ahead - sum(each.tasks for each in answer.ahead):
        print_text(f"... and {rest:,} more")


def _print_priority(priority: Priority) -> None:
    def points(value: int | None) -> str:
        return "-" if value is None else f"{value:,}"

    print_heading("Its priority, in points")
    rows = [
        (
            _PARTS.get(each.name, each.name),
            *map(points, (each.points, each.ahead_points)),
            counted(each.decides_against, "job") if each.decides_against else "",
        )
        for each in priority.parts
    ]
    rows.append(("in all", points(priority.points), points(priority.ahead_points), ""))
    headers = ("Part", "This job", "Median ahead", "Decides against")[
        : 4 if priority.decides else 2
    ]
    print_table(headers, [row[: len(headers)] for row in rows], right=headers[1:])
    if priority.summary:
        print_text(priority.summary)
    if priority.recovery:
        print_text(priority.recovery.text)
