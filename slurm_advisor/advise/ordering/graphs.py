"""Find the graphs in a snapshot, from the jobs' dependencies."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from slurm_advisor.advise.ordering.paths import Graphs, Link
from slurm_advisor.advise.queue_tables import QueueTables
from slurm_advisor.formats.dependency import Condition, parse_dependency
from slurm_advisor.model.advice import Advice
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tables import UNLIMITED_S

# Not afternotok: what runs only after a failure is not expected to run.
_FOLLOWED = {"after", "afterok", "afterany", "aftercorr", "afterburstbuffer", "singleton"}
_TASKS_MARKED = 8  # of an array's remainder
_MARK = LedgerEntry(was_dependent=True)


def find_graphs(snapshot: Snapshot, tables: QueueTables, ledger: Ledger) -> Graphs | None:
    """Return None where no waiting job has a dependent or has been one."""
    dependents, marked = tables.dependents, _marked(ledger)
    if not dependents and not marked:
        return None
    pending = [entry.job for entry in tables.entries]
    ids = [entry.job_id for entry in tables.entries] + [job.job_id for job in dependents]
    linker = _Linker(pending + dependents, ids)
    for number, job in enumerate(dependents, len(pending)):
        linker.link(number, job)
    released = np.array([entry.job_id in marked for entry in tables.entries], bool)
    if not linker.links and not released.any():
        return None
    owners: dict[object, int] = {}
    keys = ((job.user, job.account, job.qos, job.partitions) for job in pending)
    return Graphs(
        linker.links,
        tables.dependent_rows,
        len(linker.joints),
        np.array([owners.setdefault(key, len(owners)) for key in keys], np.int64),
        np.array([job.submit_s for job in pending], np.int64),
        released,
        bool(snapshot.cluster.scheduler.weight_size),
    )


def with_dependents(advice: Advice, snapshot: Snapshot, ledger: Ledger) -> Advice:
    """Note in the next ledger who waits for other jobs, or has, to know a graph's last ones."""
    marked, entries = _marked(ledger), dict(advice.ledger.entries)
    for job in snapshot.jobs:
        if job.dependency or (marked and job.state is JobState.PENDING):
            tasks = job.array.first_tasks[:_TASKS_MARKED] if job.array else ()
            ids = [f"{job.array.array_id}_{task}" for task in tasks] if job.array else [job.job_id]
            for job_id in ids if job.dependency or not marked.isdisjoint(ids) else ():
                entry = entries.get(job_id)
                entries[job_id] = replace(entry, was_dependent=True) if entry else _MARK
    return replace(advice, ledger=Ledger(entries))


def _marked(ledger: Ledger) -> set[str]:
    return {job_id for job_id, entry in ledger.entries.items() if entry.was_dependent}


class _Linker:
    """Jobs are looked up within their user's own, so nobody can reorder another's."""

    def __init__(self, jobs: list[Job], ids: list[str]) -> None:
        self.links: list[Link] = []
        self.joints: dict[tuple[str, int], int] = {}  # one stands for all tasks of an array
        self._jobs = jobs
        self._by_id: dict[tuple[str, str], int] = {}
        self._arrays: dict[tuple[str, int], list[int]] = {}
        self._namesake: dict[int, int] = {}  # the job before it with its user and name
        latest: dict[tuple[str, str], int] = {}
        for number in sorted(range(len(jobs)), key=lambda number: jobs[number].raw_id):
            job = jobs[number]
            self._by_id[job.user, ids[number]] = number
            if job.array:
                self._arrays.setdefault((job.user, job.array.array_id), []).append(number)
            if job.array and not job.array.split and job.dependency:
                self._by_id[job.user, f"{job.array.array_id}_rest"] = number
            elif not job.array or job.raw_id != job.array.array_id:
                self._by_id[job.user, str(job.raw_id)] = number
            if (job.user, job.name) in latest:
                self._namesake[number] = latest[job.user, job.name]
            latest[job.user, job.name] = number

    def link(self, child: int, job: Job) -> None:
        conditions, any_one = parse_dependency(job.dependency)
        found = [
            (parent, child, each.kind == "after")
            for each in conditions
            if each.kind in _FOLLOWED
            for parent in self._parent(child, job.user, each)
        ]
        if any_one and found:
            # The first to end decides. One that does not wait here may well be running.
            all_wait = len(found) == len(conditions)
            found = [min(found, key=lambda link: self._limit_s(link[0]))] if all_wait else []
        self.links += found

    def _parent(self, child: int, user: str, condition: Condition) -> Iterator[int]:
        kind, job_id, task = condition
        if kind == "singleton":
            parent = self._namesake.get(child)
        elif task.isdecimal():
            rest = self._by_id.get((user, f"{job_id}_rest"))
            parent = self._by_id.get((user, f"{job_id}_{task}"), rest)
        elif (user, job_id) in self._arrays:
            parent = self._joint((user, job_id))
        else:
            parent = self._by_id.get((user, str(job_id)))
        if parent is not None:
            yield parent

    def _joint(self, array: tuple[str, int]) -> int:
        if array not in self.joints:
            self.joints[array] = joint = len(self._jobs) + len(self.joints)
            self.links += [(task, joint, False) for task in self._arrays[array]]
        return self.joints[array]

    def _limit_s(self, number: int) -> int:
        limit_s = self._jobs[number].time_limit_s if number < len(self._jobs) else None
        return limit_s or UNLIMITED_S
