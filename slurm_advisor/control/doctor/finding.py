"""What one check found."""

from dataclasses import dataclass
from enum import StrEnum

SLURM_CONF_RECONFIGURE = "In slurm.conf, then run scontrol reconfigure"
SLURM_CONF_RESTART = "In slurm.conf, then restart slurmctld"
SLURM_CONF_RESTART_ALL = "In slurm.conf, then restart slurmctld and every slurmd"


class Severity(StrEnum):
    PROBLEM = "problem"  # advice is impossible, or cannot be applied
    WARNING = "warning"  # advice is weaker than it could be
    OK = "ok"


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Severity
    message: str
    where: str = ""  # in words, where the lines of `fix` go
    fix: tuple[str, ...] = ()
