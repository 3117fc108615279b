"""Slurm's host lists, such as login,cn[001,003-004]."""

import itertools
import math
import re
from collections.abc import Iterable

MAX_HOSTS = 1_000_000
_NO_HOSTS = {"", "(null)", "None", "None assigned", "N/A", "n/a"}
_ENTRY = re.compile(r"(?>(?:[^\[\],\s]|\[[^\[\]]*\])+)")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def expand(text: str) -> tuple[str, ...]:
    """List the hosts in the order written, which ClusterShell would not keep."""
    if text.strip() in _NO_HOSTS:
        return ()
    if "[" not in text and "]" not in text:
        return tuple(text.replace(",", " ").split())
    if text.count("[") != text.count("]") or _ENTRY.sub("", text).strip(", \t\n"):
        raise ValueError(f"unbalanced brackets in the host list {text[:60]!r}")
    hosts: list[str] = []
    for entry in _ENTRY.findall(text):
        hosts += _expand_entry(entry, MAX_HOSTS - len(hosts))
    return tuple(hosts)


def fold(names: Iterable[str]) -> str:
    """Spell hosts as one sorted list with ranges."""
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    listed = list(names)
    try:
        return str(NodeSet.fromlist(listed, resolver=RESOLVER_NOGROUP))
    except NodeSetException:
        return ",".join(listed)


def node_order(name: str) -> str:
    """Return the key by which slurmctld sorts nodes: n01, n010, n02, n1, n2, n10."""
    return re.sub(
        "[0-9]+", lambda run: f"{run[0]}\0" if run[0] < "1" else f"1{len(run[0]):04}{run[0]}", name
    )


def _expand_entry(entry: str, room: int) -> list[str]:
    pieces = _BRACKETS.split(entry)
    brackets = [[_parse_range(part) for part in piece.split(",")] for piece in pieces[1::2]]
    if math.prod(sum(len(numbers) for numbers, _ in ranges) for ranges in brackets) > room:
        raise ValueError(f"the host list {entry[:60]!r} has more than {MAX_HOSTS:,} hosts")
    choices = [[piece] for piece in pieces]
    choices[1::2] = [
        [f"{number:0{width}}" for numbers, width in ranges for number in numbers]
        for ranges in brackets
    ]
    return ["".join(parts) for parts in itertools.product(*choices)]


def _parse_range(text: str) -> tuple[range, int]:
    """Return the numbers, and the width to which zeros pad them."""
    match = _RANGE.fullmatch(text.strip())
    numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not match or not numbers:
        raise ValueError(f"{text[:60]!r} is not a range of host numbers")
    return numbers, len(match[1])
