"""Choose the nodes that should come last in their weight class, because they are loaded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from slurm_advisor.advise.placement.room import is_awake, reserved_soon, wide_jobs_wait
from slurm_advisor.model.cluster import Node, Partition
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.node_weights import NodeWeight, marks_load, weights_for
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.switches import slurm_packs

LOADED_FROM = 0.7
LOADED_UNTIL = 0.5  # the gap keeps a node near the threshold from flapping


class _Strain(NamedTuple):
    share: float
    resource: str


def advise_weights(snapshot: Snapshot, settings: Settings) -> tuple[NodeWeight, ...]:
    """Return every weight that should be ours. Other nodes should have the site's."""
    if not settings.placement.node_weights or snapshot.cluster.scheduler.whole_nodes:
        return ()
    allocated: Counter[str] = Counter()
    for allocation in (allocation for job in snapshot.jobs for allocation in job.allocation):
        allocated[allocation.node] += allocation.cpus
    strains = {
        node.name: strain
        for node in snapshot.cluster.nodes
        if (strain := _strain(node)) and _is_loaded(node, strain, allocated[node.name])
    }
    if not strains:
        return ()
    vetoed = set(_vetoed(snapshot, settings, allocated, strains))
    reasons = {
        name: f"its {strain.resource} load is {strain.share:.0%}"
        for name, strain in strains.items()
        if name not in vetoed
    }
    return weights_for(snapshot.cluster, reasons)


def _strain(node: Node) -> _Strain | None:
    """Return the load of the busiest resource. Slurm's own figure stands in where none is known."""
    load = node.load
    shares = {"CPU": load.cpu, "memory": load.memory, "I/O": load.io} if load else {}
    if not load and node.cpu_load is not None:
        shares["CPU"] = min(1.0, node.cpu_load / node.cpus)
    known = (_Strain(share, name) for name, share in shares.items() if share is not None)
    return max(known, default=None)


def _is_loaded(node: Node, strain: _Strain, allocated_cpus: int) -> bool:
    if marks_load(node.our_weight):
        return strain.share >= LOADED_UNTIL
    # No job can go to a full node, so its weight is not worth a write.
    return strain.share >= LOADED_FROM and allocated_cpus < node.cpus and is_awake(node)


def _vetoed(
    snapshot: Snapshot,
    settings: Settings,
    allocated: Mapping[str, int],
    strains: Mapping[str, _Strain],
) -> Iterator[str]:
    """Name the nodes whose weight must stay. It holds for every job, in every partition."""
    nodes = {node.name: node for node in snapshot.cluster.nodes}
    awaited, reserved = wide_jobs_wait(snapshot), reserved_soon(snapshot)
    used_whole = {name for job in snapshot.jobs if _runs_whole(job) for name in job.partitions}
    if slurm_packs(snapshot.cluster):  # weights could make it split a job over switches
        awaited |= used_whole
    may_open_idle = settings.placement.power_weight <= settings.placement.time_weight
    relieved: set[str] = set()
    for partition in snapshot.cluster.partitions:
        if partition.name in awaited or not _is_ours_to_steer(partition, settings):
            yield from partition.nodes
            continue
        classes = defaultdict(list)
        for node in map(nodes.__getitem__, partition.nodes):
            classes[node.weight].append(node)
        for members in classes.values():
            others = [
                node
                for node in members
                if node.name not in strains and node.name not in reserved and is_awake(node)
                if allocated[node.name] < node.cpus
            ]
            opens_idle = any(not allocated[node.name] for node in others)
            if opens_idle and (partition.name in used_whole or not may_open_idle):
                yield from (node.name for node in members)
            elif any(_is_quiet(node, allocated[node.name]) for node in others):
                relieved.update(node.name for node in members)
    yield from strains.keys() - relieved


def _is_quiet(node: Node, allocated_cpus: int) -> bool:
    """An unknown load is no low load, unless the node has no job."""
    strain = _strain(node)
    return strain.share < LOADED_FROM if strain else not allocated_cpus


def _is_ours_to_steer(partition: Partition, settings: Settings) -> bool:
    return partition.name in (settings.partitions or (partition.name,))


def _runs_whole(job: Job) -> bool:
    return job.state is JobState.RUNNING and (len(job.allocation) > 1 or job.request.exclusive)
