"""One round of advice as a page, with the plan before and after."""

from collections import Counter

from slurm_advisor.cli.reports.blocks import (
    Cell,
    Facts,
    Findings,
    Page,
    Planned,
    Remark,
    Section,
    Table,
    TimelineChart,
    figure,
)
from slurm_advisor.cli.reports.dry_run import added_wait_s, title_of
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.weight_tables import WEIGHT_HEADERS, weight_rows
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.advice import Advice, JobAdvice
from slurm_advisor.model.snapshot import Snapshot

_MOST_DRAWN = 80


def dry_run_page(advice: Advice, snapshot: Snapshot) -> Page:
    findings = [Remark(advice.verdict, advice.withheld)]
    if snapshot.partial_view:
        findings.append(Remark("Partial view: these counts cover only what you may see.", True))
    if losers := [job for job in advice.jobs if added_wait_s(job) > 0]:
        worst, users = max(losers, key=added_wait_s), {job.user for job in losers}
        text = (
            f"Waiting longer: {counted(len(losers), 'job')} of {counted(len(users), 'user')}, "
            f"by up to {span(added_wait_s(worst))} (job {worst.job_id} of {worst.user})."
        )
        findings.append(Remark(text, True))
    sections = [Section("Verdict", [Findings(findings)])]
    if advice.jobs:
        sections += [_forecast(advice), _plan(advice), _jobs(advice)]
    if advice.weights:
        rows = [[Cell(str(cell)) for cell in row] for row in weight_rows(advice.weights)]
        sections.append(Section("Node weights", [Table(WEIGHT_HEADERS, rows, ("Nodes", "Why"))]))
    if reasons := Counter(job.reason for job in advice.left_alone).most_common():
        rows = [[figure(count, "{:,}".format), Cell(reason)] for reason, count in reasons]
        sections.append(Section("Left alone", [Table(("Jobs", "Why"), rows, ("Why",))]))
    if notes := (*advice.notes, *snapshot.warnings):
        sections.append(Section("Notes", notes))
    return Page(f"Advice for {snapshot.cluster.name}", title_of(advice, snapshot), sections)


def _forecast(advice: Advice) -> Section:
    before, after = advice.before, advice.after
    pairs = [
        (label, f"{spell(getattr(before, field))} \u2192 {spell(getattr(after, field))}")
        for label, field, spell in (
            ("Mean wait", "mean_wait_s", span),
            ("Longest wait", "max_wait_s", span),
            ("Mean response", "mean_response_s", span),
            ("Unfairness", "unfairness", "{:.3g}".format),
        )
    ]
    return Section("Forecast, from Slurm's order to the advised one", [Facts(pairs, large=True)])


def _plan(advice: Advice) -> Section:
    drawn = sorted(advice.jobs, key=lambda job: -abs(added_wait_s(job)))[:_MOST_DRAWN]
    drawn.sort(key=lambda job: (job.start_after_s is None, job.start_after_s or 0))
    jobs = [
        Planned(
            f"{job.job_id} {job.user}",
            job.predicted_run_s,
            *_starts_s(job, advice),
            signed(added_wait_s(job)),
        )
        for job in drawn
    ]
    key = "A bar is a job's predicted run, and the dots before it are its wait."
    if len(drawn) < len(advice.jobs):
        key += f" These are the {len(drawn)} jobs that move most, of {len(advice.jobs):,}."
    return Section("The plan", [key, TimelineChart(jobs, ("Slurm's order", "Advised"), "now")])


def signed(seconds: float) -> str:
    return "same" if not seconds else "+" * (seconds > 0) + span(seconds)


def _starts_s(job: JobAdvice, advice: Advice) -> tuple[int | None, int | None]:
    before_s, after_s = (
        None if start_s is None else max(0, start_s - advice.taken_s)
        for start_s in (job.start_before_s, job.start_after_s)
    )
    return before_s, after_s


def _jobs(advice: Advice) -> Section:
    headers = (
        *("Job", "User", "Name", "CPUs", "Slurm's rank", "Advised rank", "Slurm's start"),
        *("Advised start", "Change", "Class", "Hint", "Reason"),
    )
    rows = [
        [
            *map(Cell, (job.job_id, job.user, job.name)),
            *(figure(count, str) for count in (job.cpus, job.rank_before, job.rank_after)),
            *(figure(start_s, span) for start_s in _starts_s(job, advice)),
            figure(added_wait_s(job), signed),
            *map(Cell, (job.job_class.value, fold(job.nodes) if job.prefer else "", job.reason)),
        ]
        for job in advice.jobs
    ]
    return Section("Planned jobs", [Table(headers, rows, ("User", "Name", "Reason"))])
