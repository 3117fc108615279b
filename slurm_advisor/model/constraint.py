"""Slurm's feature expressions, as in --constraint and --prefer."""

import re
from collections.abc import Collection

_TOKEN = re.compile(r"[&|,()]|[^&|,()]+")
_BINDS = re.compile(r"[][*]")
_MAX_DEPTH = 32


def is_per_node(expression: str) -> bool:
    """Say whether each node can be tested alone. Brackets and counts bind nodes together."""
    return not _BINDS.search(expression) and expression.count("(") <= _MAX_DEPTH


def satisfies(features: Collection[str], expression: str) -> bool:
    """Test one node against a per-node expression. Operators apply left to right."""
    outer: list[tuple[bool, str]] = []
    value, operator = True, "&"
    for token in _TOKEN.findall(expression.replace(" ", "")):
        if token in "&|,":
            operator = token
        elif token == "(":
            outer.append((value, operator))
            value, operator = True, "&"
        else:
            operand = token in features
            if token == ")" and outer:
                operand, (value, operator) = value, outer.pop()
            value = (value or operand) if operator == "|" else (value and operand)
    return value


def feature_names(expression: str) -> set[str]:
    return set(re.findall(r"[^&|,()\[\]* ]+", re.sub(r"\*\d+", "", expression)))
