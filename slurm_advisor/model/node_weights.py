"""Node weights of ours: each holds the site's weight, and keeps the site's order.

A site's classes may be 1, 2 and 3, with no number between them. So a loaded node moves far above
them all, and every heavier class that competes with it moves along.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.model.marks import FACTOR_RESIDUE

MAX_SITE_WEIGHT = 2_999_999  # Slurm's weights have 32 bits
_BASE = 1_000_000_000
_CLASS_STEP = 1000
_LOADED = 100
_MOVED_ALONG = "keeps its place behind the site's lighter nodes"


@dataclass(frozen=True, slots=True)
class NodeWeight:
    """The weight that one node should carry."""

    node: str
    site_weight: int
    weight: int
    reason: str

    @property
    def is_loaded(self) -> bool:
        return marks_load(self.weight)


def our_weight(site_weight: int, *, loaded: bool) -> int:
    return _BASE + _CLASS_STEP * site_weight + _LOADED * loaded + FACTOR_RESIDUE


def site_weight_in(weight: int) -> int | None:
    """Return the site's weight within one of ours; None if it is not ours."""
    site_weight, rest = divmod(weight - _BASE, _CLASS_STEP)
    is_ours = 0 <= site_weight <= MAX_SITE_WEIGHT and rest - FACTOR_RESIDUE in (0, _LOADED)
    return site_weight if is_ours else None


def marks_load(weight: int) -> bool:
    return site_weight_in(weight) is not None and weight % _CLASS_STEP > _LOADED


def weights_for(
    cluster: Cluster, loaded: Mapping[str, str], pinned: Collection[str] = ()
) -> tuple[NodeWeight, ...]:
    """Put the `loaded` nodes, given with their reasons, last in their classes.

    A node stays where it is if that would move one that is `pinned`, or too heavy to mark.
    """
    weights = []
    for rivals in _rivals(cluster) if loaded else ():
        fixed = [n for n in rivals if n.name in pinned or n.weight > MAX_SITE_WEIGHT]
        floor = max((node.weight for node in fixed), default=0)
        moved = {n.name for n in rivals if n.name in loaded and n.weight >= floor}
        moved -= {node.name for node in fixed}
        lightest = min((node.weight for node in rivals if node.name in moved), default=2**32)
        for node in rivals:
            if node.name in moved or node.weight > lightest:
                weight = our_weight(node.weight, loaded=node.name in moved)
                reason = loaded[node.name] if node.name in moved else _MOVED_ALONG
                weights.append(NodeWeight(node.name, node.weight, weight, reason))
    return tuple(weights)


def _rivals(cluster: Cluster) -> list[list[Node]]:
    """Group the nodes that partitions tie together. Slurm compares no weights across groups."""
    groups: list[set[str]] = []
    for partition in cluster.partitions:
        joined = set(partition.nodes)
        touching = [group for group in groups if not group.isdisjoint(joined)]
        groups = [group for group in groups if group.isdisjoint(joined)]
        groups.append(joined.union(*touching))
    return [[node for node in cluster.nodes if node.name in group] for group in groups]
