"""The machines and the site's rules."""

from dataclasses import dataclass

from slurm_advisor.model.load import NodeLoad


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    cpus: int  # those that jobs can use
    memory_mib: int = 0  # 0 where unknown: memory then limits nothing
    gpus: int = 0
    gpu_types: tuple[str, ...] = ()
    threads_per_core: int = 1
    features: tuple[str, ...] = ()
    weight: int = 1  # the site's own
    state: str = "idle"  # the base state, in lower case
    flags: tuple[str, ...] = ()  # in lower case: drain, not_responding, powered_down
    usable: bool = True  # Slurm would start a job here
    cpu_load: float | None = None
    free_memory_mib: int | None = None
    pool: bool = False  # stands for a whole machine whose node shapes are unknown
    load: NodeLoad | None = None  # None where only Slurm's own figures are known
    our_weight: int = 0  # what Slurm has in place of `weight`, if we set that
    speed: float = 1.0  # in any unit that the cluster's nodes share
    gres: tuple[tuple[str, int], ...] = ()  # its GPUs by type, as gpu:a100, and shard or mps

    @property
    def shown_weight(self) -> int:
        """The weight that Slurm goes by now."""
        return self.our_weight or self.weight


@dataclass(frozen=True, slots=True)
class Switch:
    """One line of topology.conf."""

    name: str
    nodes: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()  # those below it
    link_speed: float | None = None  # in the site's own unit; None where it is not stated


@dataclass(frozen=True, slots=True)
class Partition:
    name: str
    nodes: tuple[str, ...]
    up: bool = True
    default: bool = False
    tier: int = 1
    job_factor: int = 1
    max_time_s: int | None = None
    default_time_s: int | None = None
    exclusive: bool = False  # OverSubscribe=EXCLUSIVE
    oversubscribed: bool = False  # jobs may share a CPU, which we do not model
    qos: str = ""
    preempt_mode: str = "off"  # in lower case, with the cluster's default filled in
    min_nodes: int = 0
    max_nodes: int | None = None
    allow_accounts: tuple[str, ...] = ()  # empty for all
    deny_accounts: tuple[str, ...] = ()
    allow_qos: tuple[str, ...] = ()
    deny_qos: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()  # its other keys that bear on scheduling
    # TRESBillingWeights, by Slurm's names in lower case. That of mem is for one MiB.
    billing_weights: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Reservation:
    name: str
    start_s: int
    end_s: int
    nodes: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    licenses: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True, slots=True)
class Outage:
    """A time in the past when some nodes took no jobs. Those that were running ran on."""

    nodes: tuple[str, ...]
    start_s: int
    end_s: int
    reservation: str = ""  # its name, if it was one: backfill then saw it coming


@dataclass(frozen=True, slots=True)
class Limits:
    """Caps on what runs at once. None is no cap."""

    jobs: int | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    gpus: int | None = None
    nodes: int | None = None
    tres: tuple[tuple[str, int], ...] = ()  # any other, as Slurm names it: billing, gres/gpu:a100
    run_minutes: tuple[tuple[str, int], ...] = ()  # by TRES: amount times the minutes left
    jobs_accrue: int | None = None  # on the waiting jobs that gain age: GrpJobsAccrue and its like


@dataclass(frozen=True, slots=True)
class Qos:
    name: str
    priority: int = 0
    group: Limits = Limits()
    per_user: Limits = Limits()
    per_account: Limits = Limits()
    preempts: tuple[str, ...] = ()
    preempt_mode: str = ""  # in lower case; empty for the cluster's
    flags: tuple[str, ...] = ()  # as sacctmgr spells them
    min_priority: int = 0  # MinPrioThreshold
    usage_factor: float = 1.0
    limit_factor: float = 1.0  # on the TRES limits of its jobs' associations


@dataclass(frozen=True, slots=True)
class Association:
    """An account (with no user), or a user within one."""

    account: str
    user: str = ""
    partition: str = ""
    parent: str = ""  # of an account
    shares: int = 1
    usage: float = 0.0  # decayed, in billed resource-seconds
    fair_share: float = 0.0
    group: Limits = Limits()  # over this association and all below it
    max_jobs: int | None = None  # of a user, inherited values filled in
    min_priority: int = 0  # MinPrioThreshold, likewise
    priority: int = 0  # likewise
    shares_of_parent: bool = False  # Fairshare=parent
    max_jobs_accrue: int | None = None  # of a user, inherited values filled in


@dataclass(frozen=True, slots=True)
class License:
    name: str
    total: int


@dataclass(frozen=True, slots=True)
class Scheduler:
    """The settings of slurm.conf that we model, with Slurm's defaults."""

    backfill: bool = True
    sched_interval_s: int = 60
    batch_sched_delay_s: int = 3
    default_queue_depth: int = 100
    bf_interval_s: int = 30
    bf_window_s: int = 86_400
    bf_resolution_s: int = 60
    bf_max_job_test: int = 500
    bf_max_job_user: int = 0  # 0 for no bound
    bf_continue: bool = False
    schedules_memory: bool = True
    whole_nodes: bool = False  # select/linear
    whole_cores: bool = False  # CR_Core: a job gets every thread of its cores
    multifactor: bool = True
    weight_age: int = 0
    weight_fair_share: int = 0
    weight_size: int = 0
    weight_partition: int = 0
    weight_qos: int = 0
    favor_small: bool = False
    max_age_s: int = 7 * 86_400
    decay_half_life_s: int = 7 * 86_400
    calc_period_s: int = 300
    site_factor_plugin: str = ""  # empty for none
    accounting: bool = False
    enforces_limits: bool = False
    preempt_type: str = ""  # empty, partition_prio or qos
    preempt_mode: str = "off"
    bf_max_job_array_resv: int = 20
    bf_max_job_assoc: int = 0  # 0 for no bound, down to bf_job_part_count_reserve
    bf_max_job_part: int = 0
    bf_max_job_user_part: int = 0
    bf_max_job_start: int = 0
    bf_job_part_count_reserve: int = 0
    bf_min_age_reserve_s: int = 0
    bf_min_prio_reserve: int = 0
    weight_association: int = 0
    weight_tres: tuple[tuple[str, float], ...] = ()  # by Slurm's names in lower case: gres/gpu
    priority_flags: tuple[str, ...] = ()  # in lower case
    job_requeue: bool = True  # for a batch job that asks for neither

    @property
    def fair_share_part(self) -> float:
        """How far fair-share, against age, decides the order."""
        return self.weight_fair_share / max(1, self.weight_fair_share + self.weight_age)


@dataclass(frozen=True, slots=True)
class Cluster:
    name: str
    nodes: tuple[Node, ...]  # in Slurm's order
    partitions: tuple[Partition, ...]
    scheduler: Scheduler = Scheduler()
    qos: tuple[Qos, ...] = ()
    associations: tuple[Association, ...] = ()
    licenses: tuple[License, ...] = ()
    reservations: tuple[Reservation, ...] = ()
    slurm_version: str = ""  # 22.05.8
    config: tuple[tuple[str, str], ...] = ()  # scheduling keys of slurm.conf, as Slurm spells them
    switches: tuple[Switch, ...] = ()
    outages: tuple[Outage, ...] = ()  # which only a replay follows
    usage_s: int | None = None  # when the associations had their `usage`
