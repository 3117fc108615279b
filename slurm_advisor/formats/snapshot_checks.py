"""The ranges and references that a saved snapshot must keep, since kernels check nothing."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import Field
from typing import Any

from slurm_advisor.formats.array_tasks import FIRST_TASKS
from slurm_advisor.formats.ceilings import (
    MAX_COUNT,
    MAX_DURATION_S,
    MAX_MEMORY_MIB,
    MAX_NODES,
    MAX_TIME_S,
    MAX_TRES,
)
from slurm_advisor.formats.schemas import within
from slurm_advisor.model.cluster import Association, Cluster
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.node_weights import site_weight_in
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.switches import children_first

MAX_JOBS = 2_000_000
_UNSIGNED = (0, 2**32)  # the width of most of Slurm's numbers
_SIGNED = (-(2**31), 2**31)
_TIMES = ("taken_s", "submit_s", "eligible_s", "start_s", "end_s", "due_s", "deadline_s")
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(_TIMES, (0, MAX_TIME_S)),
    **dict.fromkeys(("cpus", "gpus", "nodes", "jobs"), (0, MAX_COUNT)),
    **dict.fromkeys(("Request.cpus", "Request.nodes", "Node.cpus", "count"), (1, MAX_COUNT)),
    **dict.fromkeys(("cpus_per_task", "threads_per_core"), (1, MAX_COUNT)),
    **dict.fromkeys(("bf_interval_s", "bf_resolution_s", "bf_window_s"), (1, MAX_DURATION_S)),
    **dict.fromkeys(("site_factor", "nice"), _SIGNED),
    "sched_interval_s": (-1, 2**32),  # -1 is off
    **dict.fromkeys(("fair_share", "NodeLoad.cpu", "NodeLoad.memory", "NodeLoad.io"), (0, 1)),
    "link_speed": (1, 2**32),
    "usage": (0, 1e30),
    **dict.fromkeys(("usage_s", "rests_until_s"), (0, MAX_TIME_S)),
    **dict.fromkeys(("tres", "run_minutes"), (0, MAX_TRES)),
    **dict.fromkeys(("billing_weights", "weight_tres"), (-MAX_TRES, MAX_TRES)),
}


def number_ranges(owner: type, field: Field[Any], kind: Any) -> list[Any]:
    """Rules for `schema_of`. Every number of the model has a range, also one added later."""
    by_unit = {"s": (0, MAX_DURATION_S), "mib": (0, MAX_MEMORY_MIB)}
    default = _RANGES.get(field.name, by_unit.get(field.name.rpartition("_")[2], _UNSIGNED))
    ends = _RANGES.get(f"{owner.__name__}.{field.name}", default)
    return [within(*ends)] if kind in (int, float) else []


def check_references(snapshot: Snapshot) -> None:
    """Raise ValueError, naming the place, for the first fault."""
    cluster = snapshot.cluster
    if len(cluster.nodes) > MAX_NODES or len(snapshot.jobs) > MAX_JOBS:
        raise ValueError(f"it has more than {MAX_NODES:,} nodes or {MAX_JOBS:,} jobs")
    _check_cluster(cluster)
    _unique("job", (job.job_id for job in snapshot.jobs))
    _unique("raw job id", (str(job.raw_id) for job in snapshot.jobs))
    known = {
        "node": {node.name for node in cluster.nodes},
        "partition": {partition.name for partition in cluster.partitions},
        "licence": {licence.name for licence in cluster.licenses},
    }
    for job in snapshot.jobs:
        _check_job(f"job {job.job_id[:40]}", job, known)


def _check_cluster(cluster: Cluster) -> None:
    named: dict[str, Sequence[Any]] = {
        "node": cluster.nodes,
        "partition": cluster.partitions,
        "reservation": cluster.reservations,
        "licence": cluster.licenses,
        "QOS": cluster.qos,
        "switch": cluster.switches,
    }
    for kind, items in named.items():
        _unique(kind, (item.name for item in items))
    nodes = {node.name for node in cluster.nodes}
    for kind in ("partition", "reservation", "switch"):
        for item in named[kind]:
            _check_known(f"{kind} {item.name[:40]}", "node", item.nodes, nodes)
    for place, outage in enumerate(cluster.outages):
        _check_known(f"outage {place}", "node", outage.nodes, nodes)
        if outage.end_s < outage.start_s:
            raise ValueError(f"outage {place}: it ends before it starts")
    children_first(cluster.switches)
    for node in cluster.nodes:
        if node.our_weight and site_weight_in(node.our_weight) != node.weight:
            raise ValueError(f"node {node.name[:40]}: our_weight does not stand for its weight")
    _check_associations(cluster.associations)


def _check_associations(associations: Sequence[Association]) -> None:
    parents = {one.account: one.parent for one in associations if not one.user}
    rooted = {""}
    for account in parents:
        path: set[str] = set()
        while account not in rooted:
            if account in path:
                raise ValueError(f"account {account[:40]} is its own ancestor")
            path.add(account)
            account = parents.get(account, "")
        rooted |= path


def _check_job(place: str, job: Job, known: Mapping[str, Collection[str]]) -> None:
    request, array = job.request, job.array
    held = [share.node for share in job.allocation]
    nodes = (*held, *request.required_nodes, *request.excluded_nodes)
    _check_known(place, "node", nodes, known["node"])
    partitions = (*job.partitions, *dict(job.partition_priorities))
    _check_known(place, "partition", partitions, known["partition"])
    _check_known(place, "licence", dict(request.licenses), known["licence"])
    if job.state is JobState.RUNNING and job.start_s is None:
        raise ValueError(f"{place}: it is running, and has no start_s")
    if array is not None and not 1 <= len(array.first_tasks) <= min(array.count, FIRST_TASKS):
        raise ValueError(f"{place}: first_tasks must hold from 1 to {FIRST_TASKS} of its tasks")


def _check_known(place: str, kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{place}: the cluster has no {kind} {name[:40]}")


def _unique(kind: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).most_common(1):
        if times > 1:
            raise ValueError(f"{kind} {name[:40]} appears {times} times")
