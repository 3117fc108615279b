"""Spell a cluster as TOML that people can edit, with comments above its parts."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from itertools import groupby
from typing import Any

import tomlkit
from tomlkit.items import AoT, Table

from slurm_advisor.formats.cluster_file.toml_keys import (
    FORMAT,
    OUT_OF_SERVICE,
    VERSION,
    Place,
    association_place,
    outage_place,
)
from slurm_advisor.formats.hostlist import expand, fold
from slurm_advisor.formats.slurm_conf.scheduler_config import scheduler_from_config
from slurm_advisor.model.cluster import Association, Cluster, Node, Outage
from slurm_advisor.model.coverage.site import is_listed

Comments = Mapping[Place, Sequence[str]]  # those of () head the file
_LISTS = ("partitions", "qos", "associations", "licenses", "switches", "reservations", "outages")
_OF_THE_MOMENT = ("state", "flags", "usable", "cpu_load", "free_memory_mib", "load", "our_weight")
_WIDTH = 98


def cluster_toml(cluster: Cluster, comments: Comments) -> str:
    document = tomlkit.document()
    _comment(document, comments.get((), ()))
    document.update(format=FORMAT, version=VERSION, name=cluster.name)
    out = [node.name for node in cluster.nodes if node.state == OUT_OF_SERVICE]
    for key, value in (
        ("slurm_version", cluster.slurm_version),
        ("usage_s", cluster.usage_s),
        ("out_of_service", out and _hosts(out)),
    ):
        if value:
            _comment(document, comments.get((key,), ()))
            document[key] = value
    config = dict(cluster.config)
    tables = {
        "slurm_conf": {key: value for key, value in config.items() if is_listed(key)},
        "other_slurm_conf": {key: value for key, value in config.items() if not is_listed(key)},
        "scheduler": _keys(cluster.scheduler, scheduler_from_config(config)),
    }
    for name, keys in tables.items():
        if keys:
            document[name] = table = tomlkit.table()
            for key, value in keys.items():
                _comment(table, comments.get((name, key), ()))
                table[key] = value
    # One document for each item, because tomlkit takes quadratic time over a long list.
    items = [("nodes", group) for group in _node_groups(cluster.nodes)]
    items += [(key, item) for key in _LISTS for item in getattr(cluster, key)]
    parts = ({key: _entry(item, comments.get(_place(key, item), ()))} for key, item in items)
    return "\n".join([document.as_string(), *map(tomlkit.dumps, parts)])


def _node_groups(nodes: Iterable[Node]) -> list[Node]:
    """Give like neighbours one entry."""
    defaults: dict[str, Any] = {key: getattr(Node("", 1), key) for key in _OF_THE_MOMENT}
    groups = []
    for shape, alike in groupby(nodes, lambda node: replace(node, name="", **defaults)):
        groups.append(replace(shape, name=_hosts([node.name for node in alike])))
    return groups


def _hosts(names: Sequence[str]) -> str:
    """Folding sorts, and the order of nodes is the order in which Slurm fills them."""
    folded = fold(names)
    return folded if expand(folded) == tuple(names) else ",".join(names)


def _place(key: str, item: Any) -> Place:
    if isinstance(item, Association):
        return association_place(item)
    return outage_place(item) if isinstance(item, Outage) else (key, item.name)


def _entry(item: Any, comments: Sequence[str]) -> AoT:
    table = tomlkit.table()
    _comment(table, comments)
    table.update(_keys(item))
    return AoT([table])


def _keys(item: Any, usual: Any = None) -> dict[str, Any]:
    """Leave out what is as usual, which by default means the dataclass's default."""
    keys = {}
    for field in fields(item):
        value = getattr(item, field.name)
        if value != (getattr(usual, field.name, MISSING) if usual else field.default):
            is_hosts = field.name == "nodes" and isinstance(value, tuple)
            keys[field.name] = _hosts(value) if is_hosts else _value(value)
    return keys


def _value(value: Any) -> Any:
    is_pairs = isinstance(value, tuple) and value and isinstance(value[0], tuple)
    if is_dataclass(value) or is_pairs:
        table = tomlkit.inline_table()
        table.update(dict(value) if is_pairs else _keys(value))
        return table
    return list(value) if isinstance(value, tuple) else value


def _comment(table: Table | tomlkit.TOMLDocument, paragraphs: Iterable[str]) -> None:
    for paragraph in paragraphs:
        # A name from the record must not end the comment, or drive a terminal.
        text = "".join(char if char.isprintable() else "?" for char in paragraph)
        for line in textwrap.wrap(text, _WIDTH, break_on_hyphens=False):
            table.add(tomlkit.comment(line))
