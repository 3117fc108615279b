"""Present node weights, with like nodes in one row."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from slurm_advisor.cli.reports.terminal import counted, print_heading, print_table
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.node_weights import NodeWeight

WEIGHT_HEADERS = ("Nodes", "Site's weight", "Ours", "Why")
_MOST_ROWS = 12


def by_nodes(rows: Iterable[Sequence[Any]]) -> list[tuple[object, ...]]:
    """Merge the rows that differ only in their first cell, a node's name."""
    nodes = defaultdict(list)
    for node, *rest in rows:
        nodes[tuple(rest)].append(node)
    return [(fold(names), *map(str, rest)) for rest, names in nodes.items()]


def weight_rows(weights: Sequence[NodeWeight]) -> list[tuple[object, ...]]:
    loaded_first = sorted(weights, key=lambda each: not each.is_loaded)
    return by_nodes(
        (each.node, each.site_weight, each.weight, each.reason) for each in loaded_first
    )


def print_weights(weights: Sequence[NodeWeight]) -> None:
    if weights:
        loaded = counted(sum(each.is_loaded for each in weights), "loaded node")
        print_heading(f"Last in their weight class: {loaded}")
        print_table(WEIGHT_HEADERS, weight_rows(weights), most=_MOST_ROWS)
