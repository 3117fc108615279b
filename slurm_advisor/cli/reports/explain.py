"""Present why a job waits."""

import time
from dataclasses import asdict, replace

from slurm_advisor.analysis.explain.estimate import Estimate
from slurm_advisor.analysis.explain.explanation import (
    Asked,
    Explanation,
    PastRuns,
    Priority,
    Suggestion,
    UserSummary,
)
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
_FATES = {"starting": "could start now", "other": "passes the limits that we can check"}
_NO_WAY_OUT = "We know of no QOS or partition that takes it. Ask for less, or ask an administrator."
_MOST_GROUPS = 20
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
        changes = {
            key: [asdict(each) | _named(each.estimate) for each in getattr(answer, key)]
            for key in ("suggestions", "alternatives")
        }
        delay = {"delay": answer.delay and answer.delay._asdict()}
        print_json(asdict(answer) | _named(answer.estimate) | changes | delay)
        return
    _print_answer(answer)
    _print_suggestions(answer)
    _print_alternatives(answer)
    short = (each for each in answer.short if each.text not in answer.summary)
    _print_list("Short now", [f"{each.resource}: {each.text}" for each in short])
    _print_ahead(answer)
    if answer.priority and (answer.priority.decides or answer.partial_view):
        _print_priority(answer.priority)
    _print_list("What the advisor did", list(answer.advisor))


def print_user(summary: UserSummary, output_format: str) -> None:
    for warning in summary.warnings:
        warn(warning)
    if output_format == "json":
        groups = [asdict(each) | _named(each.estimate) for each in summary.groups]
        print_json(asdict(summary) | {"groups": groups})
        return
    if summary.partial_view:
        print_text(f"Partial view: {summary.partial_view}.", colour="yellow")
    waiting = counted(summary.pending, "job") if summary.pending else "no job"
    never = f" Of those waiting, {summary.never:,} can never start unchanged." * bool(summary.never)
    print_text(
        f"User {summary.user} has {waiting} waiting, and {summary.running:,} running.{never}"
    )
    if not summary.groups:
        return
    rows = [
        (
            *(each.tasks, each.job_ids[0], each.partition, each.qos),
            "never" if each.never else _in(each.estimate, summary.taken_s),
            each.summary,
        )
        for each in summary.groups
    ]
    print_text()
    headers = ("Jobs", "The first", "Partition", "QOS", "Starts in", "Why it waits")
    print_table(headers, rows, right=("Jobs", "Starts in"), most=_MOST_GROUPS)
    print_text()
    print_text("`slurm-advisor explain JOB` says what would help a job.")


def _print_answer(answer: Explanation) -> None:
    if answer.partial_view:
        print_text(f"Partial view: {answer.partial_view}.", colour="yellow")
    state = "can never start as it is" if answer.never else _STATES.get(answer.state, "is stopped")
    if asked := answer.asked:
        state = state if answer.never else _FATES.get(answer.cause, "would wait")
        print_text(f"{asked.script} ({answer.name}, of {answer.user}) {state}.")
    else:
        print_text(f"Job {answer.job_id} ({answer.name}, of {answer.user}) {state}.")
    said = f" (Slurm says: {answer.slurm_reason})" if answer.slurm_reason else ""
    print_text(answer.summary + said)
    if answer.estimate:
        print_text(f"It should start {_when(answer.estimate, answer.taken_s)}.")
    if asked and answer.end_s:
        by_runs = answer.past_runs and answer.past_runs.same_size and answer.past_runs.median_s
        how = "By its past runs" if by_runs else "If it runs to its time limit"
        left = span(answer.end_s - answer.taken_s)
        print_text(f"{how}, it should end in about {left} ({_clock(answer.end_s)}).")
    if asked:
        print_text(_request(asked))
    if answer.past_runs and (asked or answer.suggestions):
        print_text(_past(answer.past_runs))
    for note in answer.notes:
        print_text(note)


def _request(asked: Asked) -> str:
    places = {"partition": ",".join(asked.partitions), "QOS": asked.qos, "account": asked.account}
    where = ", ".join(f"{what} {name}" for what, name in places.items() if name)
    limit = f"for {span(asked.limit_s)}" if asked.limit_s else "with no time limit"
    return f"Read as: {asked.text}, {limit}{f', in {where}' * bool(where)}. Nothing was submitted."


def _past(past: PastRuns) -> str:
    facts = []
    if past.median_s is not None and past.longest_s is not None:
        most = f" as a rule and {span(past.longest_s)} at most" * (past.runs > 1)
        facts.append(f"took {span(past.median_s)}{most}")
    if past.most_memory_mib:
        facts.append(f"used up to {past.most_memory_mib:,} MiB")
    sized = "" if past.same_size else ", on another number of CPUs,"
    text = f"Its {counted(past.runs, 'past run')}{sized} {', and '.join(facts) or 'failed'}."
    text += f" {past.timed_out:,} hit the time limit." * bool(past.timed_out)
    return text + f" {past.out_of_memory:,} ran out of memory." * bool(past.out_of_memory)


def _print_alternatives(answer: Explanation) -> None:
    if not answer.alternatives:
        return
    now_s, is_now = answer.taken_s, answer.cause == "starting"
    refusal = answer.summary * answer.never
    own = Suggestion("As it is", "", is_now, answer.estimate, "", refusal, answer.end_s)
    rows = [
        (
            "never" if each.refusal else "now" if each.starts_now else _in(each.estimate, now_s),
            span(each.end_s - now_s) if each.end_s else "-",
            " ".join(filter(None, (f"{each.text}.", each.refusal or each.warning))),
        )
        for each in (own, *answer.alternatives)
    ]
    print_heading("What it may ask for")
    print_table(("Starts in", "Ends in", "Request"), rows, right=("Starts in", "Ends in"))


def _print_suggestions(answer: Explanation) -> None:
    if answer.suggestions:
        print_heading("What would help")
    for suggestion in answer.suggestions:
        print_text(_promise(suggestion, answer.taken_s), _INDENT)
        if suggestion.command:
            print_literal(suggestion.command, 2 * _INDENT)
        if suggestion.warning:
            print_text(suggestion.warning, _INDENT, "yellow")
    was_tried = answer.jobs_ahead is not None and answer.cause != "starting"
    if (was_tried or answer.never) and not answer.suggestions:
        print_heading("What would help")
        text = "No change that we tried would start it much sooner."
        print_text(_NO_WAY_OUT if answer.never else text, _INDENT)


def _named(estimate: Estimate | None) -> dict[str, object]:
    return {"estimate": estimate._asdict() if estimate else None}


def _when(estimate: Estimate, now_s: int) -> str:
    middle, low, high = (span(time_s - now_s) for time_s in estimate)
    if estimate.start_s <= now_s:
        return f"at once, most likely within {high}"
    clock = _clock(estimate.start_s)
    return f"in about {middle} ({clock})" + f", most likely in {low} to {high}" * (low != high)


def _clock(time_s: int) -> str:
    return time.strftime("%a %d %b %H:%M", time.localtime(time_s))


def _in(estimate: Estimate | None, now_s: int) -> str:
    if not estimate:
        return "?"
    return span(estimate.start_s - now_s) if estimate.start_s > now_s else "now"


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
