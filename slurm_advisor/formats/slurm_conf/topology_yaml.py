"""topology.yaml."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from slurm_advisor.errors import InputError
from slurm_advisor.formats.slurm_conf.lines import ConfLine
from slurm_advisor.formats.slurm_conf.topology_conf import tree_of
from slurm_advisor.formats.source import read_text
from slurm_advisor.model.cluster import Switch
from slurm_advisor.model.switches import children_first

MAX_BYTES = 2 << 20
_SWITCH_KEYS = {"switch": "SwitchName", "children": "Switches", "nodes": "Nodes"}
_NULL = ("", "~", "null")


class Topology(NamedTuple):
    name: str
    plugin: str
    body: Any
    default: bool


def _parse_topologies(text: str) -> list[Topology]:
    """List those that are not flat, the default first."""
    from slurm_advisor.formats.yaml_text import parse_yaml  # PyYAML is slow to import

    entries = parse_yaml(text)
    if not isinstance(entries, list) or not all(_has_name(each, "topology") for each in entries):
        raise ValueError("it is not a list of topologies")
    found = [
        Topology(entry["topology"], key, body, _is_true(entry.get("cluster_default")))
        for entry in entries
        for key, body in entry.items()
        if isinstance(body, dict) and body and key != "flat"
    ]
    return sorted(found, key=lambda each: not each.default)


def read_topology_yaml(
    path: Path, nodes: Collection[str], places: Mapping[str, str]
) -> tuple[str, tuple[Switch, ...]]:
    """Return the plugin and the switches of the first topology that is not flat.

    `places` has the Topology key of each node that slurm.conf gives one.
    """
    try:
        topologies = _parse_topologies(read_text(path, max_bytes=MAX_BYTES))
        if not topologies or topologies[0].plugin != "tree":
            return (topologies[0].plugin if topologies else "flat"), ()
        switches = tree_of(path, _lines(path, topologies[0]), nodes)
        return "tree", with_places(switches, topologies[0].name, places)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def with_places(
    switches: tuple[Switch, ...], topology: str, places: Mapping[str, str]
) -> tuple[Switch, ...]:
    """Move each node to where Topology=NAME:core:leaf puts it, adding the switches needed."""
    paths = {
        node: path
        for node, text in places.items()
        for name, *path in (entry.split(":") for entry in text.split(","))
        if name == topology and path
    }
    by_name = {each.name: each for each in switches}
    below = {each.name: [node for node in each.nodes if node not in paths] for each in switches}
    for node, path in paths.items():
        for above, name in zip(["", *path], path, strict=False):
            if name not in by_name:
                by_name[name], below[name] = Switch(name), []
                if parent := by_name.get(above):
                    by_name[above] = replace(parent, switches=(*parent.switches, name))
        below[path[-1]].append(node)
    placed = tuple(replace(each, nodes=tuple(below[name])) for name, each in by_name.items())
    children_first(placed)
    return placed


def _lines(path: Path, tree: Topology) -> Iterator[ConfLine]:
    """Spell each switch as topology.conf does."""
    entries = tree.body.get("switches")
    if not isinstance(entries, list) or not all(_has_name(each, "switch") for each in entries):
        raise ValueError(f"topology {tree.name[:40]!r} should have a list of named switches")
    for entry in entries:
        place = f"{path}: switch {entry['switch'][:40]!r}"
        for key, value in entry.items():
            if key not in _SWITCH_KEYS or not isinstance(value, str):
                raise InputError(f"{place}: expected children or nodes as a host list")
        pairs = {_SWITCH_KEYS[key]: value for key, value in entry.items() if value not in _NULL}
        yield ConfLine(place, tuple(({"Nodes": ""} | pairs).items()))


def _has_name(entry: object, key: str) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get(key), str)


def _is_true(value: object) -> bool:
    return isinstance(value, str) and value.lower() in ("true", "yes", "on", "y", "t", "1")
