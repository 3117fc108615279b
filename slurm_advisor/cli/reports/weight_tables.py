"""Present node weights, with like nodes in one row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from slurm_advisor.cli.reports.blocks import Cell, Section, Table
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.node_weights import NodeWeight

_HEADERS = ("Nodes", "Site's weight", "Ours", "Why")
_MOST_ROWS = 12


def by_nodes(rows: Iterable[Sequence[Any]]) -> list[tuple[str, ...]]:
    """Merge the rows that differ only in their first cell, a node's name."""
    nodes = defaultdict(list)
    for node, *rest in rows:
        nodes[tuple(rest)].append(node)
    return [(fold(names), *map(str, rest)) for rest, names in nodes.items()]


def weight_sections(weights: Sequence[NodeWeight]) -> Iterator[Section]:
    if weights:
        loaded_first = sorted(weights, key=lambda each: not each.is_loaded)
        rows = by_nodes((w.node, w.site_weight, w.weight, w.reason) for w in loaded_first)
        table = Table(_HEADERS, [list(map(Cell, row)) for row in rows], _HEADERS[1:], _MOST_ROWS)
        loaded = counted(sum(each.is_loaded for each in weights), "loaded node")
        yield Section(f"Last in their weight class: {loaded}", [table])
