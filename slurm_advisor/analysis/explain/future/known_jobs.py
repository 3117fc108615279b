"""The ended, the running and the pending jobs, as one workload on the live queue's machine."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.advise.queue_tables import QueueTables
from slurm_advisor.advise.shadow.jobs import run_of
from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History, Run
from slurm_advisor.model.holding import jobs_on_nodes
from slurm_advisor.model.job import stem_of
from slurm_advisor.model.loans import loan_names, own_qos
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.job_rows import apply_site_rules
from slurm_advisor.scheduler.machine import MachineBuilder, fill_requests
from slurm_advisor.scheduler.record import endings_of, ends_of
from slurm_advisor.scheduler.requests import REQUEST_COLUMNS, Fit, Fitter
from slurm_advisor.scheduler.shapes import Shape
from slurm_advisor.scheduler.site_model import as_queued
from slurm_advisor.scheduler.tables import JOB, NEVER, UNLIMITED_S
from slurm_advisor.scheduler.workload import Workload

MOST_ENDED = 10_000  # the latest
_MOST_REQUESTS = 128  # that are laid out; each other one takes the place of the nearest
_OTHER_PARTITION = 1000.0  # as a distance between requests
_COLUMNS = (
    *REQUEST_COLUMNS,
    *("job_id", "user", "account", "qos", "name", "nice", "reservation", "node_list"),
    *("eligible_s", "start_s", "run_s", "limit_s"),
)
Columns = dict[str, NDArray[Any]]


class KnownJobs(NamedTuple):
    """The ended come first, by their ends; then the rows of the queue's `running` and `pending`."""

    workload: Workload
    first_running: int
    first_pending: int
    people: Ints  # by the workload's users, which are users within accounts
    starts_s: Ints  # NEVER for those that wait
    ends_s: Ints  # NEVER for those that have not ended
    node_lists: NDArray[Any]  # of those that have started
    contends: Flags  # it fits the cluster, outside any reservation
    since_s: int  # from when on all that became eligible are known
    lent_qos: frozenset[str]  # some job of which has run on loan

    def by_person(self, rows: Ints) -> Table:
        """Return these jobs as a predictor and the advisor know them."""
        jobs = self.workload.jobs.take(rows)
        jobs["user"] = self.people[jobs["user"]]
        return jobs


def known_jobs(snapshot: Snapshot, history: History, tables: QueueTables) -> KnownJobs:
    cluster, queue, builder = snapshot.cluster, tables.queue, tables.builder
    ended = np.flatnonzero(history["finished"] & (history["start_s"] != UNKNOWN))
    ended = ended[history["run_s"][ended] > 0]
    ended = ended[ends_of(history)[ended].argsort(kind="stable")][-MOST_ENDED:]
    columns = _started(snapshot, history, ended, queue.running["start_s"])
    started, waiting = len(columns["user"]), [entry.job for entry in tables.entries]
    for name in ("user", "account", "qos", "name", "nice"):
        more = np.array([getattr(job, name) for job in waiting], columns[name].dtype)
        columns[name] = np.concatenate((columns[name], more))
    codes, used = codes_of(columns["qos"].tolist())
    loans = loan_names({each.name for each in cluster.qos}).intersection(used)
    asked = [own_qos(name) if name in loans else name.partition(",")[0] for name in used]

    jobs = np.zeros(started + len(waiting), JOB)
    jobs[started:] = queue.pending
    owners = zip(columns["user"].tolist(), columns["account"].tolist(), strict=True)
    jobs["user"], users = codes_of(owners)
    jobs["name"], names = codes_of(columns["name"].tolist())
    jobs["stem"] = codes_of(map(stem_of, names))[0][jobs["name"]]
    jobs["due_s"], jobs["movable"], jobs["searched_factor"] = NEVER, True, -1
    qos_names = np.array(asked, object)[codes]
    kinds, fits = _fitted(columns, builder, cluster)
    _fill(jobs[:started], columns, kinds, fits, int(queue.pending["array"].max(initial=0)))
    no_throttles = np.zeros(jobs["array"].max() + 1, np.int64)
    owned = qos_names[:started], users
    apply_site_rules(builder, cluster, jobs[:started], kinds, *owned, fits, no_throttles)
    machine = builder.build(queue.now_s)
    _place(jobs[:started], machine.candidate_partitions, cluster)

    index = {each.name: at for at, each in enumerate(cluster.qos)}
    qos = np.array([index.get(name, len(index)) for name in asked], np.int64)[codes]
    starts_s, ends_s = np.full((2, len(jobs)), NEVER)
    starts_s[:started], ends_s[: len(ended)] = columns["start_s"], ends_of(history)[ended]
    runs_s, endings = np.zeros((2, len(jobs)), np.int64)
    runs_s[: len(ended)] = np.minimum(history["run_s"][ended], jobs["limit_s"][: len(ended)])
    endings[: len(ended)] = endings_of(history)[ended]
    factors = np.array([*(each.usage_factor for each in cluster.qos), 1.0])[qos]
    nameless, unknown = np.full(len(jobs), "", object), np.full(len(jobs), UNKNOWN)
    workload = Workload(
        *(cluster, machine, jobs, runs_s, np.arange(len(jobs)), users, qos, qos_names, nameless),
        *(endings, columns["nice"], factors, np.full(len(jobs), NEVER), unknown, no_throttles),
        candidate_tres=builder.candidate_tres,
        skipped={},
    )
    contends = np.concatenate(
        (
            np.array([not each.refusal for each in fits], bool)[kinds]
            & (columns["reservation"] == ""),
            queue.pending["end_candidate"] > queue.pending["first_candidate"],
        )
    )
    return KnownJobs(
        as_queued(workload, cluster.scheduler),
        len(ended),
        started,
        codes_of(name for name, _ in users)[0],
        starts_s,
        ends_s,
        columns["node_list"],
        contends,
        min(int(ends_s[0]), queue.now_s),
        frozenset(map(own_qos, loans)),
    )


def _started(snapshot: Snapshot, history: History, ended: Ints, starts_s: Ints) -> Columns:
    active = jobs_on_nodes(snapshot)
    runs = [
        run_of(job, job.job_id, start_s, snapshot.taken_s - start_s)
        for job, start_s in zip(active, starts_s.tolist(), strict=True)
    ]
    live = dict(zip(Run._fields, zip(*runs, strict=True), strict=False))
    live["node_list"] = tuple(",".join([each.node for each in job.allocation]) for job in active)
    return {
        name: np.append(history[name][ended], np.array(live.get(name, ()), history[name].dtype))
        for name in _COLUMNS
    }


def _fitted(columns: Columns, builder: MachineBuilder, cluster: Cluster) -> tuple[Ints, list[Fit]]:
    """Lay out the requests that did the most work, and the first of each partition."""
    kinds, requests = codes_of(zip(*(columns[c].tolist() for c in REQUEST_COLUMNS), strict=True))
    if len(requests) > _MOST_REQUESTS:
        firsts = np.unique(kinds, return_index=True)[1]
        by_work = (-np.bincount(kinds, columns["cpus"] * columns["run_s"])).argsort(kind="stable")
        partitions, _ = codes_of(columns["partition"][firsts].tolist())
        leaders = by_work[np.unique(partitions[by_work], return_index=True)[1]]
        kept = np.union1d(by_work[:_MOST_REQUESTS], leaders)
        distances = _OTHER_PARTITION * (partitions[:, None] != partitions[kept])
        for name, weight in (("cpus", 4), ("gpus", 8), ("nodes", 1), ("memory_mib", 1)):
            sizes = np.log1p(columns[name][firsts].clip(0))
            distances += weight * np.abs(sizes[:, None] - sizes[kept])
        distances[kept, np.arange(len(kept))] = -1
        kinds, requests = distances.argmin(axis=1)[kinds], [requests[at] for at in kept]
    fitter = Fitter(builder, cluster)
    return kinds, [fitter.fit(*request) for request in requests]


def _fill(jobs: Table, columns: Columns, kinds: Ints, fits: list[Fit], arrays: int) -> None:
    """Fill in the rows of the jobs that have started. The queue has numbered so many `arrays`."""
    shapes = np.zeros(len(fits), JOB)
    fill_requests(shapes, [fit.candidates for fit in fits])
    shapes["lists"] = [fit.lists for fit in fits]
    for field in (*Shape._fields, "first_candidate", "end_candidate", "lists"):
        jobs[field] = shapes[field][kinds]
    ids = (job_id.partition("_") for job_id in columns["job_id"].tolist())
    codes = codes_of(["", *(array * bool(is_task) for array, is_task, _ in ids)])[0][1:]
    jobs["array"] = np.where(codes, codes + arrays, 0)
    jobs["eligible_s"], jobs["limit_s"] = columns["eligible_s"], columns["limit_s"]


def _place(jobs: Table, candidates: Table, cluster: Cluster) -> None:
    """Fill in what follows from a job's partition."""
    first = jobs["first_candidate"]
    jobs["size"], jobs["tier"] = candidates["size"][first], candidates["tier"][first]
    longest_s = np.array([each.max_time_s or UNLIMITED_S for each in cluster.partitions])
    limits_s = np.where(
        jobs["limit_s"] > 0, jobs["limit_s"], longest_s[candidates["partition"][first]]
    )
    jobs["limit_s"] = limits_s.clip(max=UNLIMITED_S)
