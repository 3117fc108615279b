"""Lay out one round of advice, for a terminal or a page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from statistics import fmean

from slurm_advisor.advise.lending.idle import in_words
from slurm_advisor.analysis.explain.doomed import Doomed
from slurm_advisor.cli.reports.blocks import (
    Cell,
    Findings,
    Page,
    Remark,
    Section,
    Table,
    count,
    figure,
    print_sections,
)
from slurm_advisor.cli.reports.dry_run.data import advice_document, running_jobs
from slurm_advisor.cli.reports.dry_run.page import added_wait_s, each_job, plan
from slurm_advisor.cli.reports.loans import loan_sections
from slurm_advisor.cli.reports.terminal import counted, print_json, print_text, warn
from slurm_advisor.cli.reports.terms import with_queue_terms
from slurm_advisor.cli.reports.text import signed, span
from slurm_advisor.cli.reports.unsent_hints import unsent_hint_sections
from slurm_advisor.cli.reports.weight_tables import weight_sections
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.advice import Advice, JobAdvice
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.unsent_hints import unsent_hints

_MOST_JOBS = 12
_MOST_USERS = 10
_EXAMPLES = 3


def print_advice(
    advice: Advice,
    snapshot: Snapshot,
    output_format: str,
    confidences: Sequence[float] = (),
    doomed: Sequence[Doomed] = (),
) -> None:
    """`confidences` are those of the jobs' classes, for JSON."""
    for warning in snapshot.warnings:
        warn(warning)
    if output_format == "json":
        print_json(advice_document(advice, snapshot, confidences, doomed))
        return
    page = dry_run_page(advice, snapshot, doomed, for_terminal=True)
    print_sections([Section("", [page.subtitle]), *page.sections])
    print_text()
    print_text("Nothing was changed.")


def dry_run_page(
    advice: Advice, snapshot: Snapshot, doomed: Sequence[Doomed] = (), *, for_terminal: bool = False
) -> Page:
    apart = {job.job_id for job, _ in doomed}
    advice = replace(
        advice, left_alone=tuple(j for j in advice.left_alone if j.job_id not in apart)
    )
    losers = sorted(
        (job for job in advice.jobs if added_wait_s(job) > 0), key=added_wait_s, reverse=True
    )
    findings = [Remark(advice.verdict, advice.withheld)]
    findings += (Remark(sentence, False) for sentence in in_words(advice.idle))
    if snapshot.partial_view:
        findings.append(Remark("Partial view: these counts cover only what you may see.", True))
    if losers and not for_terminal:  # on a page, their table is far down
        worst = losers[0]
        most = f"by up to {span(added_wait_s(worst))} (job {worst.job_id} of {worst.user})"
        findings.append(Remark(f"{_waiting_longer(losers)}, {most}.", True))
    sections = [Section("", [Findings(findings)])]
    if advice.jobs:
        sections += [_forecast(advice)] if for_terminal else [_forecast(advice), plan(advice)]
    sections += [*loan_sections(advice.loans), *_moves(advice), *_delays(advice, losers)]
    sections += unsent_hint_sections(unsent_hints(advice))
    sections += [*weight_sections(advice.weights), *_never(doomed), *_left_alone(advice)]
    if not for_terminal:
        sections += each_job(advice)
    if notes := advice.notes if for_terminal else (*advice.notes, *snapshot.warnings):
        sections.append(Section("Notes", notes))
    name, taken = snapshot.cluster.name, datetime.fromtimestamp(advice.taken_s).astimezone()
    subtitle = (
        f"Dry run on {name}, {taken:%Y-%m-%d %H:%M %Z}: "
        f"{advice.pending:,} pending, {running_jobs(snapshot):,} running."
    )
    page = Page(f"Advice for {name}", subtitle, sections)
    return page if for_terminal else with_queue_terms(page)


def _forecast(advice: Advice) -> Section:
    before, after = advice.before, advice.after
    measures = (
        ("Mean wait", before.mean_wait_s, after.mean_wait_s, span),
        ("Longest wait", before.max_wait_s, after.max_wait_s, span),
        ("Mean response", before.mean_response_s, after.mean_response_s, span),
        ("Unfairness", before.unfairness, after.unfairness, "{:.3g}".format),
    )
    rows = [
        list(map(Cell, (name, spell(old), spell(new), _change(old, new))))
        for name, old, new, spell in measures
    ]
    table = Table(("", "Slurm's order", "Advised", "Change"), rows)
    return Section(f"Forecast for the {counted(len(advice.jobs), 'job')} planned", [table])


def _change(old: float, new: float) -> str:
    if old == new:
        return "none"
    return f"{new / old - 1:+.1%}" if old else "up"


def _moves(advice: Advice) -> Iterator[Section]:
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
            headers = ("Job", "User", "Rank", "Starts in", "Class", "Hint", "Reason")
            rows = [
                [
                    *map(Cell, (job.job_id, job.user)),
                    *shift,
                    *map(Cell, (job.job_class.value, fold(job.nodes) if job.prefer else "-")),
                    Cell(job.reason),
                ]
                for job, shift in zip(jobs, _shifts(jobs, advice.taken_s), strict=True)
            ]
            yield Section(title, [Table(headers, rows, headers[1:], _MOST_JOBS)])


def _shifts(jobs: Sequence[JobAdvice], now_s: int) -> list[tuple[Cell, Cell]]:
    """Spell each job's rank and start, from Slurm's order to ours."""

    def until(start_s: int | None) -> str:
        return "?" if start_s is None else "now" if start_s <= now_s else span(start_s - now_s)

    ranks = _arrows([(str(job.rank_before), str(job.rank_after)) for job in jobs])
    starts = _arrows([(until(job.start_before_s), until(job.start_after_s)) for job in jobs])
    return [
        (Cell(rank, job.rank_after), Cell(start, added_wait_s(job)))
        for job, rank, start in zip(jobs, ranks, starts, strict=True)
    ]


def _arrows(pairs: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(old) for old, _ in pairs)
    return [f"{old:>{width}} -> {new}" for old, new in pairs]


def _waiting_longer(losers: Sequence[JobAdvice]) -> str:
    users = counted(len({job.user for job in losers}), "user")
    return f"Waiting longer: {counted(len(losers), 'job')} of {users}"


def _delays(advice: Advice, losers: Sequence[JobAdvice]) -> Iterator[Section]:
    """List the users who pay, each with the job that pays most."""
    if not losers:
        if any(job.site_factor for job in advice.jobs):
            yield Section("No planned job waits longer.", [])
        return
    by_user: dict[str, list[JobAdvice]] = defaultdict(list)
    for job in losers:
        by_user[job.user].append(job)
    shifts = _shifts([jobs[0] for jobs in by_user.values()], advice.taken_s)
    rows = [
        [
            Cell(user),
            count(len(jobs)),
            figure(fmean(map(added_wait_s, jobs)), signed),
            figure(added_wait_s(jobs[0]), signed),
            Cell(jobs[0].job_id),
            *shift,
        ]
        for (user, jobs), shift in zip(by_user.items(), shifts, strict=True)
    ]
    headers = ("User", "Jobs", "Mean", "Worst", "Worst job", "Rank", "Starts in")
    yield Section(_waiting_longer(losers), [Table(headers, rows, headers[4:], _MOST_USERS)])


def _never(doomed: Sequence[Doomed]) -> Iterator[Section]:
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for job, why in doomed:
        alike[job.user, why].append(job.job_id)
    rows = [
        [count(len(ids)), *map(Cell, (_examples(ids), user, why))]
        for (user, why), ids in sorted(alike.items(), key=lambda entry: -len(entry[1]))
    ]
    if rows:
        table = Table(("Jobs", "Ids", "User", "Why"), rows, ("Ids", "User", "Why"), _MOST_JOBS)
        yield Section(f"Can never start unchanged: {counted(len(doomed), 'job')}", [table])


def _examples(ids: Sequence[str]) -> str:
    return ", ".join(ids[:_EXAMPLES]) + ", ..." * (len(ids) > _EXAMPLES)


def _left_alone(advice: Advice) -> Iterator[Section]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for job in advice.left_alone:
        by_reason[job.reason].append(job.job_id)
    rows = [
        [
            count(len(ids)),
            Cell(f"{why}: {_examples(ids)}"),
        ]
        for why, ids in sorted(by_reason.items(), key=lambda entry: -len(entry[1]))
    ]
    if rows:
        table = Table(("Jobs", "Why"), rows, ["Why"], most_printed=None, counts_first=True)
        yield Section(f"Left alone: {counted(len(advice.left_alone), 'job')}", [table])
