"""Join the ended runs and the live queue into the jobs that the shadow is shown."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.queue_tables import QueueTables
from slurm_advisor.compiled import Table
from slurm_advisor.model.cluster import Cluster, Outage
from slurm_advisor.model.history import RUN, UNKNOWN, WHOLE_MEMORY, History, Run, blank_runs
from slurm_advisor.model.holding import jobs_on_nodes
from slurm_advisor.model.job import ArrayTasks, Job
from slurm_advisor.model.loans import without_loans
from slurm_advisor.model.recurrence import with_repeats
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.shadow import SEEN
from slurm_advisor.scheduler.site_model import as_queued
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import Workload, workload_of

MOST_PENDING = 20_000  # the first in Slurm's order
MOST_TASKS = 1000  # of one array's remainder


class ShadowJobs(NamedTuple):
    workload: Workload
    keys: list[str]  # by job of the workload
    seen: Table


def key_of(job_id: str, submit_s: int) -> str:
    """A task keeps it when it splits off or starts. A requeue gives a new submit time."""
    return f"{job_id}@{submit_s}"


def keys_of(runs: History) -> list[str]:
    return list(map(key_of, runs["job_id"].tolist(), runs["submit_s"].tolist()))


def queued_runs(snapshot: Snapshot, tables: QueueTables) -> History:
    """Return the running jobs, and those that could start, each with a predicted `run_s`."""
    queue, runs = tables.queue, []
    running, pending = queue.running.copy(), queue.pending.copy()
    tables.predictor.predict(running, queue.now_s, True)
    tables.predictor.predict(pending, queue.now_s, False)
    active = jobs_on_nodes(snapshot)
    for job, (start_s, run_s) in zip(active, running[["start_s", "run_s"]].tolist(), strict=True):
        runs.append(run_of(job, job.job_id, min(job.start_s or start_s, start_s), run_s))
    most, listed = len(runs) + MOST_PENDING, Counter[str]()
    rests: dict[str, tuple[ArrayTasks, int]] = {}  # with the place of its last task in `runs`
    for entry, run_s in zip(tables.entries, pending["run_s"].tolist(), strict=True):
        if len(runs) < most and not entry.is_stopped:
            job = entry.job
            if job.array and not job.array.split:
                listed[job.job_id] += 1
                rests[job.job_id] = job.array, len(runs)
            runs.append(run_of(job, entry.job_id, UNKNOWN, run_s))
    for job_id, (array, last) in rests.items():
        end = min(array.count, MOST_TASKS, listed[job_id] + most - len(runs))
        runs += [runs[last]._replace(job_id=each) for each in _tasks(array, listed[job_id], end)]
    return History.of(runs)


def _tasks(array: ArrayTasks, first: int, end: int) -> Iterator[str]:
    """Past the ids that Slurm lists, go on by their last step."""
    known = array.first_tasks
    step = known[-1] - known[-2] if len(known) > 1 else 1
    for at in range(first, end):
        task = known[at] if at < len(known) else known[-1] + step * (at + 1 - len(known))
        yield f"{array.array_id}_{task}"


def run_of(job: Job, job_id: str, start_s: int, run_s: int) -> Run:
    asked = job.request
    memory_mib = asked.memory_per_node_mib * asked.nodes or asked.memory_per_cpu_mib * asked.cpus
    return Run(
        job_id,
        job.user,
        job.submit_s,
        job.submit_s if job.eligible_s is None else job.eligible_s,
        start_s,
        run_s,
        finished=False,
        limit_s=job.time_limit_s or UNKNOWN,
        cpus=asked.cpus,
        nodes=len(job.allocation) or (0 if asked.spreads else asked.nodes),
        memory_mib=WHOLE_MEMORY if asked.whole_memory else memory_mib,
        gpus=asked.gpus,
        exclusive=asked.exclusive,
        name=job.name,
        account=job.account,
        partition=job.partitions[0] if job.partitions else "",
        qos=job.qos.partition(",")[0],
        constraint=asked.constraint,
        throttle=job.array.throttle if job.array else 0,
        gpu_type=asked.gpu_type,
        shards=asked.shards * asked.nodes,
        licenses=",".join(f"{name}:{count}" for name, count in asked.licenses),
        asked_partitions=",".join(job.partitions) if len(job.partitions) > 1 else "",
        time_min_s=job.time_min_s or 0,
        nice=job.nice,
        reservation=job.reservation,
        requeue="yes" if job.requeue else "no",
    )


def join(ended: History, queued: History, snapshot: Snapshot, from_s: int) -> ShadowJobs:
    """Of two rows with one key, as of a job that is completing, the ended one counts."""
    table = blank_runs(len(queued) + len(ended))
    for name in RUN.names or ():
        table[name] = np.concatenate((queued[name], ended[name]))
    rows = {key: row for row, key in enumerate(keys_of(History(table)))}
    submits_s, ids = table["submit_s"].tolist(), table["job_id"].tolist()
    # As Slurm breaks ties. Ids of one length sort as their numbers do.
    keys = sorted(rows, key=lambda key: (submits_s[at := rows[key]], len(ids[at]), ids[at]))
    table = table[np.array([rows[key] for key in keys], np.int64)]
    has_ended = table["finished"].copy()
    # So that `workload_of` keeps them all. They arrive when they really became eligible.
    table["finished"], table["run_s"], table["dependency"] = True, table["run_s"].clip(1), ""
    cluster = _as_it_is(snapshot, from_s)
    runs = without_loans(History(table), (each.name for each in cluster.qos))
    workload = as_queued(workload_of(runs, cluster, since_s=0), cluster.scheduler)
    seen, starts_s = np.zeros(len(workload.rows), SEEN), table["start_s"][workload.rows]
    seen["eligible_s"], seen["run_s"] = workload.jobs["eligible_s"], workload.true_runs_s
    seen["start_s"] = np.where(starts_s == UNKNOWN, NEVER, starts_s)
    seen["ended"] = has_ended[workload.rows]
    return ShadowJobs(workload, [keys[row] for row in workload.rows.tolist()], seen)


def _as_it_is(snapshot: Snapshot, from_s: int) -> Cluster:
    """Nodes that are out now count as out since `from_s`, which errs towards later starts."""
    cluster = snapshot.cluster
    outages = [
        Outage(r.nodes, r.start_s, r.end_s, r.name) for r in with_repeats(cluster.reservations)
    ]
    if down := tuple(node.name for node in cluster.nodes if not node.usable):
        outages.append(Outage(down, from_s, snapshot.taken_s + 1))
    return replace(cluster, outages=tuple(outages), usage_s=None)
