"""Job history as sacct prints it."""

from slurm_advisor.formats.sacct.fields import ALL_STATES, BRIEF_FIELDS, ENDED_STATES, LIVE_FIELDS
from slurm_advisor.formats.sacct.live import parse_live

__all__ = ["ALL_STATES", "BRIEF_FIELDS", "ENDED_STATES", "LIVE_FIELDS", "parse_live"]
