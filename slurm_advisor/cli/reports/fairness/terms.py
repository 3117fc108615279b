"""What a fairness report calls each figure, how it spells it, and what it means."""

from collections.abc import Callable
from typing import NamedTuple

from slurm_advisor.analysis.fairness.gpus import IDLE
from slurm_advisor.analysis.fairness.like import LEAST_COMPARED_JOBS
from slurm_advisor.analysis.fairness.owner_figures import OwnerFigures
from slurm_advisor.cli.reports.blocks import Cell, figure
from slurm_advisor.cli.reports.text import span

count, index, times = "{:,}".format, "{:.2f}".format, "{:,.1f}x".format


def percent(part: float) -> str:
    return f"{part:.1%}" if 0 < part < 0.0995 else f"{part:.0%}"


def amount(value: float) -> str:
    if 0 < value < 0.001:
        return "<0.001"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def hours(seconds: float) -> str:
    return amount(seconds / 3600)


def gibibytes(mib: float) -> str:
    return f"{amount(mib / 1024)} GiB"


def name_of(owner: OwnerFigures) -> str:
    return owner.name or "(none)"


class Comparison(NamedTuple):
    jobs: int
    wait_s: float
    like_wait_s: float
    ratio: float

    @property
    def few(self) -> bool:
        return self.jobs < LEAST_COMPARED_JOBS


def comparison_of(owner: OwnerFigures) -> Comparison | None:
    """Return the one to tell: the wider, if there is one, but that of the finding if starved."""
    figures = owner.compared_jobs, owner.compared_wait_s, owner.like_wait_s, owner.like_ratio
    if owner.wider_jobs and owner.verdict != "starved":
        figures = owner.wider_jobs, owner.wider_wait_s, owner.wider_like_wait_s, owner.wider_ratio
    jobs, *rest = figures
    return Comparison(figures[0], *(each or 0 for each in rest)) if jobs else None


class Field(NamedTuple):
    header: str  # in a table
    label: str  # on a user's page
    spell: Callable[[float], str]


FIELDS = {
    "jobs": Field("Jobs", "Jobs started", count),
    "still_waiting": Field("Waiting", "Still waiting", count),
    "cpu_hours": Field("CPU h", "CPU hours", amount),
    "gpu_hours": Field("GPU h", "GPU hours", amount),
    "shard_hours": Field("Shard h", "Hours of GPU shards", amount),
    "charged_hours": Field("Charged h", "Hours charged", amount),
    "share_used": Field("Used", "Share used", percent),
    "share_granted": Field("Granted", "Share granted", percent),
    "share_charged": Field("Fair-share use", "Fair-share use today", percent),
    "mean_wait_s": Field("Mean wait", "Mean wait", span),
    "median_wait_s": Field("Median", "Median wait", span),
    "p95_wait_s": Field("95th", "95th percentile wait", span),
    "still_waiting_mean_s": Field("Mean so far", "Mean wait so far", span),
    "still_waiting_longest_s": Field("Longest so far", "Longest wait so far", span),
    "waited_s": Field("Hours waited", "Hours waited", hours),
    "like_ratio": Field("Vs like", "Against like jobs", times),
    "wider_ratio": Field("Vs roughly like", "Against roughly like jobs", times),
    "mean_bounded_slowdown": Field("Slowdown", "Mean slowdown", amount),
    "normalised_wait": Field("Wait per CPU h", "Hours waited per CPU hour", amount),
    "limit_used": Field("Time used", "Time limit used", percent),
    "memory_used": Field("Memory used", "Memory request used", percent),
    "at_own_limit": Field("At own limit", "Wait at their own limit", percent),
    "at_shared_limit": Field("At shared limit", "Wait at a shared limit", percent),
    "behind_own": Field("Behind own", "Wait behind own jobs", percent),
    "behind_others": Field("Behind others", "Wait behind others", percent),
    "measured_gpu_hours": Field("Measured GPU h", "GPU hours measured", amount),
    "idle_gpu_hours": Field("Idle GPU h", "GPU hours idle", amount),
    "gpu_utilization": Field("Utilization", "GPU utilization", percent),
    "gpu_memory_mib": Field("Memory per GPU", "Memory used per GPU", gibibytes),
}

_LIMITS = (
    "At a limit: one more job would have passed a cap. An own limit is the user's, or an array's "
    "throttle. A shared one is an account's, or that of a whole QOS. The chief limit is the one "
    "at which they stood longest."
)
_IDLE = (
    f"Idle GPU hours: those of runs that used their GPUs under {IDLE:.0%}. Only runs whose use "
    "Slurm measured count. Utilization and memory are each run's peak, averaged over GPU hours."
)
_BEHIND = (
    "Behind: each second in which a job, or a larger one ahead of it, lacked room is shared among "
    "those whose jobs then ran on nodes that it could use."
)
# By the field, or other thing shown, that needs it.
TERMS = {
    "mean_wait_s": (
        "Wait: from when a job was eligible to its start, over the jobs that started in the "
        "period. 95th percentile: 19 jobs in 20 waited no longer."
    ),
    "still_waiting": "Waiting: jobs, and tasks of arrays, still in the queue at the period's end.",
    "like_ratio": (
        "Like jobs: other people's, of about the same size and time limit, in the same partition "
        "and week. 2.0x is twice their wait, with 5 minutes added to both. A figure marked as in "
        "'0.1x? (4 of 12)' rests on too few of the jobs to judge by."
    ),
    "wider_ratio": (
        "Roughly like jobs: where like jobs are too few, those of any time limit stand in, then of "
        "any week, size and partition."
    ),
    "shard_hours": "Shards: parts of a GPU that jobs share. They are not among the GPU hours.",
    "charged_hours": (
        "Hours charged: run time times the billing that Slurm gives a job for its CPUs, memory and "
        "GPUs, and times the usage factor of its QOS."
    ),
    "share_used": "Share used: the part of all {usage} in the period.",
    "share_granted": "Share granted: the part of the cluster that the tree of shares gives.",
    "share_charged": "Fair-share use: the part of Slurm's decayed usage today, as sshare has it.",
    "mean_bounded_slowdown": "Slowdown: a job's wait plus run time, over its run time. 1 is best.",
    "limit_used": "Time used: the median job's run time, as a part of its time limit.",
    "memory_used": "Memory used: the median job's peak, as a part of its request.",
    "workload_class": "Class: what the largest runs demand most, of CPU, memory and disk (io).",
    "verdict": (
        "Hog: used far more than their share. Starved: waited far longer than like jobs, time "
        "after time. A site may well intend either."
    ),
    "at_own_limit": _LIMITS,
    "at_shared_limit": _LIMITS,
    "behind_own": _BEHIND,
    "behind_others": _BEHIND,
    "waited_s": (
        "Hours waited: by all their jobs within the period, also those still waiting or cancelled. "
        "Behind nobody: their jobs had room, or the nodes were out of service."
    ),
    "gpu_utilization": _IDLE,
    "idle_gpu_hours": _IDLE,
}
EVENNESS = (
    "Jain's index and Gini: how evenly users were served, by the part of their time in the system "
    "that was running rather than waiting. ROA-CONS factor, from the paper of that name: how far "
    "users' waits per CPU hour lie apart. It grows with the number of users."
)


def cell_of(owner: OwnerFigures, field: str) -> Cell:
    cell = figure(getattr(owner, field), FIELDS[field].spell)
    if field == "like_ratio" and owner.like_ratio_is_weak:
        basis = f"{owner.compared_jobs:,} of {owner.comparable_jobs:,}"
        return cell._replace(text=f"{cell.text}? ({basis})")
    return cell


def usage_in_words(weighted: bool) -> str:
    return "that Slurm charged" if weighted else "CPU time"


def terms_of(fields: set[str], weighted: bool) -> list[str]:
    usage = usage_in_words(weighted)
    if "wider_ratio" in fields:
        fields = fields | {"like_ratio"}
    return list(dict.fromkeys(t.format(usage=usage) for f, t in TERMS.items() if f in fields))
