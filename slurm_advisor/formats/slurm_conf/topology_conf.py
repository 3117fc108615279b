"""Trees of switches, from topology.conf and `scontrol show topology`."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from slurm_advisor.errors import InputError
from slurm_advisor.formats.hostlist import MAX_HOSTS, expand
from slurm_advisor.formats.slurm_conf.lines import ConfLine, conf_lines
from slurm_advisor.formats.slurm_conf.values import UNLIMITED, number
from slurm_advisor.formats.source import FilePath, read_text
from slurm_advisor.model.cluster import Switch
from slurm_advisor.model.switches import children_first

MAX_BYTES = 16 << 20
_KEYS = ("switchname", "nodes", "switches", "linkspeed", "level")
_OTHER_KINDS = ("blockname", "blocksizes", "ringname")
_YAML = re.compile(r"^[- \t]*topology[ \t]*:", re.MULTILINE)


class UnmodelledTopologyError(InputError):
    """The file is sound, but describes no tree."""


def read_topology(path: FilePath, nodes: Collection[str] | None = None) -> tuple[Switch, ...]:
    """Read a topology.conf. As Slurm does, leave out the hosts that are not among `nodes`."""
    switches = parse_topology(Path(path), read_text(path, max_bytes=MAX_BYTES), nodes)
    if not switches:
        raise UnmodelledTopologyError(f"{path}: it has no SwitchName line")
    return switches


def topology_beside(slurm_conf: Path, nodes: Collection[str]) -> tuple[Switch, ...]:
    """Return the tree that lies in the same folder, if any. A topology.yaml overrides it."""
    path = slurm_conf.with_name("topology.conf")
    if not path.is_file() or path.with_suffix(".yaml").exists():
        return ()
    try:
        return read_topology(path, nodes)
    except UnmodelledTopologyError:
        return ()


def parse_topology(path: Path, text: str, nodes: Collection[str] | None) -> tuple[Switch, ...]:
    if _YAML.search(text):
        raise UnmodelledTopologyError(
            f"{path}: this is a topology.yaml; give the output of `scontrol show topology`"
        )
    return tree_of(path, conf_lines(path, text), nodes)


def tree_of(
    path: Path, lines: Iterable[ConfLine], nodes: Collection[str] | None
) -> tuple[Switch, ...]:
    switches: dict[str, Switch] = {}
    links = 0
    for place, pairs in lines:
        if pairs[0][0].lower() in _OTHER_KINDS:
            raise UnmodelledTopologyError(f"{place}: only trees of switches are modelled")
        try:
            switch = _switch(pairs)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        if switch.name in switches:
            raise InputError(f"{place}: switch {switch.name[:40]!r} is defined twice")
        if (links := links + len(switch.nodes) + len(switch.switches)) > MAX_HOSTS:
            raise InputError(f"{place}: more than the limit of {MAX_HOSTS:,} links")
        known = (name for name in switch.nodes if nodes is None or name in nodes)
        switches[switch.name] = replace(switch, nodes=tuple(known))
    try:
        children_first(list(switches.values()))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return tuple(switches.values())


def _switch(pairs: Iterable[tuple[str, str]]) -> Switch:
    keys = {}
    for key, value in pairs:
        if key.lower() not in _KEYS or key.lower() in keys:
            raise ValueError(
                f"expected SwitchName, Nodes, Switches or LinkSpeed, once each, not {key[:40]!r}"
            )
        keys[key.lower()] = value
    if not keys.get("switchname"):
        raise ValueError("the line has no SwitchName")
    nodes, children = (tuple(dict.fromkeys(expand(keys.get(key, "")))) for key in _KEYS[1:3])
    # scontrol, whose lines have a Level, lists every node below an upper switch.
    if nodes and children and "level" not in keys:
        raise ValueError("a switch has either Nodes or Switches, not both")
    if "nodes" not in keys and "switches" not in keys:
        raise ValueError("a switch needs Nodes or Switches")
    speed = number(keys, "LinkSpeed", 1, UNLIMITED)
    # 1 is what Slurm fills in where none is stated.
    link_speed = float(speed) if speed > 1 else None
    return Switch(keys["switchname"], () if children else nodes, children, link_speed)
