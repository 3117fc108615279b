"""The partitions that would take a job, and that suit it. One in doubt is left out."""

from collections.abc import Iterator
from dataclasses import replace

from slurm_advisor.formats.tres import parse_memory_mib
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.admission import Admission, JobLimits
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.job import Job, Request
from slurm_advisor.scheduler.partitions import PartitionChoice
from slurm_advisor.scheduler.tables import UNLIMITED_S
from slurm_advisor.scheduler.tres import BILLING, CPU, GPU, MEM, NODE, billing_of, tres_of

_NOT_FOR_ALL = ("allocnodes", "rootonly", "reqresv")  # we do not know where it was submitted


def other_partitions(job: Job, cluster: Cluster, admission: Admission) -> Iterator[Partition]:
    choice = PartitionChoice(cluster, Accounts(cluster))
    # A user's associations may each be for one partition. "" stands for all.
    associated = {
        each.partition
        for each in cluster.associations
        if (each.user, each.account) == (job.user, job.account)
    } or {""}
    for each in cluster.partitions:
        if each.name in (*job.partitions, *admission.closed) or each.oversubscribed:
            continue
        if (
            choice.usable_by(replace(job, partitions=(each.name,)))
            and (job.time_limit_s or UNLIMITED_S) <= (each.max_time_s or UNLIMITED_S)
            and not associated.isdisjoint({"", each.name})
            and _meets_settings(job, each, admission)
            and _is_within(admission.job_limits.get(each.qos, JobLimits()), job, each, cluster)
            and len(gpu_nodes_to_avoid(job, each, cluster)) < len(each.nodes)
        ):
            yield each


def gpu_nodes_to_avoid(job: Job, partition: Partition, cluster: Cluster) -> list[str]:
    """A job that asks for no GPU would keep them idle. Where all nodes have some, it must."""
    with_gpus = {node.name for node in cluster.nodes if node.gpus}
    if job.request.gpus or job.request.shards or len(with_gpus) == len(cluster.nodes):
        return []
    return [name for name in partition.nodes if name in with_gpus]


def _meets_settings(job: Job, partition: Partition, admission: Admission) -> bool:
    settings, tres = {key.lower(): value for key, value in partition.settings}, _tres(job.request)
    groups = settings.get("allowgroups")
    memory_mib = {"maxmempernode": tres[MEM] / tres[NODE], "maxmempercpu": tres[MEM] / tres[CPU]}
    return not (
        any(key in settings for key in _NOT_FOR_ALL)
        or (job.user == "root" and "disablerootjobs" in settings)
        or (groups and admission.groups.isdisjoint(groups.split(",")))
        or any(
            mib > parse_memory_mib(settings[k]) for k, mib in memory_mib.items() if k in settings
        )
    )


def _is_within(limits: JobLimits, job: Job, partition: Partition, cluster: Cluster) -> bool:
    tres = _tres(job.request)
    tres[BILLING] = billing_of(tres, partition, cluster.scheduler)
    return (
        (job.time_limit_s or UNLIMITED_S) <= (limits.wall_s or UNLIMITED_S)
        and all(tres.get(name, 0) <= most for name, most in limits.most)
        and all(tres.get(name, 0) <= most * tres[NODE] for name, most in limits.most_per_node)
        and all(tres.get(name, 0) >= least for name, least in limits.least)
    )


def _tres(request: Request) -> dict[str, float]:
    memory_mib = request.memory_per_node_mib * request.nodes
    memory_mib += request.memory_per_cpu_mib * request.cpus
    tres = tres_of(request.cpus, memory_mib, request.nodes, request.gpus)
    return tres | {f"{GPU}:{request.gpu_type.lower()}": request.gpus}
