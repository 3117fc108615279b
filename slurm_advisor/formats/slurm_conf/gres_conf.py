"""gres.conf, which tells each slurmd its devices.

It adds nothing to what slurm.conf gives a node: no GPU, type or shard. Where it has less, slurmctld
refuses the node.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.errors import InputError
from slurm_advisor.formats.gres import SHARED, parse_amount
from slurm_advisor.formats.hostlist import MAX_HOSTS, expand, fold
from slurm_advisor.formats.slurm_conf.lines import MAX_BYTES, conf_lines
from slurm_advisor.formats.slurm_conf.nodes import in_state
from slurm_advisor.formats.slurm_conf.values import Keys
from slurm_advisor.formats.source import read_text
from slurm_advisor.formats.states import NodeState
from slurm_advisor.model.cluster import Node

_REFUSED = NodeState("idle", ("drain", "invalid_reg"))
_EVERY_NODE = ""


class _Devices(NamedTuple):
    """One line."""

    name: str
    kind: str
    amount: int
    autodetect: str


def with_gres_conf(path: Path, nodes: Sequence[Node]) -> tuple[list[Node], list[str]]:
    """Return the nodes as they would register, and where the file and slurm.conf disagree.

    A node that no line covers is taken to have a file of its own.
    """
    try:
        lines = _lines_by_node(path) if path.is_file() else {}
    except InputError as error:  # no size comes from it, so this need not stop anything
        return list(nodes), [f"{error}; gres.conf is left out"]
    shared, registered = lines.get(_EVERY_NODE, []), []
    summed = _summed(shared)
    doubts: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        own = [*summed, *lines.get(node.name, ())]
        found = _found(own)
        lack = next(_lacks(node, found, _detects(own)), "") if found else ""
        if lack:
            doubts[f"it has {lack} that slurm.conf names, so Slurm would not use"].append(node.name)
        elif found["gpu"] > node.gpus:
            extra = f"{found['gpu']} GPUs, but Slurm uses only the {node.gpus}"
            doubts[f"it has {extra} that slurm.conf names for"].append(node.name)
        registered.append(in_state(node, _REFUSED) if lack and node.usable else node)
    return registered, [f"{path}: {why} {fold(names)[:100]}" for why, names in doubts.items()]


def _lines_by_node(path: Path) -> dict[str, list[_Devices]]:
    lines: dict[str, list[_Devices]] = defaultdict(list)
    named = 0
    for line in conf_lines(path, read_text(path, max_bytes=MAX_BYTES)):
        keys = line.keys
        try:
            devices = _devices(keys)
            hosts = set(expand(keys["nodename"])) if "nodename" in keys else {_EVERY_NODE}
        except ValueError as error:
            raise InputError(f"{line.place}: {error}") from None
        if (named := named + len(hosts)) > 4 * MAX_HOSTS:
            raise InputError(f"{line.place}: more than the limit of {4 * MAX_HOSTS:,} node names")
        for host in hosts:
            lines[host].append(devices)
    return lines


def _devices(keys: Keys) -> _Devices:
    name, autodetect = keys.get("name", "").lower(), keys.get("autodetect", "").lower()
    if not (name or autodetect):
        raise ValueError("the line has neither Name nor AutoDetect")
    files = 1 if "multiplefiles" in keys else len(expand(keys.get("file", keys.get("files", ""))))
    amount = parse_amount(keys["count"]) if "count" in keys else files or 1
    if name == "gpu":
        if files and amount != files:
            raise ValueError(f"Count is {amount:,}, but File names {files:,}")
        amount = files  # slurmd drops a GPU that has no file
    return _Devices(name, keys.get("type", "").lower(), amount, autodetect)


def _summed(lines: Sequence[_Devices]) -> list[_Devices]:
    amounts: Counter[_Devices] = Counter()
    for line in lines:
        amounts[line._replace(amount=0)] += line.amount
    return [line._replace(amount=amount) for line, amount in amounts.items()]


def _found(lines: Sequence[_Devices]) -> Counter[str]:
    """Count by name, and GPUs by type too."""
    found: Counter[str] = Counter()
    for name, kind, amount, _ in lines:
        if name:
            found[name] += amount
        if name == "gpu" and kind:
            found[f"gpu:{kind}"] += amount
    return found


def _detects(lines: Sequence[_Devices]) -> bool:
    """A node's own AutoDetect overrides the file's."""
    return next((line.autodetect for line in reversed(lines) if line.autodetect), "off") != "off"


def _lacks(node: Node, found: Counter[str], detects: bool) -> Iterator[str]:
    for name, amount in (("gpu", node.gpus), *node.gres):
        # With no line for them, slurmd spreads the shards of slurm.conf over the GPUs.
        is_known = name in found if name in SHARED else not detects
        if is_known and found[name.lower()] < amount:
            yield f"{found[name.lower()]} of the {name[:40]}:{amount}"
