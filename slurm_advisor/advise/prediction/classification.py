"""What `classify` shows: the centres, every job's class, and how well the classes hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from slurm_advisor.advise.prediction.classes import CLASSES, Classes, expect, fit_classes
from slurm_advisor.advise.prediction.demand import (
    Demands,
    demands_of,
    levels_of,
    measured_rows,
    typical_mib_per_cpu,
)
from slurm_advisor.advise.prediction.fuzzy import Matrix, partition_coefficient
from slurm_advisor.model.advice import JobAdvice, JobClass
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import WHOLE_MEMORY, History
from slurm_advisor.model.job import Job, Request

_NAMES = tuple(JobClass)
_FEWEST_FOR_HALVES = 20


class Member(NamedTuple):
    job_id: str
    user: str
    name: str
    job_class: JobClass
    memberships: Sequence[float]  # in JobClass order
    confidence: float
    basis: Literal["measured", "like", "request"]


@dataclass(frozen=True, slots=True)
class Centre:
    job_class: JobClass
    levels: Sequence[float]
    fitted: bool  # False for the plain type of a class that no fitted centre is named for
    runs: int  # those nearest to it
    medians: dict[str, float | None]  # of those runs' Demands


@dataclass(frozen=True, slots=True)
class Quality:
    partition_coefficient: float  # over the three classes
    stability: float | None  # share of runs that fits on the earlier and later half class alike


@dataclass(frozen=True, slots=True)
class Classification:
    centres: tuple[Centre, ...]
    runs: tuple[Member, ...]  # finished and measured
    queued: tuple[Member, ...]  # pending or running
    unmeasured: int  # finished runs with no usage, which get no class
    quality: Quality | None


def classify(history: History, queue: Sequence[Job], cluster: Cluster) -> Classification:
    expected = expect(queue, history, cluster)
    queued = tuple(
        Member(
            *(job.job_id, job.user, job.name, _NAMES[shares.index(max(shares))], shares),
            confidence=confidence,
            basis="like" if like_runs else "request",
        )
        for job, shares, confidence, like_runs in zip(
            queue, *(column.tolist() for column in expected), strict=True
        )
    )
    rows = measured_rows(history)
    unmeasured = int(history["finished"].sum()) - len(rows)
    if not len(rows):
        return Classification((), (), queued, unmeasured, None)

    demands = demands_of(history, rows)
    levels = levels_of(demands, typical_mib_per_cpu(cluster))
    classes = fit_classes(levels)
    shares = classes.memberships(levels)
    labels = (history[column][rows].tolist() for column in ("job_id", "user", "name"))
    runs = tuple(
        Member(job_id, user, name, _NAMES[row.index(max(row))], row, max(row), "measured")
        for job_id, user, name, row in zip(*labels, shares.tolist(), strict=True)
    )
    in_time = levels[np.argsort(history["start_s"][rows], kind="stable")]
    quality = Quality(partition_coefficient(shares), _stability(in_time))
    return Classification(_centres(classes, levels, demands), runs, queued, unmeasured, quality)


def confidences_of(advised: Sequence[JobAdvice], history: History, cluster: Cluster) -> list[float]:
    jobs = [Job(job.job_id, 0, job.user, name=job.name) for job in advised]
    return [round(chance, 3) for chance in expect(jobs, history, cluster).confidence.tolist()]


def unfinished_jobs(history: History) -> list[Job]:
    """Return the jobs that were in the queue when a trace was taken."""
    return [
        Job(
            run.job_id,
            run.raw_id,
            run.user,
            name=run.name,
            request=Request(
                cpus=max(1, run.cpus),
                memory_per_node_mib=max(0, run.memory_mib),
                whole_memory=run.memory_mib == WHOLE_MEMORY,
            ),
        )
        for run in history.where(~history["finished"])
    ]


def _centres(classes: Classes, levels: Matrix, demands: Demands) -> tuple[Centre, ...]:
    def median(amounts: Matrix) -> float | None:
        known = amounts[np.isfinite(amounts)]
        return float(np.median(known)) if len(known) else None

    nearest = classes.cluster_memberships(levels).argmax(axis=1)
    centres = (
        Centre(
            _NAMES[name],
            classes.centres[at].tolist(),
            fitted=at < CLASSES,
            runs=int((nearest == at).sum()),
            medians={key: median(each[nearest == at]) for key, each in demands._asdict().items()},
        )
        for at, name in enumerate(classes.names.tolist())
    )
    return tuple(sorted(centres, key=lambda one: (_NAMES.index(one.job_class), one.levels[1])))


def _stability(levels: Matrix) -> float | None:
    if len(levels) < _FEWEST_FOR_HALVES:
        return None
    earlier, later = (
        fit_classes(half).memberships(levels).argmax(axis=1) for half in np.array_split(levels, 2)
    )
    return float((earlier == later).mean())
