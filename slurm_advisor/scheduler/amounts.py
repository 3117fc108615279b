"""Nodes, allocations and requests as vectors of amounts."""

from collections.abc import Iterable

from slurm_advisor.formats.gres import SHARED
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.job import NodeAllocation, Request
from slurm_advisor.scheduler.tables import FIRST_GPU_TYPE, GPUS, SHARDS, TRES_KINDS, Amounts

_AMPLE_MIB = 1 << 44  # the memory of a node whose memory limits nothing
_GPU_TYPES = TRES_KINDS - FIRST_GPU_TYPE


class AmountLayout:
    """Only a GPU type that shares a node with another needs a place of its own in a vector.

    Types that never meet on a node can have the same place.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        mixes = {frozenset(node.gpu_types) for node in nodes if len(node.gpu_types) > 1}
        self._places = dict.fromkeys(SHARED, SHARDS)
        self.uncounted_types: set[str] = set()  # for which no place was left
        for kind in sorted(frozenset().union(*mixes)):
            taken = {
                self._places.get(f"gpu:{other}") for mix in mixes if kind in mix for other in mix
            }
            if free := set(range(FIRST_GPU_TYPE, TRES_KINDS)) - taken:
                self._places[f"gpu:{kind}"] = min(free)
            else:
                self.uncounted_types.add(kind)

    def of_node(self, node: Node) -> Amounts:
        """A type whose number the node does not give is bounded only by all its GPUs."""
        memory_mib = node.memory_mib or _AMPLE_MIB
        return self._with(
            [node.cpus, memory_mib, node.gpus, 0, *[node.gpus] * _GPU_TYPES], node.gres
        )

    def of_allocation(
        self, allocation: NodeAllocation, node: Amounts, shared_gpus: int = 0
    ) -> Amounts:
        """`shared_gpus` are those that its shards keep from jobs that want a whole GPU."""
        amounts = [
            allocation.cpus,
            allocation.memory_mib,
            allocation.gpus + shared_gpus,
            0,
            *[0] * _GPU_TYPES,
        ]
        self._with(amounts, allocation.gres)
        amounts[SHARDS] += allocation.gpus * (node[SHARDS] // max(1, node[GPUS]))
        return tuple(amounts)

    def per_node(self, request: Request, nodes: int) -> Amounts:
        """Return what the request takes on each of so many nodes, apart from CPUs."""
        gpus = -(-request.gpus // nodes)
        amounts = [0, request.memory_per_node_mib, gpus, request.shards, *[0] * _GPU_TYPES]
        return self._with(amounts, [(f"gpu:{request.gpu_type}", gpus)])

    def _with(self, amounts: list[int], gres: Iterable[tuple[str, int]]) -> Amounts:
        for name, amount in gres:
            if name in self._places:
                amounts[self._places[name]] = amount
        return tuple(amounts)
