"""A parallel machine as a graph of processors, switches and links (MEMPHA)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import networkx as nx

from slurm_advisor.model.cluster import Cluster, Switch

_SWITCH = "switch "  # no node's name holds a space, and a switch may be named like a node


@dataclass(frozen=True, slots=True)
class Processor:
    name: str
    cores: int = 1
    ghz: float = 1.0
    forwards: bool = False  # passes others' messages on, as in a ring or a mesh


@dataclass(frozen=True, slots=True)
class Link:
    """Joins two vertices in both directions. A vertex that is no processor is a switch."""

    one: str
    other: str
    delay_s_per_kb: float
    bandwidth_kb_s: float


class Network:
    """Messages take the route of least delay, which is worked out once for each sender."""

    def __init__(self, processors: Iterable[Processor], links: Iterable[Link]) -> None:
        self.processors, self.links = tuple(processors), tuple(links)
        self._dead_ends = {each.name for each in self.processors if not each.forwards}
        self._graph = nx.Graph()
        self._graph.add_nodes_from(each.name for each in self.processors)
        for link in self.links:
            if not (link.delay_s_per_kb >= 0 and link.bandwidth_kb_s > 0):
                raise ValueError(f"{link} needs a delay of 0 or more, and a bandwidth above 0")
            self._graph.add_edge(link.one, link.other, link=link)
        self._searches: dict[str, tuple[dict[str, float], dict[str, list[str]]]] = {}

    def delay_s_per_kb(self, sender: str, receiver: str) -> float:
        """Sum the delays along the route: 0 within a processor, and infinite with no route."""
        return self._search(sender)[0].get(receiver, math.inf)

    def route(self, sender: str, receiver: str) -> list[Link]:
        """List the links in order. Raise ValueError if there is no route."""
        path = self._search(sender)[1].get(receiver)
        if path is None:
            raise ValueError(f"no route leads from {sender} to {receiver}")
        return [self._graph.edges[hop]["link"] for hop in pairwise(path)]

    def _search(self, sender: str) -> tuple[dict[str, float], dict[str, list[str]]]:
        def delay(start: str, _: str, edge: dict[str, Any]) -> float | None:
            blocked = start != sender and start in self._dead_ends
            return None if blocked else float(edge["link"].delay_s_per_kb)

        if sender not in self._searches:
            self._searches[sender] = nx.single_source_dijkstra(self._graph, sender, weight=delay)
        return self._searches[sender]


def switched_machine(
    processors: Iterable[Processor], switches: Sequence[Switch], bandwidth_kb_s: float = 1.0
) -> Network:
    """Wire processors as topology.conf says; with no switches, all to a single one.

    A switch's LinkSpeed holds for the links to its children. Its unit is the site's own, so the
    fastest links get `bandwidth_kb_s`, and those with no speed count as the slowest.
    """
    processors = tuple(processors)
    names = dict.fromkeys(each.name for each in processors)
    speeds = [switch.link_speed for switch in switches if switch.link_speed] or [1.0]
    slowest, fastest = min(speeds), max(speeds)
    links = []
    for switch in switches or (Switch("", tuple(names)),):
        bandwidth = bandwidth_kb_s * (switch.link_speed or slowest) / fastest
        children = [name for name in switch.nodes if name in names]
        children += [_SWITCH + name for name in switch.switches]
        links += [
            Link(child, _SWITCH + switch.name, 1 / bandwidth, bandwidth) for child in children
        ]
    return Network(processors, links)


def machine_of(cluster: Cluster, bandwidth_kb_s: float = 1.0) -> Network:
    """Slurm reports no clock rates, so every node counts as 1 GHz."""
    processors = (Processor(node.name, node.cpus) for node in cluster.nodes)
    return switched_machine(processors, cluster.switches, bandwidth_kb_s)
