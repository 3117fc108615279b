"""Present one round of advice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import zip_longest
from statistics import fmean

from slurm_advisor.cli.reports.terminal import (
    counted,
    print_heading,
    print_json,
    print_table,
    print_text,
    warn,
)
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.weight_tables import print_weights
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.advice import Advice, JobAdvice
from slurm_advisor.model.job import JobState
from slurm_advisor.model.snapshot import Snapshot

_MOST_JOBS = 12
_MOST_USERS = 10
_EXAMPLES = 3


def print_advice(
    advice: Advice, snapshot: Snapshot, output_format: str, confidences: Sequence[float] = ()
) -> None:
    """`confidences` are those of the jobs' classes, for JSON."""
    for warning in snapshot.warnings:
        warn(warning)
    if output_format == "json":
        print_json(advice_document(advice, snapshot, confidences))
        return
    print_text(title_of(advice, snapshot))
    if snapshot.partial_view:
        print_text("Partial view: these counts cover only what you may see.", colour="yellow")
    print_heading(advice.verdict, colour="yellow" if advice.withheld else None)
    if advice.jobs:
        _print_totals(advice)
        _print_moves(advice)
        _print_delays(advice)
    print_weights(advice.weights)
    _print_left_alone(advice)
    if advice.notes:
        print_heading("Notes")
    for note in advice.notes:
        print_text(note)
    print_text()
    print_text("Nothing was changed.")


def advice_document(
    advice: Advice, snapshot: Snapshot, confidences: Sequence[float]
) -> dict[str, object]:
    return {
        "cluster": snapshot.cluster.name,
        "taken_s": advice.taken_s,
        "pending": advice.pending,
        "running": _running(snapshot),
        "verdict": advice.verdict,
        "withheld": advice.withheld,
        "partial_view": snapshot.partial_view,
        "before": asdict(advice.before),
        "after": asdict(advice.after),
        "jobs": [_job_document(*pair) for pair in zip_longest(advice.jobs, confidences)],
        "left_alone": [
            {"job_id": job.job_id, "user": job.user, "reason": job.reason}
            for job in advice.left_alone
        ],
        "weights": list(map(asdict, advice.weights)),
        "notes": advice.notes,
        "warnings": snapshot.warnings,
    }


def _job_document(job: JobAdvice, confidence: float | None) -> dict[str, object]:
    return {
        "job_id": job.job_id,
        "user": job.user,
        "name": job.name,
        "cpus": job.cpus,
        "rank_before": job.rank_before,
        "rank_after": job.rank_after,
        "eligible_s": job.eligible_s,
        "start_before_s": job.start_before_s,
        "start_after_s": job.start_after_s,
        "predicted_run_s": job.predicted_run_s,
        "class": job.job_class.value,
        "class_confidence": confidence,
        "site_factor": job.site_factor,
        "prefer": job.prefer,
        "nodes": job.nodes,
        "reason": job.reason,
    }


def _running(snapshot: Snapshot) -> int:
    return sum(job.state is JobState.RUNNING for job in snapshot.jobs)


def title_of(advice: Advice, snapshot: Snapshot) -> str:
    taken = datetime.fromtimestamp(advice.taken_s).astimezone()
    return (
        f"Dry run on {snapshot.cluster.name}, {taken:%Y-%m-%d %H:%M %Z}: "
        f"{advice.pending:,} pending, {_running(snapshot):,} running."
    )


def _print_totals(advice: Advice) -> None:
    before, after = advice.before, advice.after
    measures = (
        ("Mean wait", before.mean_wait_s, after.mean_wait_s, span),
        ("Longest wait", before.max_wait_s, after.max_wait_s, span),
        ("Mean response", before.mean_response_s, after.mean_response_s, span),
        ("Unfairness", before.unfairness, after.unfairness, "{:.3g}".format),
    )
    print_heading(f"Forecast for the {counted(len(advice.jobs), 'job')} planned")
    headers = ("", "Slurm's order", "Advised", "Change")
    print_table(
        headers,
        [(name, spell(old), spell(new), _change(old, new)) for name, old, new, spell in measures],
        right=headers[1:],
    )


def _change(old: float, new: float) -> str:
    if old == new:
        return "none"
    return f"{new / old - 1:+.1%}" if old else "up"


def _print_moves(advice: Advice) -> None:
    moved = [job for job in advice.jobs if job.site_factor or job.rank_after < job.rank_before]
    moved.sort(key=added_wait_s)
    shown = {job.job_id for job in moved[:_MOST_JOBS]}
    hinted = [job for job in advice.jobs if job.prefer and job.job_id not in shown]
    for title, jobs in (
        (f"Moved: {counted(len(moved), 'job')}, largest gain first", moved),
        (
            f"Hinted to a better node: {counted(len(hinted), 'more job' if moved else 'job')}",
            hinted,
        ),
    ):
        if jobs:
            print_heading(title)
            headers = ("Job", "User", "Rank", "Starts in", "Class", "Hint", "Reason")
            print_table(headers, _job_rows(jobs, advice.taken_s), most=_MOST_JOBS)


def _job_rows(jobs: Sequence[JobAdvice], now_s: int) -> list[tuple[str, ...]]:
    return [
        (
            job.job_id,
            job.user,
            ranks,
            starts,
            job.job_class.value,
            fold(job.nodes) if job.prefer else "-",
            job.reason,
        )
        for job, ranks, starts in zip(jobs, _ranks(jobs), _starts(jobs, now_s), strict=True)
    ]


def _ranks(jobs: Sequence[JobAdvice]) -> list[str]:
    return _arrows([(str(job.rank_before), str(job.rank_after)) for job in jobs])


def _starts(jobs: Sequence[JobAdvice], now_s: int) -> list[str]:
    def until(start_s: int | None) -> str:
        return "?" if start_s is None else "now" if start_s <= now_s else span(start_s - now_s)

    return _arrows([(until(job.start_before_s), until(job.start_after_s)) for job in jobs])


def _arrows(pairs: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(old) for old, _ in pairs)
    return [f"{old:>{width}} -> {new}" for old, new in pairs]


def added_wait_s(job: JobAdvice) -> int:
    if job.start_before_s is None or job.start_after_s is None:
        return 0
    return job.start_after_s - job.start_before_s


def _print_delays(advice: Advice) -> None:
    """List the users who pay, each with the job that pays most."""
    by_user: dict[str, list[JobAdvice]] = defaultdict(list)
    for job in sorted(advice.jobs, key=added_wait_s, reverse=True):
        if added_wait_s(job) > 0:
            by_user[job.user].append(job)
    if not by_user:
        if any(job.site_factor for job in advice.jobs):
            print_heading("No planned job waits longer.")
        return
    delayed = counted(sum(map(len, by_user.values())), "job")
    print_heading(f"Waiting longer: {delayed} of {counted(len(by_user), 'user')}")
    worst = [jobs[0] for jobs in by_user.values()]
    print_table(
        ("User", "Jobs", "Mean", "Worst", "Worst job", "Rank", "Starts in"),
        [
            (
                user,
                len(jobs),
                "+" + span(fmean(map(added_wait_s, jobs))),
                "+" + span(added_wait_s(jobs[0])),
                jobs[0].job_id,
                ranks,
                starts,
            )
            for (user, jobs), ranks, starts in zip(
                by_user.items(), _ranks(worst), _starts(worst, advice.taken_s), strict=True
            )
        ],
        right=("Jobs", "Mean", "Worst"),
        most=_MOST_USERS,
    )


def _print_left_alone(advice: Advice) -> None:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for job in advice.left_alone:
        by_reason[job.reason].append(job.job_id)
    if not by_reason:
        return
    print_heading(f"Left alone: {counted(len(advice.left_alone), 'job')}")
    rows = [
        (
            f"{len(ids):,}",
            f"{reason}: {', '.join(ids[:_EXAMPLES])}{', ...' * (len(ids) > _EXAMPLES)}",
        )
        for reason, ids in sorted(by_reason.items(), key=lambda entry: -len(entry[1]))
    ]
    print_table(("Jobs", "Why"), rows, right=("Jobs",))
