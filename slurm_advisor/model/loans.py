"""A loan moves a pending job to the twin of its QOS, whose own caps are the hard ones."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from slurm_advisor.model.history import History

LOAN_SUFFIX = "_loan"


@dataclass(frozen=True, slots=True)
class QosTerms:
    """What else decides whether a QOS is a true twin. No plan needs it."""

    name: str
    is_open: bool  # some user may submit to it
    limits: tuple[tuple[str, str], ...] = ()  # that a `Qos` lacks, as sacctmgr spells them


@dataclass(frozen=True, slots=True)
class Loan:
    job_id: str  # 12, or 12_3 for one task
    user: str
    cpus: int
    qos: str  # the one that it borrows in
    reason: str


@dataclass(frozen=True, slots=True)
class IdleRoom:
    """What is idle in the partitions of the jobs that wait at caps, and where nobody waits."""

    capped_jobs: int = 0
    idle_cpus: int = 0
    cpus: int = 0
    idle_gpus: int = 0
    gpus: int = 0
    idle_partitions: tuple[tuple[str, int, int], ...] = ()  # with their idle CPUs, and all
    queued_jobs: int = 0  # that wait for room in the other partitions


def loan_qos(name: str) -> str:
    return name + LOAN_SUFFIX


def own_qos(name: str) -> str:
    return name.removesuffix(LOAN_SUFFIX)


def loan_names(names: Collection[str]) -> frozenset[str]:
    """Return those of some QOS that are named as the twin of another."""
    return frozenset(name for name in names if own_qos(name) != name and own_qos(name) in names)


def closed_loans(terms: Iterable[QosTerms]) -> frozenset[str]:
    """Return the QOS in which a job can only be on loan. This is how `revert` knows one."""
    is_open = {each.name: each.is_open for each in terms}
    return frozenset(name for name in loan_names(is_open) if not is_open[name])


def without_loans(history: History, known_qos: Iterable[str]) -> History:
    """Give each run the QOS that its owner asked for, which is all that Slurm alone would know."""
    used = set(history["qos"].tolist())
    if not (loans := loan_names(used.union(known_qos)) & used):
        return history
    table = history.table.copy()
    table["qos"] = [own_qos(name) if name in loans else name for name in table["qos"].tolist()]
    return type(history)(table, history.notes)
