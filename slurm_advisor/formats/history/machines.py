"""Machines as workload archives describe them: Alea's lists, and bare counts of processors."""

import re
from collections.abc import Sequence

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_MEMORY_MIB, MAX_NODES
from slurm_advisor.model.cluster import Cluster, Node, Partition

PARTITION = "all"
_GROUP = re.compile(
    r"\s*\d+\s+([\w.-]+)\s+(\d{1,9})\s+(\d{1,9})\s+(\d{1,9}(?:\.\d*)?|\.\d+)\s+(\d{1,18})(?:\s.*)?"
)


def one_partition(name: str, nodes: Sequence[Node]) -> Cluster:
    partition = Partition(PARTITION, tuple(node.name for node in nodes), default=True)
    return Cluster(name, tuple(nodes), (partition,))


def pool(name: str, cpus: int, gpus: int = 0) -> Cluster:
    return one_partition(name, [Node("pool", cpus, gpus=gpus, pool=True)])


def is_machine_list(text: str) -> bool:
    lines = _content(text[:10_000])
    return (
        bool(lines) and _GROUP.fullmatch(lines[0][1]) is not None and len(lines[0][1].split()) < 18
    )


def parse_machines(text: str, name: str) -> Cluster:
    """Read lines of id, group name, nodes, CPUs a node, speed and KB a node."""
    nodes: list[Node] = []
    counts: dict[str, int] = {}
    for number, line in _content(text):
        match = _GROUP.fullmatch(line)
        if not match:
            raise InputError(f"line {number}: expected id, name, nodes, CPUs, speed and KB of RAM")
        group, count, cpus, mib = match[1], int(match[2]), int(match[3]), int(match[5]) // 1024
        speed = float(match[4]) or 1.0  # 0 says nothing
        if len(nodes) + count > MAX_NODES:
            raise InputError(f"line {number}: more than the limit of {MAX_NODES:,} nodes")
        if not 0 < cpus <= MAX_COUNT or mib > MAX_MEMORY_MIB:
            raise InputError(f"line {number}: no node has {cpus:,} CPUs and {mib:,} MiB")
        features = (f"cl_{group}", f"nodecpus{cpus}")  # as PBS at MetaCentrum names them
        before = counts.get(group, 0)
        counts[group] = before + count
        names = (f"{group}-{before + index + 1}" for index in range(count))
        nodes += (Node(node, cpus, mib, features=features, speed=speed) for node in names)
    if not nodes:
        raise InputError("it lists no machines")
    return one_partition(name, nodes)


def _content(text: str) -> list[tuple[int, str]]:
    lines = enumerate(text.split("\n"), 1)
    return [(number, line) for number, line in lines if line.strip()[:1] not in ("", ";", "#")]
