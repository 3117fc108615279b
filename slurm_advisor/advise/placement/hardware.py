"""Each node's speed and power, from the cluster and the config."""

from collections.abc import Sequence

import numpy as np

from slurm_advisor.advise.placement.choice import Nodes
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.marks import FEATURE_PREFIX
from slurm_advisor.model.placement_settings import Hardware

ASLEEP = {"powered_down", "powering_down", "powering_up", "power_down"}
IDLE_POWER = 0.3  # of a node's full power: GraphEPSO's 3/7 of the dynamic part
WATTS_PER_CPU = 10.0  # assumed, where the config gives no watts
_SPEEDS = (1e-3, 1e9)  # a saved snapshot may say anything


def describe_nodes(nodes: Sequence[Node], hardware: Sequence[Hardware]) -> Nodes:
    capacity = np.array(
        [(max(1, node.cpus), node.memory_mib or np.inf, node.gpus) for node in nodes], np.float64
    )
    stated = np.zeros((len(nodes), 3))
    stated[:, 0] = [node.speed for node in nodes]
    index = {node.name: at for at, node in enumerate(nodes)}
    for each in hardware:
        rows = [index[name] for name in each.nodes if name in index] if each.nodes else slice(None)
        figures = np.array((each.speed, each.idle_watts, each.full_watts))
        stated[rows] = np.where(figures > 0, figures, stated[rows])
    speed, idle, full = stated.T
    speed = np.nan_to_num(speed, nan=1).clip(*_SPEEDS)
    speed = speed / (np.average(speed, weights=capacity[:, 0]) if np.ptp(speed) else speed)
    guessed = np.where(idle > 0, idle / IDLE_POWER, WATTS_PER_CPU * capacity[:, 0])
    full = np.where(full > 0, full, guessed)
    idle = np.minimum(np.where(idle > 0, idle, IDLE_POWER * full), full)
    groups: dict[object, int] = {}
    kinds = zip(map(_kind, nodes), speed.tolist(), full.tolist(), strict=True)
    return Nodes(
        np.array([groups.setdefault(kind, len(groups)) for kind in kinds]),
        capacity,
        speed,
        idle,
        full,
        np.array([node.weight for node in nodes]),
        np.array([not ASLEEP.isdisjoint(node.flags) for node in nodes]),
    )


def _kind(node: Node) -> tuple[object, ...]:
    features = (name for name in node.features if not name.startswith(FEATURE_PREFIX))
    return (node.cpus, node.gpus, *sorted(features))
