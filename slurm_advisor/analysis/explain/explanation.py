"""What `explain` answers. The fields are those of its JSON."""

from dataclasses import dataclass
from enum import StrEnum

from slurm_advisor.analysis.explain.estimate import Estimate
from slurm_advisor.cluster.store.delays import Delay


class Cause(StrEnum):
    NONE = ""  # it does not wait
    PRIORITY = "priority"
    RESOURCES = "resources"
    STARTING = "starting"
    DEPENDENCY = "dependency"
    BEGIN_TIME = "begin_time"
    HOLD = "hold"
    LIMIT = "limit"
    RESERVATION = "reservation"
    NODES_DOWN = "nodes_down"
    PARTITION_DOWN = "partition_down"
    IMPOSSIBLE = "impossible"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Shortage:
    resource: str  # cpus, memory, gpus, nodes, licence or limit
    text: str


@dataclass(frozen=True, slots=True)
class Rival:
    job_id: str
    user: str
    tasks: int
    cpus: int
    limit_s: int | None
    lifted: bool  # ahead only by our advice


@dataclass(frozen=True, slots=True)
class Suggestion:
    text: str
    command: str
    starts_now: bool = False
    estimate: Estimate | None = None  # after the change, if it would still wait
    warning: str = ""
    refusal: str = ""  # of an alternative: why the job could then never start
    end_s: int | None = None


@dataclass(frozen=True, slots=True)
class PastRuns:
    """Of the same user and job name."""

    runs: int
    same_size: bool  # they had as many CPUs
    median_s: int | None
    longest_s: int | None
    most_memory_mib: int | None  # over all its tasks
    timed_out: int
    out_of_memory: int


@dataclass(frozen=True, slots=True)
class Asked:
    """A script as Slurm would take it, with the site's defaults."""

    script: str
    partitions: tuple[str, ...]
    account: str
    qos: str
    limit_s: int | None
    cpus: int
    nodes: int  # at least
    gpus: int
    memory_mib: int  # 0 for all of its nodes'
    tasks: int  # of its array
    text: str


@dataclass(frozen=True, slots=True)
class PriorityPart:
    name: str
    points: int | None = None  # None for what orders jobs with no points
    ahead_points: int | None = None  # the median of the jobs ahead
    decides_against: int = 0  # jobs and tasks


@dataclass(frozen=True, slots=True)
class Recovery:
    at_s: int | None
    text: str


@dataclass(frozen=True, slots=True)
class Priority:
    points: int
    parts: tuple[PriorityPart, ...]
    ahead_points: int | None = None
    decides: str = ""  # the part that does so against most jobs
    summary: str = ""
    recovery: Recovery | None = None  # where fair-share decides against any


@dataclass(frozen=True, slots=True)
class PreemptedRun:
    at_s: int
    ran_s: int


@dataclass(frozen=True, slots=True)
class Explanation:
    job_id: str
    taken_s: int
    state: str  # pending, running, other, ended or unsubmitted
    user: str
    name: str
    summary: str
    cause: Cause = Cause.NONE
    slurm_reason: str = ""
    never: bool = False  # as it stands
    short: tuple[Shortage, ...] = ()
    jobs_ahead: int | None = None
    ahead: tuple[Rival, ...] = ()
    estimate: Estimate | None = None
    advisor: tuple[str, ...] = ()
    delay: Delay | None = None  # against Slurm alone
    suggestions: tuple[Suggestion, ...] = ()
    notes: tuple[str, ...] = ()
    partial_view: str = ""
    warnings: tuple[str, ...] = ()
    priority: Priority | None = None
    preempted: tuple[PreemptedRun, ...] = ()
    end_s: int | None = None  # by its past runs, or else by its time limit
    past_runs: PastRuns | None = None
    asked: Asked | None = None
    alternatives: tuple[Suggestion, ...] = ()


@dataclass(frozen=True, slots=True)
class JobGroup:
    job_ids: tuple[str, ...]  # by priority; the rest is about the first
    tasks: int
    partition: str
    qos: str
    cause: Cause
    summary: str
    never: bool
    estimate: Estimate | None


@dataclass(frozen=True, slots=True)
class UserSummary:
    user: str
    taken_s: int
    running: int
    pending: int  # every task of an array counts
    never: int
    groups: tuple[JobGroup, ...]
    partial_view: str = ""
    warnings: tuple[str, ...] = ()
