"""ROA-CONS's eleven cost measures, for tasks mapped onto processors.

The paper names them without formulas. Here a hyperarc sends one message to each other processor
that holds a receiver, along the route of least delay.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from slurm_advisor.advise.placement.topology.machine import Link, Network


@dataclass(frozen=True, slots=True)
class Hyperarc:
    """The same data, from one task to several."""

    sender: str
    receivers: tuple[str, ...]
    kb: float


@dataclass(frozen=True, slots=True)
class Costs:
    """The paper's names are in the comments. A task pair or link with no data has no entry."""

    dilation_s: Mapping[tuple[str, str], float]  # Dilation(t, q), by sender and receiver
    traffic_kb: Mapping[Link, float]  # Traffic(u, v), in both directions together
    sent_kb: Mapping[str, float]  # DVS(v)
    received_kb: Mapping[str, float]  # DVR(v)
    messages: Mapping[str, int]  # NM(v)

    @property
    def congestion_s(self) -> dict[Link, float]:  # Congestion(u, v)
        return {link: kb / link.bandwidth_kb_s for link, kb in self.traffic_kb.items()}

    @property
    def worst_congestion_s(self) -> float:  # Congestion of the mapping
        return max(self.congestion_s.values(), default=0.0)

    @property
    def total_volume_kb(self) -> float:  # TCV
        return sum(self.sent_kb.values())

    @property
    def exchanged_kb(self) -> dict[str, float]:  # DVSR(v)
        return {name: kb + self.received_kb[name] for name, kb in self.sent_kb.items()}

    @property
    def most_exchanged_kb(self) -> float:  # MVSR
        return max(self.exchanged_kb.values(), default=0.0)

    @property
    def total_messages(self) -> int:  # TM
        return sum(self.messages.values())

    @property
    def total_dilation_s(self) -> float:
        return sum(self.dilation_s.values())


def costs_of(machine: Network, arcs: Iterable[Hyperarc], mapping: Mapping[str, str]) -> Costs:
    """`mapping` names each task's processor. Raise ValueError if a message has no route."""
    dilation_s: dict[tuple[str, str], float] = defaultdict(float)
    flows_kb: dict[tuple[str, str], float] = defaultdict(float)
    messages = Counter({each.name: 0 for each in machine.processors})
    for arc in arcs:
        source = mapping[arc.sender]
        for task in dict.fromkeys(arc.receivers):
            dilation_s[arc.sender, task] += arc.kb * machine.delay_s_per_kb(source, mapping[task])
        for target in dict.fromkeys(mapping[task] for task in arc.receivers):
            if target != source:
                flows_kb[source, target] += arc.kb
                messages[source] += 1
    traffic_kb: dict[Link, float] = defaultdict(float)
    sent_kb, received_kb = dict.fromkeys(messages, 0.0), dict.fromkeys(messages, 0.0)
    for (source, target), kb in flows_kb.items():
        sent_kb[source] += kb
        received_kb[target] += kb
        for link in machine.route(source, target):
            traffic_kb[link] += kb
    return Costs(dict(dilation_s), dict(traffic_kb), sent_kb, received_kb, dict(messages))
