"""Questions about a cluster's switches."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from slurm_advisor.model.cluster import Cluster, Switch

MAX_SWITCHES = 20_000
MAX_LEVELS = 16
_NO_PLUGIN = ("", "(null)", "none", "default", "flat")


def children_first(switches: Sequence[Switch]) -> list[Switch]:
    """Order the switches, raising ValueError unless they form trees, which may overlap."""
    if len(switches) > MAX_SWITCHES:
        raise ValueError(f"more than the limit of {MAX_SWITCHES:,} switches")
    by_name = {switch.name: switch for switch in switches}
    for switch in switches:
        if unknown := set(switch.switches) - by_name.keys():
            raise ValueError(
                f"switch {switch.name[:40]!r} lists {min(unknown)[:40]!r}, which is not defined"
            )
    try:
        order = list(TopologicalSorter({s.name: s.switches for s in switches}).static_order())
    except CycleError as error:
        raise ValueError(f"switch {error.args[1][0][:40]!r} lies below itself") from None
    levels: dict[str, int] = {}
    for name in order:
        levels[name] = 1 + max((levels[child] for child in by_name[name].switches), default=0)
        if levels[name] > MAX_LEVELS:
            raise ValueError(f"more than the limit of {MAX_LEVELS} levels of switches")
    return [by_name[name] for name in order]


def nodes_below(switches: Sequence[Switch]) -> dict[str, frozenset[str]]:
    below: dict[str, frozenset[str]] = {}
    for switch in children_first(switches):
        below[switch.name] = frozenset(switch.nodes).union(*map(below.__getitem__, switch.switches))
    return below


def topology_plugin(cluster: Cluster) -> str:
    """Name the plugin, such as tree or block; empty where Slurm knows no topology."""
    name = _setting(cluster, "topologyplugin").rpartition("/")[2]
    return "" if name in _NO_PLUGIN else name


def with_topology_plugin(cluster: Cluster, name: str) -> Cluster:
    others = (pair for pair in cluster.config if pair[0].lower() != "topologyplugin")
    return replace(cluster, config=(*others, ("TopologyPlugin", f"topology/{name}")))


def slurm_packs(cluster: Cluster) -> bool:
    """Say whether Slurm itself keeps every job's nodes close together."""
    return bool(topology_plugin(cluster)) and "topooptional" not in _setting(
        cluster, "topologyparam"
    )


def _setting(cluster: Cluster, key: str) -> str:
    return next((value.lower() for name, value in cluster.config if name.lower() == key), "")
