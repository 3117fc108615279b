"""What a job asks for, put together from the columns that Slurm spreads it over."""

import re
from typing import NamedTuple

from slurm_advisor.cluster.slurm.job_details import Details
from slurm_advisor.cluster.slurm.squeue import REQUEST_FROM, QueueRow
from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_MEMORY_MIB
from slurm_advisor.formats.gres import SHARED, count_gpus, parse_gres
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.tres import NOTHING, parse_licenses, parse_memory_mib, parse_tres
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.job import Request
from slurm_advisor.model.marks import FEATURE_PREFIX

_WHOLE_NODE = ("NO", "NODE")
_SHARED_WITH_SOME = ("USER", "MCS", "TOPO")
_HINT = re.compile(rf"(?:^|&)(?:{FEATURE_PREFIX}[^&|,()]*|\({FEATURE_PREFIX}[^()]*\))")


class _Memory(NamedTuple):
    per_node_mib: int = 0
    per_cpu_mib: int = 0
    whole: bool = False


class RequestReader:
    """Reads each distinct request once, since a long queue repeats a few."""

    def __init__(self, cluster: Cluster, no_means_exclusive: bool) -> None:
        self._nodes = {node.name for node in cluster.nodes}
        self._licenses = {licence.name for licence in cluster.licenses}
        self._schedules_memory = cluster.scheduler.schedules_memory
        self._whole_node = _WHOLE_NODE if no_means_exclusive else ("NODE",)
        self._known: dict[tuple[str, ...], Request] = {}

    def read(self, row: QueueRow, details: Details) -> Request:
        key = (
            *row[REQUEST_FROM:],
            *(details.excluded_nodes, details.node_range, details.memory_unit, details.memory),
        )
        if key not in self._known:
            try:
                self._known[key] = self._build(row, details)
            except ValueError as error:  # one odd job must not hide the whole queue
                self._known[key] = Request(unmodelled=f"a request that we cannot read: {error}")
        return self._known[key]

    def _build(self, row: QueueRow, details: Details) -> Request:
        least, _, most = details.node_range.partition("-")
        nodes = max(1, int(least) if most else _count(row.nodes))
        tasks = _count(row.tasks) or nodes * max(1, _count(row.tasks_per_node))
        gpus = max(
            parse_tres(row.tres).gpus,
            count_gpus(row.tres_per_job),
            count_gpus(row.tres_per_node) * nodes,
            count_gpus(row.tres_per_socket) * nodes,
            count_gpus(row.tres_per_task) * tasks,
        )
        divisible = tasks > nodes or count_gpus(row.tres_per_job) > nodes
        may_grow = int(most) > nodes if most else not _count(row.tasks_per_node)
        memory = self._memory(row, details, nodes, gpus)
        required, licenses = expand(row.required_nodes), parse_licenses(row.licenses)
        kinds = _gpu_kinds(row)
        cpus = max(nodes, _count(row.cpus), count_gpus(row.cpus_per_tres) * gpus)
        if max(cpus, gpus) > MAX_COUNT or max(memory) > MAX_MEMORY_MIB:
            return Request(unmodelled="more CPUs, GPUs or memory than any cluster has")
        return Request(
            cpus=cpus,
            nodes=nodes,
            spreads=divisible and may_grow,
            cpus_per_task=max(1, _count(row.cpus_per_task)),
            memory_per_node_mib=memory.per_node_mib,
            memory_per_cpu_mib=memory.per_cpu_mib,
            whole_memory=memory.whole,
            gpus=gpus,
            gpu_type=kinds[0] if len(kinds) == 1 else "",
            exclusive=row.sharing in self._whole_node,
            constraint="" if row.features in NOTHING else row.features,
            required_nodes=tuple(name for name in required if name in self._nodes),
            excluded_nodes=tuple(filter(self._nodes.__contains__, expand(details.excluded_nodes))),
            licenses=tuple(pair for pair in licenses if pair[0] in self._licenses),
            unmodelled=", ".join(self._unmodelled(row)),
            shards=min(MAX_COUNT, _shards(row.tres_per_node) or _shards(_all_gres(row)) // nodes),
        )

    def _memory(self, row: QueueRow, details: Details, nodes: int, gpus: int) -> _Memory:
        amount = parse_memory_mib(details.memory)
        by_gpu = count_gpus(row.memory_per_tres) * gpus
        # Beside --mem-per-gpu, Slurm shows a default amount that it will not use.
        if by_gpu and (not amount or parse_tres(row.tres).memory_mib == by_gpu):
            return _Memory(per_node_mib=-(-by_gpu // nodes))
        if not amount:
            return _Memory(whole=self._schedules_memory)
        return _Memory(per_cpu_mib=amount) if details.memory_unit == "CPU" else _Memory(amount)

    def _unmodelled(self, row: QueueRow) -> list[str]:
        names = {gres.name for gres in parse_gres(_all_gres(row)) if gres.amount}
        parts = [f"GRES {name}" for name in sorted(names - {"gpu", "cpu"})]
        licenses = parse_licenses(row.licenses)
        parts += [f"licence {name}" for name, _ in licenses if name not in self._licenses]
        if len(_gpu_kinds(row)) > 1:
            parts.append("several GPU types")
        if row.sharing in _SHARED_WITH_SOME:
            parts.append(f"--exclusive={row.sharing.lower()}")
        if row.contiguous == "1" and (_count(row.nodes) > 1 or _count(row.tasks) > 1):
            parts.append("--contiguous")
        if not self._nodes.issuperset(expand(row.required_nodes)):
            parts.append("a required node that we cannot see")
        return parts


def without_our_hint(features: str) -> str:
    """Take our hint off again: a job that started on its Prefer shows that as its constraint."""
    own = _HINT.sub("", features).lstrip("&")
    return own[1:-1] if re.fullmatch(r"\([^()]*\)", own) else own


def _all_gres(row: QueueRow) -> str:
    columns = (row.tres_per_job, row.tres_per_node, row.tres_per_socket, row.tres_per_task)
    return ",".join(column for column in columns if column not in NOTHING)


def _shards(asked: str) -> int:
    return sum(gres.amount for gres in parse_gres(asked) if gres.name in SHARED)


def _gpu_kinds(row: QueueRow) -> list[str]:
    asked = parse_gres(_all_gres(row))
    return sorted({gres.kind for gres in asked if gres.name == "gpu" and gres.kind})


def _count(text: str) -> int:
    """Read a count for which Slurm prints N/A or * when it is unset."""
    return int(text) if text.isdecimal() else 0
