"""The dilation of a job whose pattern of messages is unknown, without listing its pairs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from slurm_advisor.advise.placement.topology.machine import Processor, switched_machine
from slurm_advisor.model.cluster import Switch


class Spread:
    """Nodes on the same switches are alike, so two of each such group stand for all."""

    def __init__(self, switches: Sequence[Switch]) -> None:
        parents: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for switch in switches:
            for node in switch.nodes:
                parents[node] += (switch.name,)
        groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for node, names in parents.items():
            groups[names].append(node)
        self._ends = {node: (group[0], group[-1]) for group in groups.values() for node in group}
        stand_ins = dict.fromkeys(node for ends in self._ends.values() for node in ends)
        self._machine = switched_machine(map(Processor, stand_ins), switches)

    def knows(self, node: str) -> bool:
        return node in self._ends

    def dilation(self, tasks: Mapping[str, int]) -> float:
        """Return the mean Dilation(t, q) if every task sends 1 kB to every other.

        `tasks` counts them by node. The unit is the delay of one of the fastest links.
        """
        counts: dict[tuple[str, str], int] = defaultdict(int)
        within_nodes: dict[tuple[str, str], int] = defaultdict(int)
        for node, count in tasks.items():
            counts[self._ends[node]] += count
            within_nodes[self._ends[node]] += count * count
        total = math.fsum(
            self._machine.delay_s_per_kb(one[0], other[1])
            * (counts[one] * counts[other] - within_nodes[one] * (one == other))
            for one in counts
            for other in counts
        )
        size = sum(tasks.values())
        return total / max(1, size * (size - 1))
