"""A cluster's nodes, partitions and settings, from its slurm.conf and the files beside it."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_NODES
from slurm_advisor.formats.history.machines import one_partition
from slurm_advisor.formats.hostlist import expand, node_order
from slurm_advisor.formats.slurm_conf.gres_conf import with_gres_conf
from slurm_advisor.formats.slurm_conf.lines import ConfLine, conf_lines
from slurm_advisor.formats.slurm_conf.nodes import COUNTED_GRES, in_state, node_of, state_of
from slurm_advisor.formats.slurm_conf.partitions import NOT_INHERITED, partition_of
from slurm_advisor.formats.slurm_conf.scheduler_config import (
    check_words,
    scheduler_from_config,
    scheduling_keys,
)
from slurm_advisor.formats.slurm_conf.topology_conf import topology_beside
from slurm_advisor.formats.slurm_conf.topology_yaml import read_topology_yaml, with_places
from slurm_advisor.formats.slurm_conf.values import UNLIMITED, Keys, number
from slurm_advisor.model.cluster import Cluster, License, Node, Partition
from slurm_advisor.model.dynamic_nodes import DYNAMIC
from slurm_advisor.model.switches import nodes_below, with_topology_plugin

_FUNCTION = re.compile(r"(\w+)\{(.*)\}")  # in a host list


def parse_slurm_conf(path: Path, text: str) -> tuple[Cluster, list[str]]:
    """Return the cluster, and a warning for each place where Slurm departs from the text."""
    site = _Site()
    for line in conf_lines(path, text):
        with _at(line.place):
            site.add(line)
    nodes = site.nodes()
    with _at(path):
        is_growing = number(site.settings, "MaxNodeCount", 0, UNLIMITED) > len(nodes)
        if not nodes:
            raise ValueError(
                "it has only dynamic nodes, and does not list them; give a snapshot instead"
                if is_growing
                else "it has no NodeName line, so the cluster's size is unknown"
            )
        spelled = site.spelled(site.settings)
        scheduler = scheduler_from_config(spelled)
        licenses = _licenses(site.settings.get("licenses", ""))
    nodes, gres_doubts = with_gres_conf(path.with_name("gres.conf"), nodes)
    cluster = one_partition(site.settings.get("clustername", "").lower() or "cluster", nodes)
    cluster = replace(
        cluster, scheduler=scheduler, licenses=licenses, config=scheduling_keys(spelled)
    )
    cluster = _with_topology(cluster, path, site.places)
    partitions = site.partitions(cluster, is_growing) or cluster.partitions
    return replace(cluster, partitions=partitions), [*site.doubts, *gres_doubts]


@contextmanager
def _at(place: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


class _Site:
    """The file's lines by kind, each with the DEFAULT lines above it filled in."""

    def __init__(self) -> None:
        self.settings: dict[str, str] = {}
        self.places: dict[str, str] = {}  # each node's Topology
        self.doubts: list[str] = []
        self._lines: dict[str, list[tuple[str, Keys]]] = {
            kind: [] for kind in ("nodename", "partitionname", "downnodes")
        }
        self._sets: dict[str, Keys] = {}
        self._defaults: dict[str, dict[str, str]] = {"nodename": {}, "partitionname": {}}
        self._spellings: dict[str, str] = {}

    def add(self, line: ConfLine) -> None:
        keys, kind = line.keys, line.pairs[0][0].lower()
        self._spellings |= {key.lower(): key for key, _ in line.pairs}
        if "cputot" in keys:
            raise ValueError("this is from `scontrol show node`; give slurm.conf or a snapshot")
        if kind in ("name", "autodetect") or (
            kind == "nodename" and not keys.keys().isdisjoint(("name", "file", "autodetect"))
        ):
            raise ValueError("this is from gres.conf; give the slurm.conf beside it")
        if kind == "switchname":
            raise ValueError("this is from topology.conf; give the slurm.conf beside it")
        if kind in self._lines and sum(key.lower() == kind for key, _ in line.pairs) > 1:
            raise ValueError(f"it has {line.pairs[0][0]} twice; is there a stray backslash?")
        if kind in self._defaults and ("=" in keys[kind] or not keys[kind]):
            raise ValueError(f"{line.pairs[0][0]} should be a name, not {keys[kind][:40]!r}")
        check_words(keys)
        defaults = self._defaults.get(kind, {})
        if kind in self._defaults and keys[kind].upper() == "DEFAULT":
            defaults |= {key: value for key, value in keys.items() if key not in NOT_INHERITED}
        elif kind in self._lines:
            if "features" in keys:  # it overrides a default in the other spelling too
                defaults = {key: value for key, value in defaults.items() if key != "feature"}
            self._lines[kind].append((line.place, defaults | keys))
        elif kind == "nodeset":
            self._sets[keys[kind]] = keys
        elif kind != "frontendname":
            self.settings |= keys

    def spelled(self, keys: Keys) -> dict[str, str]:
        return {self._spellings[key]: value for key, value in keys.items()}

    def nodes(self) -> list[Node]:
        """In slurmctld's order, which is by name."""
        nodes: dict[str, Node] = {}
        gres_types = self._gres_types()
        for place, keys in self._lines["nodename"]:
            with _at(place):
                hosts, (shape, corrections) = expand(keys["nodename"]), node_of(keys, gres_types)
                if len(nodes) + len(hosts) > MAX_NODES:
                    raise ValueError(f"more than the limit of {MAX_NODES:,} nodes")
                for host in hosts:
                    if host in nodes:
                        raise ValueError(f"node {host[:40]!r} is defined twice")
                    nodes[host] = replace(shape, name=host)
            self.doubts += (f"{place}: {correction}" for correction in corrections)
            if "topology" in keys:
                self.places |= dict.fromkeys(hosts, keys["topology"])
        for place, keys in self._lines["downnodes"]:
            with _at(place):
                if (word := keys.get("state", "down")).lower() != "unknown":
                    state, hosts = state_of(word), expand(keys["downnodes"])
                    nodes |= {host: in_state(nodes[host], state) for host in hosts if host in nodes}
        return [nodes[name] for name in sorted(nodes, key=node_order)]

    def _gres_types(self) -> Collection[str]:
        """A file that names no controller is only a part, and GresTypes may be in the rest."""
        if self.settings.keys().isdisjoint(("grestypes", "slurmctldhost", "controlmachine")):
            return COUNTED_GRES
        return self.settings.get("grestypes", "").split(",")

    def partitions(self, cluster: Cluster, is_growing: bool) -> tuple[Partition, ...]:
        partitions: dict[str, Partition] = {}
        preempt_mode = cluster.scheduler.preempt_mode
        for place, keys in self._lines["partitionname"]:
            with _at(place):
                if (name := keys["partitionname"]) in partitions:
                    raise ValueError(f"partition {name[:40]!r} is defined twice")
                members, is_open = self._members(keys.get("nodes", ""), cluster)
                partition = partition_of(name, self.spelled(keys), members, preempt_mode)
            if is_open and is_growing:
                partition = replace(partition, settings=(*partition.settings, DYNAMIC))
            partitions[name] = partition
        default = next((each for each in reversed(partitions.values()) if each.default), None)
        return tuple(replace(each, default=each is default) for each in partitions.values())

    def _members(self, text: str, cluster: Cluster) -> tuple[tuple[str, ...], bool]:
        """List a partition's nodes, and say whether a node that registers later could join."""
        names, features = set(expand(text)), set()
        for name, node_set in self._sets.items():  # in order, since one may name a later one
            if name in names:
                names.remove(name)
                names.update(expand(node_set.get("nodes", "")))
                features.add(node_set.get("feature", node_set.get("features", "")))
        for call in [match for name in names if (match := _FUNCTION.fullmatch(name))]:
            names.remove(call[0])
            if call[1] == "feature":
                features.add(call[2])
            elif call[1] == "switch" and call[2] in (below := nodes_below(cluster.switches)):
                names |= below[call[2]]
            else:
                raise ValueError(f"cannot tell the nodes of {call[0][:40]!r}; give a snapshot")
        features.discard("")
        nodes = cluster.nodes
        if any(name.upper() == "ALL" for name in names):
            return tuple(node.name for node in nodes), True
        members = tuple(n.name for n in nodes if n.name in names or features & set(n.features))
        if unknown := names.difference(members):
            raise ValueError(f"no NodeName line defines {min(unknown)[:40]!r}")
        return members, bool(features)


def _with_topology(cluster: Cluster, path: Path, places: Keys) -> Cluster:
    """A topology.yaml overrides both topology.conf and TopologyPlugin."""
    names = {node.name for node in cluster.nodes}
    if (listed := path.with_name("topology.yaml")).is_file():
        plugin, switches = read_topology_yaml(listed, names, places)
        return replace(with_topology_plugin(cluster, plugin), switches=switches)
    if not (switches := topology_beside(path, names)):
        return cluster
    with _at(path):
        return replace(cluster, switches=with_places(switches, "default", places))


def _licenses(text: str) -> tuple[License, ...]:
    totals: dict[str, int] = {}
    for entry in filter(None, re.split("[,;]", text)):
        if not (match := re.fullmatch(r"([^:*=]+)(?:[:*=]\+?([0-9]{0,10}))?", entry)):
            raise ValueError(f"Licenses: {entry[:40]!r} is not a licence and a count")
        count = 1 if match[2] is None else int(match[2] or 0)
        totals[match[1]] = min(totals.get(match[1], 0) + count, UNLIMITED)
    return tuple(License(name, total) for name, total in totals.items())
