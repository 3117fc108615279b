"""Join the answers of squeue, sprio and scontrol, which were given moments apart, into jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from slurm_advisor.cluster.slurm.job_details import Details, Heading
from slurm_advisor.cluster.slurm.requests import RequestReader, without_our_hint
from slurm_advisor.cluster.slurm.scontrol import parse_release
from slurm_advisor.cluster.slurm.sprio import Priority
from slurm_advisor.cluster.slurm.squeue import QueueRow, has_exclusive_column
from slurm_advisor.formats.array_tasks import parse_array_tasks
from slurm_advisor.formats.ceilings import MAX_TIME_S
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.states import parse_job_state
from slurm_advisor.formats.tres import NOTHING, parse_tres
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.job import ArrayTasks, Job, JobState, NodeAllocation, Request
from slurm_advisor.model.marks import is_our_prefer

_NO_TASK = str(2**32 - 2)  # of an array that was requeued after all its tasks were cancelled
_limit_s = lru_cache(maxsize=4096)(parse_limit)


@dataclass(frozen=True, slots=True)
class QueueAnswers:
    """Each by raw job id."""

    rows: Mapping[int, QueueRow]
    priorities: Mapping[int, Sequence[Priority]]
    records: Mapping[int, tuple[Heading, Details]]  # read last, so its states and nodes count


def build_jobs(
    answers: QueueAnswers, cluster: Cluster, threads_per_cpu: Mapping[str, int], now_s: int
) -> tuple[Job, ...]:
    builder = _JobBuilder(answers, cluster, threads_per_cpu, now_s)
    jobs = (builder.build(raw_id) for raw_id in sorted(answers.rows))
    return tuple(job for job in jobs if job is not None)


class _JobBuilder:
    def __init__(
        self,
        answers: QueueAnswers,
        cluster: Cluster,
        threads_per_cpu: Mapping[str, int],
        now_s: int,
    ) -> None:
        self._answers, self._threads_per_cpu, self._now_s = answers, threads_per_cpu, now_s
        release = parse_release(cluster.slurm_version)
        self._requests = RequestReader(cluster, not has_exclusive_column(release))
        self._partitions = {partition.name for partition in cluster.partitions}
        self._fair_shares = {
            (one.account, one.user): one.fair_share for one in cluster.associations
        }
        self._throttles = {
            answers.rows[raw_id].array_id: heading.throttle
            for raw_id, (heading, _) in answers.records.items()
            if heading.throttle and raw_id in answers.rows
        }

    def build(self, raw_id: int) -> Job | None:
        """Return None for a job that has ended since squeue listed it."""
        row = self._answers.rows[raw_id]
        heading, details = self._answers.records.get(raw_id) or _stand_ins(raw_id, row)
        state = parse_job_state(details.state)
        if state is None:
            return None
        pending, running = state is JobState.PENDING, state is JobState.RUNNING
        entries = self._answers.priorities.get(raw_id, ()) if pending else ()
        priority = max(entry.priority for entry in entries) if entries else int(row.priority)
        by_hand = any(entry.set_directly for entry in entries)
        held = pending and (priority == 0 or row.priority == "0")
        dependency = _text(row.dependency) if pending else ""
        partitions = tuple(name for name in row.partitions.split(",") if name in self._partitions)
        job_id, array = self._identity(row, heading, pending)
        # An admin's suspension frees the job's CPUs, and shows as a priority of 0.
        has_nodes = running or (details.state == "SUSPENDED" and priority > 0)
        start_s = (_time(details.start) or self._now_s) if has_nodes else None
        # Slurm shows none just after a release, and while an array is at its throttle.
        eligible_s = _time(row.eligible) or start_s or self._now_s
        request = self._request(raw_id, row, details, partitions)
        return Job(
            job_id=job_id,
            raw_id=raw_id,
            user=row.user,
            state=state,
            request=request,
            partitions=partitions,
            account=_text(row.account),
            qos=_text(row.qos),
            name=row.name,
            reason=_text(row.reason),
            submit_s=int(row.submit),
            eligible_s=None if held or dependency else eligible_s,
            start_s=start_s,
            time_limit_s=self._time_limit_s(row, details, start_s),
            time_min_s=_limit_s(details.time_min),
            priority=priority,
            partition_priorities=_by_partition(entries, partitions),
            priority_set_directly=by_hand,
            site_factor=entries[0].site_factor if entries and not by_hand else None,
            nice=int(row.nice),
            fair_share=(entries[0].fair_share if entries else 0.0)
            or self._fair_shares.get((row.account, row.user), 0.0),
            prefer=_prefer(row, pending),
            held=held,
            dependency=dependency,
            reservation=_text(row.reservation),
            restarts=int(row.restarts),
            heterogeneous="+" in row.job_id,
            array=array,
            allocation=self._allocation(row, details) if has_nodes else (),
            deadline_s=_time(details.deadline),
            cron=details.cron,
            requeue=details.requeue,
        )

    def _request(
        self, raw_id: int, row: QueueRow, details: Details, partitions: tuple[str, ...]
    ) -> Request:
        request = self._requests.read(row, details)
        if row.state != "PENDING" and is_our_prefer(request.constraint):
            request = replace(request, constraint=without_our_hint(request.constraint))
        if raw_id not in self._answers.records:
            return replace(request, unmodelled="details that scontrol did not give")
        if self._answers.records[raw_id][0].array_tasks == _NO_TASK:
            return replace(request, unmodelled="an array with no task left")
        if not partitions:
            return replace(request, unmodelled="a partition that we cannot see")
        return request

    def _identity(
        self, row: QueueRow, heading: Heading, pending: bool
    ) -> tuple[str, ArrayTasks | None]:
        """squeue folds split tasks into their array's row, so the tasks come from scontrol."""
        if heading.array_tasks in ("", _NO_TASK):
            return row.job_id, None
        tasks = parse_array_tasks(int(row.array_id), heading.array_tasks)
        tasks = replace(tasks, throttle=tasks.throttle or self._throttles.get(row.array_id, 0))
        if tasks.count > 1 or (pending and "[" in row.job_id):
            return f"{row.array_id}_[{heading.array_tasks}]", tasks
        return f"{row.array_id}_{tasks.first_tasks[0]}", replace(tasks, split=True)

    def _time_limit_s(self, row: QueueRow, details: Details, start_s: int | None) -> int | None:
        if details.state == "COMPLETING" and start_s is not None:
            return max(1, self._now_s - start_s)  # its nodes come free now, not at its limit
        return _limit_s(row.time_limit)

    def _allocation(self, row: QueueRow, details: Details) -> tuple[NodeAllocation, ...]:
        per_cpu = self._threads_per_cpu
        # After a restart of slurmctld, a job shows no GRES until its nodes have answered.
        hides_gpus = parse_tres(row.tres).gpus and not any(s.gpus for s in details.allocation)
        if not details.allocation or hides_gpus:
            return tuple(share for share in _even_shares(row) if share.node in per_cpu)
        return tuple(
            share
            if per_cpu[share.node] == 1
            else replace(share, cpus=max(1, share.cpus // per_cpu[share.node]))
            for share in details.allocation
            if share.node in per_cpu
        )


def _stand_ins(raw_id: int, row: QueueRow) -> tuple[Heading, Details]:
    """Make do with squeue's row for a job of which scontrol gave no record that we trust."""
    heading = Heading(raw_id, _text(row.array_tasks), 0, 0)
    return heading, Details(row.state, row.start, "", "", "", "Node", "0", ())


def _even_shares(row: QueueRow) -> list[NodeAllocation]:
    names, total = expand(row.node_list), parse_tres(row.tres)
    nodes = max(1, total.nodes, len(names))
    cpus, memory_mib, gpus = max(1, total.cpus // nodes), total.memory_mib, total.gpus
    return [NodeAllocation(name, cpus, memory_mib // nodes, gpus // nodes) for name in names]


def _by_partition(
    entries: Sequence[Priority], partitions: tuple[str, ...]
) -> tuple[tuple[str, int], ...]:
    if len(partitions) < 2:
        return ()
    best: dict[str, int] = {}  # sprio has a row for each of a job's QOS
    for one in entries:
        if one.partition in partitions:
            best[one.partition] = max(one.priority, best.get(one.partition, 0))
    return tuple(best.items())


def _prefer(row: QueueRow, pending: bool) -> str:
    started_on_our_hint = not pending and is_our_prefer(row.features)
    return _text(row.prefer) or (row.features if started_on_our_hint else "")


def _time(text: str) -> int | None:
    return min(int(text), MAX_TIME_S) if text.isdecimal() else None


def _text(text: str) -> str:
    return "" if text in NOTHING else text
