"""The learned parts of methods, and their shipped weights: KIND.json in this folder.

No other module of `workflows` reads a file. `methods.solve` calls `load` for a method that names a
kind in `learned`, and hands it the outcome as a fifth argument.
"""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from slurm_advisor.formats.weights_file import LearnedWeights


class Learned(NamedTuple):
    """Both are module:name, within `workflows`."""

    train: str  # function(seed, report of the part done) -> (named arrays, figures to keep)
    restore: str  # function(named arrays) -> what the method takes; InputError if they don't fit


LEARNED: dict[str, Learned] = {
    "graphepso": Learned("graphepso.training:train", "graphepso.encoder:restore"),
    "tadts": Learned("tadts.reinforce:train", "tadts.reinforce:restore"),
}


def train(kind: str, seed: int, report: Callable[[float], None]) -> "LearnedWeights":
    from slurm_advisor.formats.weights_file import LearnedWeights

    arrays, figures = _function(LEARNED[kind].train)(seed, report)
    return LearnedWeights(kind, arrays, {"seed": seed, **figures})


def load(kind: str, given: str | None = None) -> Any:
    """Restore the user's file, or else the shipped one."""
    from slurm_advisor.formats.source import blaming
    from slurm_advisor.formats.weights_file import read_weights

    path = Path(given).expanduser() if given else Path(__file__).with_name(f"{kind}.json")
    arrays = read_weights(path, kind).arrays
    with blaming(path):
        return _function(LEARNED[kind].restore)(arrays)


def _function(name: str) -> Any:
    module, _, function = name.partition(":")
    return getattr(import_module(f"slurm_advisor.workflows.{module}"), function)
