"""PBS node specs such as 2:ppn=8:cl_zewura#excl, which Alea adds to SWF rows."""

from collections.abc import Collection
from typing import NamedTuple

from slurm_advisor.formats.ceilings import MAX_COUNT


class NodeSpec(NamedTuple):
    nodes: int = 0
    exclusive: bool = False
    constraint: str = ""


def parse_node_spec(text: str, groups: Collection[tuple[str, ...]]) -> NodeSpec:
    """Read a spec, given the features of each group of machines.

    A property that no machine has, such as a host's name, is dropped.
    """
    chunks, _, flags = text.partition("#")
    nodes = 0
    wanted: set[str] = set()
    for chunk in chunks.split("+"):
        first, *properties = chunk.split(":")
        nodes += int(first) if first.isdecimal() and len(first) < 9 else 1
        wanted.update(properties)
    wanted &= {mark + name for features in groups for name in features for mark in ("", "^")}
    allowed = sorted(
        features[0]
        for features in groups
        if all((name.lstrip("^") in features) != name.startswith("^") for name in wanted)
    )
    constraint = "|".join(dict.fromkeys(allowed)) if wanted else ""
    return NodeSpec(min(nodes, MAX_COUNT), "excl" in flags, constraint)
