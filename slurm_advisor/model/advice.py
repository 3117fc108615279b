"""What `advise` answers."""

from dataclasses import dataclass, field
from enum import StrEnum

from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.loans import IdleRoom, Loan
from slurm_advisor.model.node_weights import NodeWeight


class JobClass(StrEnum):
    CPU = "cpu"
    MEMORY = "memory"
    IO = "io"


@dataclass(frozen=True, slots=True)
class JobAdvice:
    """One planned job or array task, and the values that it should carry."""

    job_id: str  # as scontrol takes it: 12, or 12_3 for one task
    user: str
    name: str
    cpus: int
    rank_before: int  # from 1, in Slurm's own order, without our factors
    rank_after: int
    eligible_s: int
    start_before_s: int | None  # expected; None where the forecast finds no start
    start_after_s: int | None
    predicted_run_s: int
    job_class: JobClass
    site_factor: int = 0
    prefer: str = ""
    nodes: tuple[str, ...] = ()  # where it should run, if it is about to start
    reason: str = ""
    unsent_hint: str = ""  # while hints are off: why `nodes` beat Slurm's own pick


@dataclass(frozen=True, slots=True)
class LeftAlone:
    job_id: str
    user: str
    reason: str  # one of a few fixed phrases, so that they can be counted


@dataclass(frozen=True, slots=True)
class Forecast:
    """Totals over the planned jobs, with waits counted from eligibility."""

    mean_wait_s: float = 0.0
    max_wait_s: float = 0.0
    mean_response_s: float = 0.0
    unfairness: float = 0.0  # ROA-CONS's fairness factor, with a floor under each user's usage


@dataclass(frozen=True, slots=True)
class Advice:
    """The whole wanted state: a value of ours on a pending job not in `jobs` should go."""

    taken_s: int
    pending: int  # every task of an array counts
    verdict: str  # one sentence: why the order changes, or why it does not
    jobs: tuple[JobAdvice, ...] = ()  # in advised order
    left_alone: tuple[LeftAlone, ...] = ()
    before: Forecast = Forecast()
    after: Forecast = Forecast()
    withheld: bool = False  # we cannot advise on this cluster or view; `verdict` says why
    notes: tuple[str, ...] = ()
    ledger: Ledger = field(default_factory=Ledger)  # for the next round, once this one is applied
    weights: tuple[NodeWeight, ...] = ()  # every other node should have the site's
    until_s: int | None = None  # from then on time alone may change it
    loans: tuple[Loan, ...] = ()  # in turn; any other pending job on loan should go back
    idle: IdleRoom = IdleRoom()
