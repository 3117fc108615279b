"""`advise`, in pipeline.py, and its steps."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slurm_advisor.advise.pipeline import advise

__all__ = ["advise"]


def __getattr__(name: str) -> Any:
    """Load the planner only when asked for, since commands that need no kernel use some steps."""
    if name != "advise":
        raise AttributeError(name)
    from slurm_advisor.advise.pipeline import advise

    return advise
