"""The priority that Slurm would give jobs that have not waited yet."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import cast

import numpy as np

from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Cluster, Scheduler
from slurm_advisor.model.job import Job
from slurm_advisor.model.priority import PriorityParts
from slurm_advisor.scheduler.fixed_priority import fixed_priorities
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.tables import JOB, UNLIMITED_S
from slurm_advisor.scheduler.workload import Workload

_LAST = 1  # Slurm gives no less to a job that is not held
_WEIGHTS = ("weight_association", "weight_size", "weight_partition", "weight_qos", "weight_tres")


def as_newcomers(
    jobs: Sequence[Job], cluster: Cluster, never: Never
) -> tuple[list[Job], list[PriorityParts]]:
    """Give each job its priority with no points for age. The parts are the first job's."""
    places = [(job, name) for job in jobs for name in job.partitions]
    if not (cluster.scheduler.multifactor and cluster.nodes and places):
        return [replace(job, priority=_LAST, partition_priorities=()) for job in jobs], []
    rows, weight = iter(_points(places, cluster, never)), weights_of(cluster.scheduler).fair_share
    found, parts = list[Job](), list[PriorityParts]()
    for job in jobs:
        priorities, fair_share = {}, weight * job.fair_share
        for name, (association, *others) in zip(job.partitions, rows, strict=False):
            points = association, fair_share, *others
            priorities[name] = max(_LAST, int(sum(points)) - job.nice + (job.site_factor or 0))
            if not found:
                parts.append(PriorityParts(job.raw_id, priorities[name], 0, *map(round, points)))
        several = tuple(priorities.items()) if len(priorities) > 1 else ()
        best = max(priorities.values(), default=_LAST)
        found.append(replace(job, priority=best, partition_priorities=several))
    return found, parts


def _as_asked(job: Job) -> Job:
    """Slurm gives no points for the rest of the nodes that a job takes whole."""
    return replace(job, request=replace(job.request, exclusive=False))


def _points(places: list[tuple[Job, str]], cluster: Cluster, never: Never) -> list[list[float]]:
    """Return a row for each job in each of its partitions, with a column for each weight."""
    jobs, rows = [job for job, _ in places], np.zeros(len(places), JOB)
    rows["first_candidate"] = rows["user"] = np.arange(len(rows))
    rows["cpus"], rows["nodes"] = np.array([(j.request.cpus, j.request.nodes) for j in jobs]).T
    rows["limit_s"] = [job.time_limit_s or UNLIMITED_S for job in jobs]
    index = {each.name: at for at, each in enumerate(cluster.partitions)}
    partitions = {"partition": np.array([index[name] for _, name in places])}
    best = map(Accounts(cluster).best_qos, (job.qos for job in jobs))
    workload = SimpleNamespace(  # as much of one as a priority depends on
        cluster=cluster,
        jobs=rows,
        machine=SimpleNamespace(candidate_partitions=partitions),
        candidate_tres=[never.tres(_as_asked(job), name) for job, name in places],
        users=[(job.user, job.account) for job in jobs],
        qos=np.array([cluster.qos.index(qos) if qos else len(cluster.qos) for qos in best]),
        nices=0,
    )
    unweighted = replace(cluster.scheduler, **{key: getattr(Scheduler(), key) for key in _WEIGHTS})
    alone = (replace(unweighted, **{key: getattr(cluster.scheduler, key)}) for key in _WEIGHTS)
    points: list[list[float]] = np.array(
        [fixed_priorities(cast(Workload, workload), each) for each in alone]
    ).T.tolist()
    return points
