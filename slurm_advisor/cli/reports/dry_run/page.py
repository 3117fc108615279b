"""What only the page of a dry run has room for: the plan as a timeline, and every job."""

from collections import Counter
from collections.abc import Iterator

from slurm_advisor.advise.triage import ARRAY_REST
from slurm_advisor.cli.reports.blocks import (
    Block,
    Cell,
    Planned,
    Section,
    Table,
    TimelineChart,
    figure,
)
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import signed, span
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.advice import Advice, JobAdvice

_MOST_DRAWN = 80
_MOST_NAMED = 2_000  # left-alone jobs
_LIFTED, _LEFT_ALONE = "lifted", "left alone"


def added_wait_s(job: JobAdvice) -> int:
    if job.start_before_s is None or job.start_after_s is None:
        return 0
    return job.start_after_s - job.start_before_s


def plan(advice: Advice) -> Section:
    marks = _marks(advice)
    drawn = sorted(advice.jobs, key=lambda job: (not job.site_factor, -abs(added_wait_s(job))))
    drawn = drawn[:_MOST_DRAWN]
    drawn.sort(key=lambda job: (job.start_after_s is None, job.start_after_s or 0))
    jobs = [
        Planned(
            f"{job.job_id} {job.user}",
            job.predicted_run_s,
            *_starts_s(job, advice),
            "no start found" if job.start_after_s is None else signed(added_wait_s(job)),
            mark=marks[job.job_id],
        )
        for job in drawn
    ]
    key = f"This covers {len(drawn):,} of the {counted(advice.pending, 'pending job')}."
    if len(drawn) < len(advice.jobs):
        key += (
            f" Of the {len(advice.jobs):,} planned, they are the lifted and those that move most."
        )
    if len(advice.jobs) < advice.pending:
        key += (
            f" The plan leaves out {advice.pending - len(advice.jobs):,}, each task of an array"
            " counted: they cannot start yet, or are too far back in line."
        )
    key += " A bar is a job's predicted run, and the dots before it are its wait."
    if any(job.mark == _LEFT_ALONE for job in jobs):
        key += (
            " A job that is left alone keeps its priority, but others' moves can shift its start."
        )
    return Section("The plan", [key, TimelineChart(jobs, ("Slurm's order", "Advised"), "now")])


def _marks(advice: Advice) -> dict[str, str]:
    left = {job.job_id for job in advice.left_alone}
    # An array is left alone under its record's id. Its first tasks may be advised all the same.
    arrays = {
        job.job_id.partition("_[")[0]
        for job in advice.left_alone
        if "_[" in job.job_id and job.reason != ARRAY_REST
    }
    return {
        job.job_id: _LIFTED
        if job.site_factor
        else _LEFT_ALONE * (job.job_id in left or job.job_id.partition("_")[0] in arrays)
        for job in advice.jobs
    }


def each_job(advice: Advice) -> Iterator[Section]:
    if advice.left_alone:
        yield _left_alone(advice)
    if advice.jobs:
        yield _jobs(advice)


def _left_alone(advice: Advice) -> Section:
    reasons = Counter(job.reason for job in advice.left_alone)
    named = sorted(advice.left_alone, key=lambda job: (reasons[job.reason], job.reason))
    rows = [list(map(Cell, (job.job_id, job.user, job.reason))) for job in named[:_MOST_NAMED]]
    blocks: list[Block] = [
        "We give these no advice. An array's tasks share one row.",
        Table(("Job", "User", "Why"), rows, ("User", "Why")),
    ]
    if rest := len(named) - len(rows):
        blocks.append(f"... and {rest:,} more (--format json lists all)")
    return Section("Left alone, by name", blocks)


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
