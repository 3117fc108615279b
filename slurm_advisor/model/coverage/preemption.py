"""Who may preempt whom, as Slurm's two plugins decide it."""

from collections.abc import Iterable, Iterator
from itertools import product

from slurm_advisor.model.cluster import Cluster


def mode_words(mode: str) -> list[str]:
    return [word for word in mode.lower().replace(" ", "").split(",") if word]


class Preemption:
    """A *rank* is what a plugin goes by: the name of a QOS, or else of a partition."""

    def __init__(self, cluster: Cluster) -> None:
        scheduler = cluster.scheduler
        self.by_qos = scheduler.preempt_type == "qos"
        self._nodes = {each.name: frozenset(each.nodes) for each in cluster.partitions}
        self._modes: dict[str, list[str]] = {}
        self.victims: dict[str, set[str]] = {}  # by the rank that may preempt them
        if self.by_qos:
            self._modes = {qos.name: mode_words(qos.preempt_mode) for qos in cluster.qos}
            self.victims = {qos.name: set(qos.preempts) for qos in cluster.qos}
        elif scheduler.preempt_type:
            self._modes = {each.name: mode_words(each.preempt_mode) for each in cluster.partitions}
            self.victims = {each.name: set() for each in cluster.partitions}
            for high, low in product(cluster.partitions, repeat=2):
                is_exposed = high.tier > low.tier and low.preempt_mode != "off"
                if is_exposed and self._share_nodes(high.name, low.name):
                    self.victims[high.name].add(low.name)

    def decided_by_priority(self, word: str) -> Iterator[str]:
        """Yield the ranks on either side of a preemption that WITHIN or PRIORITY governs."""
        for rank, victims in self.victims.items():
            if word in self._modes[rank] and (word == "within" or victims):
                yield rank
                yield from victims if word == "priority" else ()

    def could_preempt(
        self, qos: str, partitions: Iterable[str], others: Iterable[tuple[str, str]]
    ) -> bool:
        """Say whether such a job could end one of `others`, each a QOS and a partition."""
        for partition, (their_qos, theirs) in product(partitions, others):
            own, other = (qos, their_qos) if self.by_qos else (partition, theirs)
            if other in self.victims.get(own, ()) and self._share_nodes(partition, theirs):
                return True
        return False

    def _share_nodes(self, partition: str, other: str) -> bool:
        return not self._nodes[partition].isdisjoint(self._nodes[other])
