"""Read the cluster file that `calibrate` writes and people edit."""

import tomllib
from dataclasses import Field, replace
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Literal, Required, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, Strict

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_NODES, MAX_TIME_S
from slurm_advisor.formats.cluster_file.toml_keys import FORMAT, OUT_OF_SERVICE, VERSION
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.schemas import schema_of, table_of, within
from slurm_advisor.formats.slurm_conf.scheduler_config import (
    PERIODS,
    WEIGHTS,
    check_words,
    scheduler_from_config,
)
from slurm_advisor.formats.snapshot_checks import check_references, number_ranges
from slurm_advisor.formats.validation import validated
from slurm_advisor.model import cluster as model
from slurm_advisor.model.coverage.site import is_listed
from slurm_advisor.model.snapshot import Snapshot

_LISTS = {
    "nodes": model.Node,
    "partitions": model.Partition,
    "qos": model.Qos,
    "associations": model.Association,
    "licenses": model.License,
    "reservations": model.Reservation,
    "switches": model.Switch,
    "outages": model.Outage,
}
_HOSTS = BeforeValidator(lambda value: expand(value) if isinstance(value, str) else value)
_PAIRS = BeforeValidator(lambda value: list(value.items()) if isinstance(value, dict) else value)
_TEXT = BeforeValidator(lambda value: str(value) if type(value) is int else value)


def parse_cluster_toml(text: str) -> model.Cluster:
    try:
        raw = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None
    keys = validated(_schema(), raw, newest=VERSION, first=1)
    for key in keys.get("slurm_conf", ()):
        _check_slurm_key(key)
    config = keys.get("slurm_conf", {}) | keys.get("other_slurm_conf", {})
    overrides = {name: getattr(keys["scheduler"], name) for name in raw.get("scheduler", ())}
    lists: dict[str, Any] = {key: tuple(keys.get(key, ())) for key in _LISTS}
    try:
        lists["nodes"] = _nodes(lists["nodes"], keys.get("out_of_service", ()))
        configured = scheduler_from_config(config)
        cluster = model.Cluster(
            keys.get("name", "cluster"),
            scheduler=replace(configured, **overrides),
            slurm_version=keys.get("slurm_version", ""),
            config=tuple(config.items()),
            usage_s=keys.get("usage_s"),
            **lists,
        )
        _check(cluster)
        check_words(config)
    except ValueError as error:
        raise InputError(str(error)) from None
    return cluster


@cache
def _schema() -> Any:
    items: Any = list
    lists = {key: items[schema_of(kind, _rules)] for key, kind in _LISTS.items()}
    return table_of(
        {
            "format": Required[Literal[FORMAT]],
            "name": str,
            "slurm_version": str,
            "usage_s": Annotated[int, within(0, MAX_TIME_S)],
            "out_of_service": Annotated[tuple[str, ...], Strict(False), _HOSTS],
            **dict.fromkeys(("slurm_conf", "other_slurm_conf"), dict[str, Annotated[str, _TEXT]]),
            "scheduler": schema_of(model.Scheduler, _rules),
            **lists,
            **{key: Required[lists[key]] for key in ("nodes", "partitions")},
        }
    )


def _rules(owner: type, field: Field[Any], kind: Any) -> list[Any]:
    """Hosts are spelled as in slurm.conf, and pairs of name and number as a table."""
    if get_origin(kind) is tuple and field.name == "nodes":
        return [_HOSTS]
    if get_origin(kind) is tuple and get_origin(get_args(kind)[0]) is tuple:
        return [_PAIRS]
    if field.name == "preempt_mode":
        return [AfterValidator(_preempt_mode)]
    return number_ranges(owner, field, kind)


def _preempt_mode(text: str) -> str:
    check_words({"PreemptMode": text})
    return text.lower()


def _check_slurm_key(key: str) -> None:
    if not is_listed(key):
        near = get_close_matches(key[:100], [*WEIGHTS, *PERIODS, "SchedulerParameters"], n=1)
        hint = f"did you mean {near[0]!r}?" if near else "it is no scheduling key of slurm.conf"
        raise InputError(f"slurm_conf: unknown key {key[:60]!r}; {hint}")


def _nodes(groups: list[model.Node], out_of_service: tuple[str, ...]) -> tuple[model.Node, ...]:
    nodes: list[model.Node] = []
    for group in groups:
        hosts = expand(group.name)
        if len(nodes) + len(hosts) > MAX_NODES:
            raise ValueError(f"nodes: more than the limit of {MAX_NODES:,}")
        nodes += (replace(group, name=host) for host in hosts)
    out = set(out_of_service)
    if unknown := out - {node.name for node in nodes}:
        raise ValueError(f"out_of_service: the cluster has no node {min(unknown)[:40]}")
    return tuple(replace(n, state=OUT_OF_SERVICE) if n.name in out else n for n in nodes)


def _check(cluster: model.Cluster) -> None:
    hosts = {node.name for node in cluster.nodes}
    for number, outage in enumerate(cluster.outages, 1):
        if unknown := set(outage.nodes) - hosts:
            raise ValueError(f"outages[{number}]: the cluster has no node {min(unknown)[:40]}")
        if outage.end_s < outage.start_s:
            raise ValueError(f"outages[{number}]: end_s is before start_s")
    check_references(Snapshot(0, cluster))  # whose words for the above name no key of this file
