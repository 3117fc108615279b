"""Name the room that stays idle while jobs wait. This needs no plan, so `doctor` asks too."""

from collections import Counter
from collections.abc import Iterator

from slurm_advisor.model.cluster import Node
from slurm_advisor.model.coverage.reasons import THROTTLE, limit_named, reason_word
from slurm_advisor.model.holding import jobs_on_nodes
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.loans import IdleRoom
from slurm_advisor.model.snapshot import Snapshot

_ASLEEP = frozenset({"powered_down", "powering_up"})
_MOST_NAMED = 3


def is_asleep(node: Node) -> bool:
    return not _ASLEEP.isdisjoint(node.flags)


def waits_at_cap(job: Job) -> bool:
    """Go by Slurm's own word."""
    return job.state is JobState.PENDING and limit_named(job.reason) not in (None, THROTTLE)


def idle_room(snapshot: Snapshot) -> IdleRoom:
    """A partition sits idle if half of its CPUs do, on nodes for which no job waits."""
    capped = list(filter(waits_at_cap, snapshot.jobs))
    queued = [
        job
        for job in snapshot.jobs
        if job.state is JobState.PENDING and reason_word(job.reason) in ("Priority", "Resources")
    ]
    if snapshot.partial_view or not (capped or queued):
        return IdleRoom()
    partitions, nodes = snapshot.cluster.partitions, {n.name: n for n in snapshot.cluster.nodes}

    def nodes_of(jobs: list[Job]) -> set[str]:
        names = {name for job in jobs for name in job.partitions}
        return {node for each in partitions if each.name in names for node in each.nodes}

    cpus, gpus = _idle_by_node(snapshot)
    near, unused = nodes_of(capped) & nodes.keys(), []
    wanted = near | nodes_of(queued)
    for each in partitions if queued else ():
        idle = sum(cpus[name] for name in each.nodes if name not in wanted)
        total = sum(nodes[name].cpus for name in each.nodes if name in nodes)
        if each.up and idle and 2 * idle >= total:
            unused.append((each.name, idle, total))
    return IdleRoom(
        capped_jobs=_count(capped),
        idle_cpus=sum(cpus[name] for name in near),
        cpus=sum(nodes[name].cpus for name in near),
        idle_gpus=sum(gpus[name] for name in near),
        gpus=sum(nodes[name].gpus for name in near),
        idle_partitions=tuple(sorted(unused, key=lambda each: -each[1])),
        queued_jobs=_count(queued),
    )


def in_words(room: IdleRoom) -> Iterator[str]:
    if room.capped_jobs:
        jobs = "1 job waits" if room.capped_jobs == 1 else f"{room.capped_jobs:,} jobs wait"
        gpus = f" and {room.idle_gpus:,} of {room.gpus:,} GPUs" * bool(room.gpus)
        yield f"{jobs} at caps, while {room.idle_cpus:,} of {room.cpus:,} CPUs{gpus} are idle."
    others = "1 job queues" if room.queued_jobs == 1 else f"{room.queued_jobs:,} jobs queue"
    for name, idle, total in room.idle_partitions[:_MOST_NAMED]:
        yield f"Partition {name} has {idle:,} of {total:,} CPUs idle, while {others} in others."


def _count(jobs: list[Job]) -> int:
    return sum(job.array.count if job.array else 1 for job in jobs)


def _idle_by_node(snapshot: Snapshot) -> tuple[Counter[str], Counter[str]]:
    now_s, cluster = snapshot.taken_s, snapshot.cluster
    reserved = {n for r in cluster.reservations if r.start_s <= now_s < r.end_s for n in r.nodes}
    ready = [n for n in cluster.nodes if n.usable and not is_asleep(n) and n.name not in reserved]
    cpus, gpus = Counter({n.name: n.cpus for n in ready}), Counter({n.name: n.gpus for n in ready})
    for job in jobs_on_nodes(snapshot):
        for part in job.allocation:
            cpus[part.node] -= part.cpus
            gpus[part.node] -= part.gpus
    return +cpus, +gpus
