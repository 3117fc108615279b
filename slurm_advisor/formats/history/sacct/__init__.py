"""Job history as sacct prints it."""

from slurm_advisor.formats.history.sacct.fields import (
    ALL_STATES,
    BRIEF_FIELDS,
    ENDED_STATES,
    LIVE_FIELDS,
)

__all__ = ["ALL_STATES", "BRIEF_FIELDS", "ENDED_STATES", "LIVE_FIELDS"]
