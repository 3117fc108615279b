"""How busy each partition was and how long its jobs waited, and the longest single waits."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import PeriodRuns, grouped
from slurm_advisor.replay.waiting.account import Waiting
from slurm_advisor.replay.waiting.sweep import CAUSES
from slurm_advisor.scheduler.tables import CPUS, GPUS

_LONGEST, _OF_ONE_USER = 10, 2


class PartitionFigures(NamedTuple):
    partition: str
    jobs: int  # that started
    utilization: float | None  # of its nodes' CPU time, by everyone's jobs in it
    gpu_utilization: float | None
    mean_wait_s: float | None
    p95_wait_s: float | None
    max_wait_s: float | None


class LongWait(NamedTuple):
    job_id: str | None
    user: str
    partition: str
    cpus: int
    wait_s: float
    still_waiting: bool
    cause: str | None  # of most of it


def by_partition(jobs: PeriodRuns, waiting: Waiting) -> list[PartitionFigures]:
    """Those with the most jobs come first. A job counts in the partition where it ran."""
    recorded, found = waiting.recorded, []
    ran = np.flatnonzero(jobs.among & (jobs.started | (jobs.ran_s > 0)))
    for rows in grouped(ran, jobs.partitions.of_job[ran]):
        name, own = jobs.partitions.names[jobs.partitions.of_job[rows[0]]], rows[jobs.chosen[rows]]
        sizes = recorded.inside[recorded.partitions[rows[0]]] @ recorded.node_amounts
        cpu, gpu = (
            float(jobs.ran_s[rows] @ asked[rows] / size / (jobs.until_s - jobs.since_s))
            if size
            else None
            for asked, size in ((jobs.cpus, sizes[CPUS]), (jobs.gpus, sizes[GPUS]))
        )
        waits_s = jobs.wait_s[own[jobs.timed[own]]]
        mean_s = p95_s = max_s = None
        if len(waits_s):
            mean_s, (p95_s, max_s) = float(waits_s.mean()), np.quantile(waits_s, (0.95, 1)).tolist()
        if len(own):
            started = int(jobs.started[own].sum())
            found.append(PartitionFigures(name, started, cpu, gpu, mean_s, p95_s, max_s))
    return sorted(found, key=lambda each: (-each.jobs, each.partition))


def longest_waits(jobs: PeriodRuns, waiting: Waiting, labels: Sequence[str]) -> list[LongWait]:
    """Take only a few of each user's, or one array would fill the list. `labels` go by user."""
    waits_s = np.fmax(jobs.wait_s, jobs.so_far_s)
    rows = np.flatnonzero(jobs.chosen & (waits_s > 0))
    most = _LONGEST if jobs.scope.user is not None else _OF_ONE_USER
    found, listed, ids = [], Counter[int](), jobs.history["job_id"]
    ties = groupby(rows[(-waits_s[rows]).argsort()].tolist(), waits_s.__getitem__)
    for row in (row for _, tie in ties for row in sorted(tie, key=ids.__getitem__)):
        listed[user := int(jobs.users.of_job[row])] += 1
        if listed[user] > most:
            continue
        by_cause_s = waiting.by_cause(waiting.looks["row"] == row)
        cause = max(CAUSES, key=by_cause_s.__getitem__) if any(by_cause_s.values()) else None
        # The forms of a dump spell an array's unstarted tasks differently, so name the array.
        job = (
            ids[row].partition("_[")[0],
            labels[user],
            jobs.history["partition"][row],
        )
        sizes = int(jobs.cpus[row]), float(waits_s[row])
        found.append(LongWait(*job, *sizes, bool(jobs.waiting[row]), cause))
        if len(found) == _LONGEST:
            break
    return found
