"""The config file's keys and their defaults."""

from dataclasses import dataclass, field, replace
from typing import Literal

from slurm_advisor.model.backend_settings import BackendSettings
from slurm_advisor.model.bounds import bounded
from slurm_advisor.model.daemon_settings import DaemonSettings
from slurm_advisor.model.glue_settings import GlueSettings
from slurm_advisor.model.load_settings import LoadSettings
from slurm_advisor.model.marks import LARGEST_FACTOR
from slurm_advisor.model.methods import OrderingName, PredictorName
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.score import SHIPPED, ScoreWeights


@dataclass(frozen=True, slots=True)
class JobsOf:
    """The jobs of any of these. An account includes those below it."""

    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    qos: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class OrderSettings:
    """The [order] table."""

    max_boosted_jobs: int = bounded(100, 0, 10_000)
    max_delay_s: int = bounded(365 * 86_400, 0, 365 * 86_400)
    window_jobs: int = bounded(64, 2, 1000)
    user_jobs: int = bounded(32, 1, 1000)
    forecast_jobs: int = bounded(200, 1, 2000)
    evaluations: int = bounded(24, 0, 100_000)
    max_split_tasks: int = bounded(16, 0, 32)
    critical_jobs: int = bounded(8, 0, 100)
    pass_higher_qos: bool = False
    predictor: PredictorName = "learned"
    method: OrderingName = "roa-cons"
    max_site_factor: int = bounded(LARGEST_FACTOR, 0, LARGEST_FACTOR)
    max_fair_share_gap: float = bounded(1.0, 0.0, 1.0)
    lift_preemptors: bool = False
    never_lift: JobsOf = JobsOf()
    never_pass: JobsOf = JobsOf()
    max_extra_wait_s: int = bounded(24 * 3600, 0, 365 * 86_400)
    weights: str = ""  # a file from `train-score`
    score: ScoreWeights = field(default=SHIPPED, repr=False, metadata={"loaded": True})
    score_fault: str = field(default="", metadata={"loaded": True})  # why `weights` is unread


CapName = Literal[
    "MaxJobsPerUser",
    "MaxTRESPerUser",
    "MaxJobsPerAccount",
    "MaxTRESPerAccount",
    "MaxJobs",
    "GrpJobs",
    "GrpTRES",
    "MaxSubmitJobsPerUser",
]


@dataclass(frozen=True, slots=True)
class LendingSettings:
    """The [lending] table. With no `qos`, the daemon lends nothing."""

    qos: tuple[str, ...] = ()  # whose jobs may borrow, each in its twin NAME_loan
    caps: tuple[CapName, ...] = ()  # that a loan may pass
    shared_caps: bool = False
    keep_idle: float = bounded(0.12, 0.0, 1.0)
    max_time_limit_s: int = bounded(14 * 86_400, 0, 365 * 86_400)
    max_loans: int = bounded(100, 0, 10_000)
    never: JobsOf = JobsOf()
    in_replay: bool = field(default=False, metadata={"loaded": True})  # `replay --lend`

    @property
    def qos_names(self) -> list[str]:
        """Slurm keeps them in lower case."""
        return [name.lower() for name in self.qos]


@dataclass(frozen=True, slots=True)
class Settings:
    mode: Literal["observe", "apply"] = "observe"
    interval_s: int = bounded(60, 1, 86_400)
    state_dir: str = ""  # empty for the user's own state folder
    seed: int = bounded(0, 0, 2**31 - 1)
    slurm_timeout_s: int = bounded(30, 1, 3600)
    history_days: int = bounded(14, 0, 366)
    partitions: tuple[str, ...] = ()  # advise only these; empty for all
    order: OrderSettings = OrderSettings()
    lending: LendingSettings = LendingSettings()
    placement: PlacementSettings = PlacementSettings()
    load: LoadSettings = LoadSettings()
    slurm: BackendSettings = BackendSettings()
    daemon: DaemonSettings = DaemonSettings()
    glue: GlueSettings = GlueSettings()

    def lending_in_replay(self) -> "Settings":
        """Return settings under which the advisor's policies lend, as for `replay --lend`."""
        return replace(self, lending=replace(self.lending, in_replay=True))
