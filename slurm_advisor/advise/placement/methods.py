"""The placement methods, by the names in `model.placement_settings.Method`."""

from collections.abc import Callable

import numpy as np

from slurm_advisor.advise.placement.choice import Chooser
from slurm_advisor.advise.placement.hits.nodes import hits_chooser
from slurm_advisor.advise.placement.matching import GraphEpso
from slurm_advisor.advise.placement.rules import (
    Drf,
    LeastConnections,
    MinMin,
    Random,
    RoundRobin,
    Spslam,
)
from slurm_advisor.errors import InputError
from slurm_advisor.model.placement_settings import PlacementSettings

# Each takes the settings and a seed. A chooser serves one round of advice, or one replay.
MAKERS: dict[str, Callable[[PlacementSettings, int], Chooser]] = {
    "slurm": lambda settings, seed: Chooser(),
    "graphepso": GraphEpso,
    "hits": hits_chooser,
    "spslam": lambda settings, seed: Spslam(),
    "random": lambda settings, seed: Random(seed),
    "round-robin": lambda settings, seed: RoundRobin(),
    "least-connections": lambda settings, seed: LeastConnections(),
    "min-min": lambda settings, seed: MinMin(np.array(settings.slowdown.rows)),
    "drf": lambda settings, seed: Drf(),
}


def make_chooser(name: str, settings: PlacementSettings, seed: int) -> Chooser:
    if name not in MAKERS:
        raise InputError(f"no placement method is named {name!r}; there are {', '.join(MAKERS)}")
    return MAKERS[name](settings, seed)
