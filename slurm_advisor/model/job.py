"""A job in the live queue."""

import re
from dataclasses import dataclass
from enum import StrEnum


class JobState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"  # holds resources: also configuring and completing
    OTHER = "other"  # suspended, or a state that we do not know; never advised


@dataclass(frozen=True, slots=True)
class Request:
    """What a job, or one task of an array, asks for."""

    cpus: int = 1  # over all nodes
    nodes: int = 1
    spreads: bool = False  # Slurm may use more than `nodes` nodes, as for a bare --ntasks
    cpus_per_task: int = 1
    memory_per_node_mib: int = 0  # --mem, and --mem-per-gpu times the GPUs of a node
    memory_per_cpu_mib: int = 0
    whole_memory: bool = False  # --mem=0
    gpus: int = 0  # over all nodes
    gpu_type: str = ""
    exclusive: bool = False
    constraint: str = ""  # the user's own, never our hint
    required_nodes: tuple[str, ...] = ()
    excluded_nodes: tuple[str, ...] = ()
    licenses: tuple[tuple[str, int], ...] = ()
    unmodelled: str = ""  # in words, a part that the fields above cannot hold: "GRES fpga"
    shards: int = 0  # on each node; also MPS


@dataclass(frozen=True, slots=True)
class NodeAllocation:
    """The part of one node that a running job holds."""

    node: str
    cpus: int
    memory_mib: int = 0
    gpus: int = 0
    gres: tuple[tuple[str, int], ...] = ()  # as on a node
    shared_gpus: tuple[int, ...] = ()  # the GPUs that its shards lie on, where Slurm says


@dataclass(frozen=True, slots=True)
class ArrayTasks:
    """The tasks of an array that one of Slurm's records stands for."""

    array_id: int
    first_tasks: tuple[int, ...]  # the lowest task ids, 64 at most
    count: int = 1
    throttle: int = 0  # most tasks of the array that may run at once; 0 for no bound
    split: bool = False  # one task with a record of its own, not the array's remainder


@dataclass(frozen=True, slots=True)
class Job:
    job_id: str  # as squeue shows it: 12, 12_3, 12_[4-99%5], 90+1
    raw_id: int
    user: str
    state: JobState = JobState.PENDING
    request: Request = Request()
    partitions: tuple[str, ...] = ()
    account: str = ""
    qos: str = ""  # from 24.11 a pending job may have several: high,normal
    name: str = ""
    reason: str = ""  # Slurm's word for why it waits: Priority, QOSMaxJobsPerUserLimit
    submit_s: int = 0
    eligible_s: int | None = None  # None while held or dependent; a begin time lies ahead
    start_s: int | None = None  # of a running job
    time_limit_s: int | None = None  # None for no limit
    time_min_s: int | None = None
    priority: int = 0  # as Slurm has it, site factor included; the highest of its partitions
    partition_priorities: tuple[tuple[str, int], ...] = ()  # of a multi-partition job
    priority_set_directly: bool = False  # someone wrote Priority=
    site_factor: int | None = 0  # None where Slurm hides it
    nice: int = 0
    fair_share: float = 0.0  # Slurm's factor for its association: 1 is the least served
    prefer: str = ""
    held: bool = False
    dependency: str = ""  # what is still unmet, as Slurm spells it
    reservation: str = ""
    restarts: int = 0
    heterogeneous: bool = False
    array: ArrayTasks | None = None
    allocation: tuple[NodeAllocation, ...] = ()
    deadline_s: int | None = None  # Slurm cancels it once it could no longer end by then
    cron: bool = False  # scrontab's
    requeue: bool = True  # Slurm would requeue it, and not kill it, for a preemptor


def stem_of(name: str) -> str:
    """Return what the names of a series of jobs share."""
    return re.sub(r"\d+", "", name)
