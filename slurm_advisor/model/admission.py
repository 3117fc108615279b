"""What decides whether a partition takes a job, beyond what a snapshot holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class JobLimits:
    """A QOS's bounds on one job. TRES go by Slurm's names in lower case."""

    wall_s: int | None = None
    most: tuple[tuple[str, int], ...] = ()
    most_per_node: tuple[tuple[str, int], ...] = ()
    least: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True, slots=True)
class Admission:
    """By default nothing is known."""

    groups: frozenset[str] = frozenset()  # the Unix groups of the job's owner
    closed: frozenset[str] = frozenset()  # partitions that are hidden, or take no new jobs
    job_limits: Mapping[str, JobLimits] = field(default_factory=dict)  # by QOS
