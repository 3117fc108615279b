"""Which nodes a hint should keep away from."""

from collections.abc import Collection

from slurm_advisor.advise.placement.hardware import ASLEEP
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.job import JobState
from slurm_advisor.model.snapshot import Snapshot

_RESERVED_SOON_S = 3600


def is_awake(node: Node) -> bool:
    return node.usable and ASLEEP.isdisjoint(node.flags)


def reserved_soon(snapshot: Snapshot) -> set[str]:
    return {
        name
        for reservation in snapshot.cluster.reservations
        if reservation.start_s - _RESERVED_SOON_S <= snapshot.taken_s < reservation.end_s
        for name in reservation.nodes
    }


def wide_jobs_wait(snapshot: Snapshot, starting: Collection[str] = ()) -> set[str]:
    """Name the partitions where a job waits that needs several nodes, or over half of one."""
    cluster = snapshot.cluster
    cpus = {node.name: node.cpus for node in cluster.nodes}
    narrow = {
        partition.name: 0
        if partition.exclusive
        else min(map(cpus.__getitem__, partition.nodes)) / 2
        for partition in cluster.partitions
        if partition.nodes
    }
    return {
        name
        for job in snapshot.jobs
        if job.state is JobState.PENDING and not job.held and job.job_id not in starting
        for name in job.partitions
        if job.request.exclusive or job.request.nodes > 1 or job.request.cpus > narrow.get(name, 0)
    }
