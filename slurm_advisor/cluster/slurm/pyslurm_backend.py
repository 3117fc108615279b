"""Nodes, job records and site factors through pyslurm; commands for what it lacks."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from slurm_advisor.cluster.slurm.access import Access
from slurm_advisor.cluster.slurm.backend import Refusal, Update
from slurm_advisor.cluster.slurm.commands import FEW_JOBS, CommandsBackend
from slurm_advisor.cluster.slurm.job_details import (
    Details,
    Heading,
    JobRecord,
    count_cpu_ids,
    node_range,
    node_share,
)
from slurm_advisor.cluster.slurm.jobs import QueueAnswers
from slurm_advisor.cluster.slurm.runner import (
    Runner,
    SlurmTimeoutError,
    last_line,
    reading,
    too_slow,
)
from slurm_advisor.cluster.slurm.scontrol import Fields, parse_release
from slurm_advisor.cluster.slurm.writer import Sender, refusal_of, write_updates
from slurm_advisor.errors import SlurmError
from slurm_advisor.formats.gres import SHARED, parse_gres
from slurm_advisor.formats.states import parse_job_state
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.job import JobState, NodeAllocation

_CHILD = (sys.executable, "-P", str(Path(__file__).with_name("pyslurm_child.py")))

Adapted = TypeVar("Adapted")


class _Core(NamedTuple):
    cpus: int = 1
    threads: int = 1


class PyslurmError(SlurmError):
    """pyslurm itself is broken, or is not of the cluster's release."""


class PyslurmBackend(CommandsBackend):
    """Unless pyslurm is `required`, the commands take over when it cannot be used."""

    def __init__(self, runner: Runner, *, required: bool) -> None:
        super().__init__(runner)
        self.in_use = False
        self._required = required
        self._checked_against = ""  # the cluster's version, which an upgrade changes under us
        self._reads_jobs = self._reads_nodes = True
        self._cores: dict[str, _Core] = {}  # by node

    def write(self, updates: Sequence[Update]) -> list[Refusal]:
        if not self._checked_against:
            self._read_config([])
        return write_updates(self.runner, updates, self._sender_of)

    def _sender_of(self, update: Update) -> Sender | None:
        """pyslurm cannot write Prefer, nor name a task of an array."""
        able = self.in_use and update.field == "site_factor" and update.job_id.isdecimal()
        return self._send if able else None

    def _send(self, burst: list[Update]) -> list[Refusal]:
        pairs = json.dumps([(update.job_id, update.value) for update in burst])
        answers = zip(burst, self._call("set_site_factors", pairs), strict=True)
        return [refusal_of(update, complaint) for update, complaint in answers if complaint]

    def _read_config(self, warnings: list[str]) -> dict[str, str]:
        config = super()._read_config(warnings)
        version = config.get("SLURM_VERSION", "")
        if version != self._checked_against:
            try:
                built_for = self._call("version")
                with reading("pyslurm"):
                    if parse_release(built_for) != parse_release(version):
                        raise PyslurmError(f"pyslurm {built_for} does not match Slurm {version}")
                self.in_use = True
            except PyslurmError as error:
                self._give_up(error, warnings)
            self._checked_against = version
        return config

    def _show(self, entity: str, access: Access, warnings: list[str]) -> Iterable[Fields]:
        if self.in_use and self._reads_nodes and entity == "nodes" and entity not in access.hidden:
            try:
                nodes = self._load("nodes", _node_fields)
                self._reads_nodes = not any(_may_be_garbled(node["Gres"]) for node in nodes)
                if self._reads_nodes:
                    return nodes
            except PyslurmError as error:
                self._give_up(error, warnings)
        return super()._show(entity, access, warnings)

    def _read_queue(
        self, cluster: Cluster, threads_per_cpu: Mapping[str, int], warnings: list[str]
    ) -> QueueAnswers:
        self._cores = {
            one.name: _Core(one.threads_per_core, one.threads_per_core * threads_per_cpu[one.name])
            for one in cluster.nodes
        }
        return super()._read_queue(cluster, threads_per_cpu, warnings)

    def _read_records(self, warnings: list[str]) -> list[JobRecord]:
        if self.in_use and self._reads_jobs:
            try:
                return self._completed(self._load("jobs", partial(_record, self._cores)))
            except PyslurmError as error:
                self._give_up(error, warnings)
        return super()._read_records(warnings)

    def _completed(self, records: list[JobRecord]) -> list[JobRecord]:
        """Have scontrol describe the jobs of which pyslurm tells too little."""
        lacking = {record.headings[0].raw_id for record in records if _lacks_facts(record)}
        if len(lacking) > FEW_JOBS:
            self._reads_jobs = False  # else every round would load the queue twice
            return self._show_jobs()
        whole = [record for record in records if record.headings[0].raw_id not in lacking]
        return [*whole, *self._records_of(lacking)]

    def _give_up(self, error: PyslurmError, warnings: list[str]) -> None:
        if self._required:
            raise error
        self.in_use = False
        warnings.append(f"{error}; using Slurm's commands instead")

    def _load(self, entity: str, adapt: Callable[[Any], Adapted]) -> list[Adapted]:
        try:
            return [adapt(one) for one in self._call(entity)]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise PyslurmError(f"cannot read pyslurm's {entity}: {error!r}") from error

    def _call(self, name: str, stdin: str = "") -> Any:
        try:
            output = self.runner.run([*_CHILD, name], stdin=stdin, check=False)
        except SlurmTimeoutError:
            raise too_slow("pyslurm", self.runner.timeout_s) from None
        except SlurmError as error:
            raise SlurmError(str(error).replace(sys.executable, "pyslurm")) from None
        try:
            return json.loads(output.stdout)
        except ValueError:
            cause = last_line(output.stderr) or f"exit code {output.returncode}"
            raise PyslurmError(f"pyslurm failed: {cause}") from None


def _may_be_garbled(gres: str) -> bool:
    """pyslurm reads gpu:3090:4 as gpu:3090, so a count with no type may be a type."""
    return any(one.name in ("gpu", *SHARED) and not one.kind for one in parse_gres(gres))


def _lacks_facts(record: JobRecord) -> bool:
    details = record.details
    if parse_job_state(details.state) is JobState.RUNNING:
        return details.state != "COMPLETING" and not details.allocation  # 24.11.0 never gives one
    # An array with no task left looks the same as its task 0.
    return details.state == "PENDING" and record.headings[0].array_tasks == "0"


def _node_fields(node: dict[str, Any]) -> Fields:
    state = node["state"]
    if 0 < (node["allocated_cpus"] or 0) < node["effective_cpus"]:
        state = state.replace("ALLOCATED", "MIXED")  # 22.5.3 does not tell them apart
    return {
        "NodeName": node["name"],
        "State": state,
        "CPUTot": str(node["total_cpus"]),
        "CPUEfctv": str(node["effective_cpus"]),
        "Sockets": str(node["sockets"]),
        "CoresPerSocket": str(node["cores_per_socket"]),
        "ThreadsPerCore": str(node["threads_per_core"]),
        "RealMemory": str(node["real_memory"] or 0),
        "MemSpecLimit": str(node["memory_reserved_for_system"] or 0),
        "Gres": ",".join(f"{name}:{count}" for name, count in node["configured_gres"].items()),
        "AvailableFeatures": ",".join(node["available_features"]),
        "Weight": str(node["weight"] or 0),
        "CPULoad": "N/A" if node["free_memory"] is None else str(node["cpu_load"]),  # not 0.0
        "FreeMem": str(node["free_memory"]),
    }


def _record(cores: Mapping[str, _Core], job: dict[str, Any]) -> JobRecord:
    task, throttle = job["array_task_id"], job["array_tasks_parallel"] or 0
    tasks = str(task or 0) if job["array_id"] else ""  # task 0 reads None
    if job["array_tasks_waiting"]:
        tasks = job["array_tasks_waiting"] + (f"%{throttle}" if throttle else "")
    details = Details(
        state=job["state"],
        start=str(job["start_time"]),
        time_min=str(job["time_limit_min"]),
        excluded_nodes=job["excluded_nodes"] or "",
        node_range=node_range(job["num_nodes"], job["max_nodes"]),
        memory_unit="CPU" if job["memory_per_cpu"] else "Node",
        memory=str(job["memory_per_cpu"] or job["memory_per_node"] or 0),  # --mem=0 reads None
        allocation=_allocation(cores, job),
        deadline=str(job["deadline"] or ""),
        cron=bool(job["is_cronjob"]),
        requeue=bool(job["is_requeueable"] and job["is_batch_job"]),
    )
    return JobRecord([Heading(job["id"], tasks, throttle, 0)], "", details)


def _allocation(cores: Mapping[str, _Core], job: dict[str, Any]) -> tuple[NodeAllocation, ...]:
    """pyslurm's CPU ids number cores, where scontrol's number hardware threads."""
    shares, cpus = [], 0
    for node, held in job["layout"].items():
        if any(name.partition(":")[0] in SHARED for name in held["gres"]):
            return ()  # pyslurm garbles which GPUs they are parts of
        if any(one["indexes"] == "IDX" for one in _gpus(held).values()):
            return ()  # it took a type such as 3090 for the count, and the rest moved up
        gpus = ",".join(f"{name}:{one['count']}" for name, one in _gpus(held).items())
        core, count = cores.get(node, _Core()), count_cpu_ids(held["cpu_ids"])
        shares.append(node_share(node, count * core.threads, held["memory"] or 0, gpus))
        cpus += count * core.cpus
    return tuple(shares) if cpus == job["cpus"] else ()  # long lists of ids are cut


def _gpus(held: dict[str, Any]) -> dict[str, Any]:
    return {name: one for name, one in held["gres"].items() if name.partition(":")[0] == "gpu"}
