"""What decides whether Slurm takes a job, beyond what a snapshot holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Amounts = tuple[tuple[str, int], ...]  # by TRES, under Slurm's names in lower case


@dataclass(frozen=True, slots=True)
class JobLimits:
    """The bounds of a QOS or an association on one job."""

    wall_s: int | None = None
    most: Amounts = ()
    most_per_node: Amounts = ()
    most_minutes: Amounts = ()  # amount times time limit
    least: Amounts = ()
    submitted: int | None = None  # jobs of one user, waiting or running


@dataclass(frozen=True, slots=True)
class Grant:
    """What a user's association lets them ask for."""

    qos: tuple[str, ...] = ()
    default_qos: str = ""
    limits: JobLimits = JobLimits()


@dataclass(frozen=True, slots=True)
class Admission:
    """By default nothing is known."""

    groups: frozenset[str] = frozenset()  # the Unix groups of the job's owner
    closed: frozenset[str] = frozenset()  # partitions that are hidden, or take no new jobs
    job_limits: Mapping[str, JobLimits] = field(default_factory=dict)  # by QOS
    grants: Mapping[tuple[str, str, str], Grant] = field(default_factory=dict)
    default_account: str = ""  # of the job's owner

    def grant(self, user: str, account: str, partition: str) -> Grant | None:
        """An association is for one partition, or else for all."""
        return self.grants.get((user, account, partition)) or self.grants.get((user, account, ""))
