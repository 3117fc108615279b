"""What `classify` prints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from slurm_advisor.advise.prediction.classification import Centre, Classification, Member, Quality
from slurm_advisor.cli.reports.terminal import (
    counted,
    print_heading,
    print_json,
    print_table,
    print_text,
)
from slurm_advisor.model.advice import JobClass

_LISTED_JOBS = 20
_LISTED_NAMES = 5
_BASES = {"like": "its like in the history", "request": "its request alone"}
# By field of Demands: the heading, the unit and the form.
_MEDIANS = {
    "cpu_share": ("CPU use", 1, "{:.0%}"),
    "memory_mib_per_cpu": ("MiB", 1, "{:,.0f}"),
    "io_bytes_per_cpu_s": ("I/O MB/s", 1e6, "{:,.1f}"),
    "page_faults_per_cpu_s": ("faults/ms", 1e3, "{:,.1f}"),
    "cache_misses_per_cpu_s": ("misses/ms", 1e3, "{:,.0f}"),
}


def print_classes(found: Classification, output_format: str) -> None:
    if output_format == "json":
        print_json(_document(found))
        return
    left_out = f"; {found.unmeasured:,} more have no usage figures" if found.unmeasured else ""
    print_text(f"Classes of {counted(len(found.runs), 'measured run')}{left_out}.")
    if found.quality:
        _print_centres(found.centres)
        _print_members(found.runs)
        _print_quality(found.quality)
    if found.queued:
        print_heading("In the queue")
        print_table(
            ("job", "user", "name", "class", "confidence", "judged by"),
            (
                (*job[:3], job.job_class.value, f"{job.confidence:.0%}", _BASES[job.basis])
                for job in found.queued
            ),
            right=("confidence",),
            most=_LISTED_JOBS,
        )


def _document(found: Classification) -> dict[str, object]:
    def by_class(values: Sequence[float]) -> dict[str, float]:
        return {name.value: round(value, 6) for name, value in zip(JobClass, values, strict=True)}

    return {
        "measured": len(found.runs),
        "unmeasured": found.unmeasured,
        "centres": [
            {
                "class": centre.job_class.value,
                "levels": by_class(centre.levels),
                "fitted": centre.fitted,
                "runs": centre.runs,
                "medians": centre.medians,
            }
            for centre in found.centres
        ],
        "quality": asdict(found.quality) if found.quality else None,
        "jobs": [
            {
                "job_id": job.job_id,
                "user": job.user,
                "name": job.name,
                "class": job.job_class.value,
                "memberships": by_class(job.memberships),
                "confidence": round(job.confidence, 3),
                "basis": job.basis,
            }
            for job in (*found.runs, *found.queued)
        ],
    }


def _print_centres(centres: Sequence[Centre]) -> None:
    def cell(centre: Centre, key: str) -> str:
        _, unit, form = _MEDIANS[key]
        median = centre.medians[key]
        return "-" if median is None else form.format(median / unit)

    keys = [key for key in _MEDIANS if any(c.medians[key] is not None for c in centres)]
    figures = ("runs", *(_MEDIANS[key][0] for key in keys))
    print_heading("Centres, with the median use per CPU of the runs nearest to each")
    print_table(
        ("class", "levels: cpu, memory, io", *figures),
        (
            (
                centre.job_class.value + ("" if centre.fitted else " (not fitted)"),
                ", ".join(f"{level:.2f}" for level in centre.levels),
                f"{centre.runs:,}",
                *(cell(centre, key) for key in keys),
            )
            for centre in centres
            if centre.runs
        ),
        right=figures,
    )
    if "io_bytes_per_cpu_s" not in keys:
        print_text("No run has I/O figures, so none can be found I/O-bound.", colour="yellow")


def _print_members(runs: Sequence[Member]) -> None:
    def row(job_class: JobClass) -> tuple[str, ...]:
        kinds = Counter((run.user, run.name) for run in runs if run.job_class is job_class)
        commonest = (
            f"{f'{user}/{name}'.strip('/')[:40] or '?'} ({count:,})"
            for (user, name), count in kinds.most_common(_LISTED_NAMES)
        )
        share = f"{kinds.total() / len(runs):.0%}"
        return job_class.value, f"{kinds.total():,}", share, ", ".join(commonest)

    print_heading("Members")
    print_table(
        ("class", "runs", "share", "commonest, as user/name"),
        map(row, JobClass),
        right=("runs", "share"),
    )


def _print_quality(quality: Quality) -> None:
    print_heading("Quality")
    print_text(
        f"Partition coefficient {quality.partition_coefficient:.2f}"
        " (1 is sharp, 0.33 is no structure)."
    )
    if quality.stability is not None:
        print_text(
            f"Fits on the earlier and the later half give {quality.stability:.0%} of the runs"
            " the same class."
        )
