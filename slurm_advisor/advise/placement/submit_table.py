"""Decide, before a job exists, which nodes it should be hinted to at submission."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.placement.newcomers import NodePrices, price_nodes
from slurm_advisor.advise.placement.prefer import hint_features
from slurm_advisor.advise.placement.room import is_awake, reserved_soon
from slurm_advisor.advise.prediction.classes import measured_rows, memberships, typical_mib_per_cpu
from slurm_advisor.compiled import Floats
from slurm_advisor.model.advice import JobClass
from slurm_advisor.model.cluster import Cluster, Node, Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.load import NodeLoad
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

MAX_IDENTICAL_JOBS = 5000
LIKE_MODULUS = 999_999_999_989  # a prime that leaves Lua's floating point exact
LENIENT_PREFER = "ignore_prefer_validation"
_RECENT_RUNS = 50_000
_OFFERS = 16  # for each partition and class
_SETTLING_S = 60  # a younger job may not show in what is measured
_UNLIMITED_MIB = 2**40


class Room(NamedTuple):
    feature: str  # the one that a hint names
    cpus: int
    memory_mib: int
    threads_per_core: int  # CPUs are handed out in multiples of this
    features: tuple[str, ...]  # to test a job's constraint against


class Offer(NamedTuple):
    """A job goes to the cheapest offer that has room for it."""

    partition: str
    job_class: JobClass
    node: int  # an index into Cluster.nodes
    cost: float
    cost_per_cpu: float  # added for each CPU of this class that is sent there


@dataclass(frozen=True, slots=True)
class SubmitTable:
    identical_jobs: Mapping[int, JobClass] = field(default_factory=dict)  # by `like_key`
    rooms: Mapping[int, Room] = field(default_factory=dict)  # by node
    offers: tuple[Offer, ...] = ()
    typical_mib_per_cpu: int = 0  # a job with no like is memory-bound if it asks for more
    default_mib_per_cpu: int = 0  # this and the next: what a job gets unasked; 0 if not set
    default_mib_per_node: int = 0


def like_key(user: str, name: str) -> int:
    """Digest a user and a job name without its digits, so that the table holds no user's text."""
    stem = name.encode("utf-8", "replace").translate(None, b"0123456789")
    return int.from_bytes(user.encode("utf-8", "replace") + b"/" + stem) % LIKE_MODULUS


def tolerates_hints(cluster: Cluster) -> bool:
    """Say whether Slurm accepts a job whose Prefer cannot be met, as when a feature has gone."""
    return LENIENT_PREFER in _setting(cluster, "SchedulerParameters").lower()


def submit_table(snapshot: Snapshot, history: History, settings: Settings) -> SubmitTable:
    cluster = snapshot.cluster
    rooms = _rooms(snapshot)
    partitions = _partitions_with_no_queue(snapshot, settings)
    if not (rooms and partitions and tolerates_hints(cluster)):
        return SubmitTable()
    running, identical_jobs = (
        [job for job in snapshot.jobs if job.allocation],
        _recent_identical_jobs(history),
    )
    classes = memberships([*running, *identical_jobs.values()], history, cluster)
    prices = price_nodes(cluster.nodes, *_loads(snapshot, running, classes), settings.placement)
    named = [list(JobClass)[at] for at in classes[len(running) :].argmax(axis=1).tolist()]
    offers = tuple(
        offer for partition in partitions for offer in _offers(cluster, partition, rooms, prices)
    )
    return SubmitTable(
        dict(zip(identical_jobs, named, strict=True)),
        {offer.node: rooms[offer.node] for offer in offers},
        offers,
        round(typical_mib_per_cpu(cluster)),
        _default_mib(cluster, "DefMemPerCPU") if cluster.scheduler.schedules_memory else 1,
        _default_mib(cluster, "DefMemPerNode"),
    )


def _loads(snapshot: Snapshot, running: list[Job], classes: Floats) -> tuple[Floats, Floats]:
    """Return the share of each node that each class is allocated, and the load as best known."""
    nodes = snapshot.cluster.nodes
    index = {node.name: at for at, node in enumerate(nodes)}
    settled, young = np.zeros((2, len(nodes), len(JobClass)))
    for job, shares in zip(running, classes, strict=False):
        into = young if snapshot.taken_s - (job.start_s or 0) < _SETTLING_S else settled
        for allocation in job.allocation:
            if (at := index.get(allocation.node)) is not None:
                into[at] += shares * allocation.cpus / nodes[at].cpus
    guessed = settled + young
    unknown = NodeLoad()
    loads = (node.load or unknown for node in nodes)
    measured = np.array([(load.cpu, load.memory, load.io) for load in loads], np.float64)
    for at, node in enumerate(nodes):
        if node.cpu_load is not None:  # a five-minute mean, so it gets only half the say
            guessed[at, 0] = (guessed[at, 0] + min(1, node.cpu_load / node.cpus)) / 2
    return settled + young, np.where(np.isnan(measured), guessed, np.fmax(measured, young))


def _recent_identical_jobs(history: History) -> dict[int, Job]:
    """Return a stand-in job for each like that has measured runs, the latest first."""
    rows = measured_rows(history)
    rows = rows[np.argsort(-history["start_s"][rows], kind="stable")[:_RECENT_RUNS]]
    runs = zip(history["user"][rows].tolist(), history["name"][rows].tolist(), strict=True)
    identical_jobs: dict[int, Job] = {}
    for user, name in dict.fromkeys(runs):
        if (key := like_key(user, name)) not in identical_jobs and len(
            identical_jobs
        ) < MAX_IDENTICAL_JOBS:
            identical_jobs[key] = Job("", 0, user, name=name)
    return identical_jobs


def _partitions_with_no_queue(snapshot: Snapshot, settings: Settings) -> list[Partition]:
    """Where jobs wait for nodes, the room is not a newcomer's, and a hint could only stall them."""
    waiting = (job for job in snapshot.jobs if job.reason in ("Resources", "Priority"))
    queued = {name for job in waiting if not job.allocation for name in job.partitions}
    return [
        partition
        for partition in snapshot.cluster.partitions
        if partition.up
        and partition.name not in queued
        and partition.name in (settings.partitions or (partition.name,))
        and not (partition.exclusive or partition.oversubscribed)
        and not snapshot.cluster.scheduler.whole_nodes
    ]


def _rooms(snapshot: Snapshot) -> dict[int, Room]:
    """Find the nodes that could start a job now."""
    cluster, reserved = snapshot.cluster, reserved_soon(snapshot)
    cpus: Counter[str] = Counter()
    memory_mib: Counter[str] = Counter()
    for allocation in (allocation for job in snapshot.jobs for allocation in job.allocation):
        cpus[allocation.node] += allocation.cpus
        memory_mib[allocation.node] += allocation.memory_mib
    # Slurm refuses some spellings of changeable features, so constrained jobs then get no hint.
    plain_features = not _setting(cluster, "NodeFeaturesPlugins")

    def room(node: Node, ours: list[str]) -> Room:
        counts_memory = cluster.scheduler.schedules_memory and node.memory_mib
        return Room(
            ours[0] if ours else "",
            node.cpus - cpus[node.name],
            node.memory_mib - memory_mib[node.name] if counts_memory else _UNLIMITED_MIB,
            node.threads_per_core if cluster.scheduler.whole_cores else 1,
            node.features if plain_features else (),
        )

    rooms = map(room, cluster.nodes, hint_features(cluster.nodes))
    return {
        at: room
        for at, (node, room) in enumerate(zip(cluster.nodes, rooms, strict=True))
        if is_awake(node) and node.name not in reserved
        if room.cpus > 0 and room.memory_mib > 0
    }


def _first_choices(partition: Partition, cluster: Cluster, rooms: Mapping[int, Room]) -> list[int]:
    """Keep to the lowest weight that has room, and to nodes without GPUs while any has room."""
    members, nodes = set(partition.nodes), cluster.nodes
    ranks = {
        at: (nodes[at].weight, nodes[at].gpus > 0) for at in rooms if nodes[at].name in members
    }
    best = min(ranks.values(), default=None)
    return [at for at, rank in ranks.items() if rank == best and rooms[at].feature]


def _offers(
    cluster: Cluster, partition: Partition, rooms: Mapping[int, Room], prices: NodePrices
) -> list[Offer]:
    nodes = np.array(_first_choices(partition, cluster, rooms), np.int64)
    return [
        Offer(partition.name, job_class, node, float(costs[node]), float(per_cpu[node]))
        for job_class, costs, per_cpu in zip(JobClass, *prices, strict=True)
        for node in nodes[costs[nodes].argsort(kind="stable")[:_OFFERS]].tolist()
    ]


def _setting(cluster: Cluster, key: str) -> str:
    value = next((value for name, value in cluster.config if name.lower() == key.lower()), "")
    return "" if value == "(null)" else value


def _default_mib(cluster: Cluster, key: str) -> int:
    value = _setting(cluster, key)
    return int(value) if value.isdecimal() else 0
