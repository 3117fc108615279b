"""Jobs, respelled as squeue and scontrol give them, so that one reader decides what they mean."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from slurm_advisor.cluster.slurm.job_details import Details, Heading, node_range, node_share
from slurm_advisor.cluster.slurm.rest.machines import listed
from slurm_advisor.cluster.slurm.rest.values import at, digits, items, number, text, words
from slurm_advisor.cluster.slurm.squeue import QueueRow
from slurm_advisor.formats.states import parse_job_state
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.job import NodeAllocation

# The flags that Slurm's commands print in place of the base state, the strongest first.
_STATE_FLAGS = (
    *("COMPLETING", "STAGE_OUT", "CONFIGURING", "RESIZING", "REQUEUED", "REQUEUE_FED"),
    *("REQUEUE_HOLD", "SPECIAL_EXIT", "STOPPED", "REVOKED", "RESV_DEL_HOLD", "SIGNALING"),
)
_SHARING = {"none": "NODE", "user": "USER", "mcs": "MCS", "topo": "TOPO"}
_TEXT_COLUMNS = {
    "account": "account", "qos": "qos", "name": "name", "reason": "state_reason",
    "partitions": "partition", "prefer": "prefer", "dependency": "dependency",
    "reservation": "resv_name", "node_list": "nodes", "features": "features",
    "tres_per_job": "tres_per_job", "tres_per_node": "tres_per_node",
    "tres_per_socket": "tres_per_socket", "tres_per_task": "tres_per_task",
    "memory_per_tres": "memory_per_tres", "cpus_per_tres": "cpus_per_tres",
    "required_nodes": "required_nodes", "licenses": "licenses",
}  # fmt: skip
_NUMBER_COLUMNS = {
    "raw_id": "job_id", "array_id": "array_job_id", "submit": "submit_time",
    "eligible": "eligible_time", "start": "start_time", "priority": "priority",
    "restarts": "restart_cnt", "cpus": "cpus", "nodes": "node_count", "tasks": "tasks",
    "tasks_per_node": "tasks_per_node",
}  # fmt: skip


class RestQueue(NamedTuple):
    rows: dict[int, QueueRow]
    records: dict[int, tuple[Heading, Details]]
    cut_short: list[int]  # arrays whose list of tasks slurmrestd ended with "..."


def parse_queue(document: Any, cluster: Cluster, threads_per_cpu: Mapping[str, int]) -> RestQueue:
    threads = {
        node.name: (threads_per_cpu[node.name], node.threads_per_core) for node in cluster.nodes
    }
    queue = RestQueue({}, {}, [])
    for job in listed(document, "jobs"):
        raw_id, states = number(job, "job_id"), words(job, "job_state")
        if not raw_id or not states:
            raise KeyError("job_id or job_state")
        state = next((flag for flag in _STATE_FLAGS if flag in states), states[0])
        if parse_job_state(state) is None:
            continue
        tasks = text(job, "array_task_string") or digits(job, "array_task_id", unset="")
        if "..." in tasks:
            queue.cut_short.append(raw_id)
            tasks = tasks.rpartition(",")[0]
        row = queue.rows[raw_id] = _row(job, state, tasks)
        heading = Heading(raw_id, tasks, number(job, "array_max_tasks") or 0, 0)
        queue.records[raw_id] = heading, _details(job, row, threads)
    return queue


def _row(job: Any, state: str, tasks: str) -> QueueRow:
    return QueueRow(
        job_id=_job_id(job, tasks),
        array_tasks=tasks,
        user=text(job, "user_name") or digits(job, "user_id"),
        state=state,
        time_limit=digits(job, "time_limit", unset=""),
        nice=str(number(job, "nice") or 0),
        cpus_per_task=str(_cpus_per_task(job)),
        tres=text(job, "tres_alloc_str") or text(job, "tres_req_str"),
        contiguous="1" if at(job, "contiguous") else "0",
        sharing=_SHARING.get("".join(words(job, "shared")), "OK"),
        **{column: text(job, key) for column, key in _TEXT_COLUMNS.items()},
        **{column: digits(job, key) for column, key in _NUMBER_COLUMNS.items()},
    )


def _job_id(job: Any, tasks: str) -> str:
    if tasks:
        spelled = f"[{tasks}]" if text(job, "array_task_string") else tasks
        return f"{digits(job, 'array_job_id')}_{spelled}"
    if leader := number(job, "het_job_id"):
        return f"{leader}+{digits(job, 'het_job_offset')}"
    return digits(job, "job_id")


def _cpus_per_task(job: Any) -> int:
    """v0.0.38 always leaves it null, but the least CPUs of a node follow from it."""
    if given := number(job, "cpus_per_task"):
        return given
    if "JOB_CPUS_SET" not in words(job, "flags"):
        return 1
    return (number(job, "minimum_cpus_per_node") or 1) // (number(job, "tasks_per_node") or 1)


def _details(job: Any, row: QueueRow, threads: Mapping[str, tuple[int, int]]) -> Details:
    per_cpu = number(job, "memory_per_cpu")
    return Details(
        state=row.state,
        start=row.start,
        time_min=str(number(job, "time_minimum") or ""),
        excluded_nodes=text(job, "excluded_nodes"),
        node_range=node_range(number(job, "node_count"), number(job, "max_nodes")),
        memory_unit="CPU" if per_cpu else "Node",
        memory=str(per_cpu or digits(job, "memory_per_node")),
        allocation=_allocation(job, threads),
        deadline=str(number(job, "deadline") or ""),
        cron=bool(text(job, "cron")) or "CRON_JOB" in words(job, "flags"),
        requeue=all(at(job, key) is not False for key in ("requeue", "batch_flag")),
    )


def _allocation(job: Any, threads: Mapping[str, tuple[int, int]]) -> tuple[NodeAllocation, ...]:
    """`threads` has, for each node, its threads in a CPU and its CPUs in a core."""
    held = at(job, "job_resources.nodes.allocation", "job_resources.allocated_nodes")
    gres = items(at(job, "gres_detail"))
    shares = []
    for index, node in enumerate(items(held)):
        name = text(node, "name", "nodename")
        per_cpu, per_core = threads.get(name, (1, 1))
        cpus = number(node, "cpus.count") or _allocated_cores(node) * per_core
        if not cpus:
            return ()  # the reader then divides the totals evenly
        memory_mib = number(node, "memory.allocated", "memory_allocated") or 0
        held_gres = str(gres[index] or "") if index < len(gres) else ""
        shares.append(node_share(name, cpus * per_cpu, memory_mib, held_gres))
    return tuple(shares)


def _allocated_cores(node: Any) -> int:
    """Before v0.0.41 there is no count of CPUs."""
    cores = (core for socket in items(at(node, "sockets")) for core in items(at(socket, "cores")))
    return sum(str(core).startswith("allocated") for core in cores)
