"""The changes that a job's owner could make."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from slurm_advisor.analysis.explain.explanation import Cause
from slurm_advisor.analysis.explain.partitions import gpu_nodes_to_avoid, other_partitions
from slurm_advisor.analysis.explain.preempted import preemption_risk
from slurm_advisor.analysis.explain.words import amount, duration
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.job import Job
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tables import UNLIMITED_S

_MOST_PARTITIONS = 8
_LAST = 1  # the priority that we assume where a change leaves it unknown


class JobEdit(NamedTuple):
    text: str
    command: str
    job: Job
    warning: str = ""


class Edits(NamedTuple):
    of_stops: dict[Cause, JobEdit]  # what lifts each stop that the job may have
    of_requests: list[list[JobEdit]]  # each kind as a list of steps, the mildest first

    def jobs(self) -> Iterator[Job]:
        for steps in (self.of_stops.values(), *self.of_requests):
            yield from (each.job for each in steps)


def edits_of(job: Job, snapshot: Snapshot, admission: Admission) -> Edits:
    cluster = snapshot.cluster
    others = islice(other_partitions(job, cluster, admission), _MOST_PARTITIONS)
    moves = ([_moved(job, each, cluster, admission)] for each in others)
    return Edits(dict(_of_stops(job, snapshot)), [*_of_requests(job), *moves])


def limited(job: Job, limit_s: int) -> JobEdit:
    text = f"Lower its time limit to {duration(limit_s)}, if that is enough for it to finish"
    return _edit(job, text, f"TimeLimit={limit_s // 60}", time_limit_s=limit_s)


def _edit(job: Job, text: str, setting: str, **fields: Any) -> JobEdit:
    """An edit costs the job our lift, and Slurm's reason is void after it."""
    ours = (job.site_factor or 0) * is_our_factor(job.site_factor)
    plain = replace(job, reason="", priority=job.priority - ours, site_factor=0)
    if ours:
        plain = replace(plain, partition_priorities=())
    command = shlex.join(["scontrol", "update", f"JobId={job.job_id}", *setting.split()])
    return JobEdit(text, command, replace(plain, **fields))


def _of_stops(job: Job, snapshot: Snapshot) -> Iterator[tuple[Cause, JobEdit]]:
    now_s = snapshot.taken_s
    if job.held:
        text = "Release it" if job.reason == "JobHeldUser" else "Have an administrator release it"
        freed = _edit(job, text, "", held=False, priority=_LAST, eligible_s=now_s)
        yield Cause.HOLD, freed._replace(command=shlex.join(["scontrol", "release", job.job_id]))
    if (job.eligible_s or 0) > now_s:
        yield Cause.BEGIN_TIME, _edit(job, "Drop the begin time", "StartTime=now", eligible_s=now_s)
    text = "Drop the dependency, if it needs nothing of those jobs"
    independent = _edit(job, text, "Dependency=", dependency="", eligible_s=now_s)
    if job.dependency:
        yield Cause.DEPENDENCY, independent
    partitions = [each for each in snapshot.cluster.partitions if each.name in job.partitions]
    longest_s = max((each.max_time_s or UNLIMITED_S for each in partitions), default=UNLIMITED_S)
    if job.reason == "DependencyNeverSatisfied":
        yield Cause.IMPOSSIBLE, independent
    elif (job.time_limit_s or 0) > longest_s:
        yield Cause.IMPOSSIBLE, limited(job, longest_s)


def _of_requests(job: Job) -> Iterator[list[JobEdit]]:
    request = job.request

    def asking(text: str, setting: str, **fields: Any) -> JobEdit:
        return _edit(job, text, setting, request=replace(request, **fields))

    for field, key, unit in (
        ("memory_per_node_mib", "MinMemoryNode", "node"),
        ("memory_per_cpu_mib", "MinMemoryCPU", "CPU"),
    ):
        # With GPUs the amount may come from --mem-per-gpu, which these keys do not change.
        sizes = [getattr(request, field) * quarters // 4 for quarters in (3, 2, 1)]
        text = f"Ask for {{}} a {unit}, if that is enough"
        yield [
            asking(text.format(amount("memory", mib)), f"{key}={mib}", **{field: mib})
            for mib in sizes
            if mib and not request.gpus
        ]
    if request.constraint:
        text = f"Drop the constraint {request.constraint}, if it can run without"
        yield [asking(text, "Features=", constraint="")]
    if request.required_nodes:
        yield [asking("Let Slurm choose its nodes", "ReqNodeList=", required_nodes=())]
    if request.excluded_nodes:
        yield [asking("Exclude no nodes", "ExcNodeList=", excluded_nodes=())]


def _moved(job: Job, partition: Partition, cluster: Cluster, admission: Admission) -> JobEdit:
    name, request = partition.name, job.request
    text, setting = f"Move it to partition {name}", f"Partition={name}"
    if avoided := gpu_nodes_to_avoid(job, partition, cluster):
        request = replace(request, excluded_nodes=(*request.excluded_nodes, *avoided))
        text += ", away from the nodes with GPUs"
        setting += f" ExcNodeList={fold(request.excluded_nodes)}"
    if partition.qos and partition.qos not in admission.job_limits:
        text += f", if the QOS {partition.qos} allows a job of this size and length"
    moved = {"partitions": (name,), "partition_priorities": (), "priority": _LAST}
    edit = _edit(job, text, setting, request=request, **moved)
    risk = preemption_risk(edit.job, cluster)
    return edit._replace(warning=risk and f"There {risk}")
