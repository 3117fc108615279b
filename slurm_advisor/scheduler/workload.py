"""A history as jobs to submit to the model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.compiled import Flags, Floats, Ints, Table
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.het_numbers import het_numbers
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.job import stem_of
from slurm_advisor.scheduler.het_rows import level_parts, tie_parts, untie_impossible
from slurm_advisor.scheduler.job_rows import (
    apply_site_rules,
    arrays_of,
    limits_and_runs,
    within_limits,
)
from slurm_advisor.scheduler.machine import MachineBuilder, fill_requests
from slurm_advisor.scheduler.past_cluster import requeues_victims, throughout
from slurm_advisor.scheduler.record import (
    eligibility_of,
    endings_of,
    ends_of,
    killed_if_preempted,
    links_of,
    preempted_runs,
    usage_at,
    window_start_s,
)
from slurm_advisor.scheduler.requests import REQUEST_COLUMNS, Fit, Fitter
from slurm_advisor.scheduler.tables import JOB, NEVER, NO_LINKS, Machine
from slurm_advisor.scheduler.tres import Tres

JITTER_S = 30
_UNTIED = "are parts of a heterogeneous job that cannot start together here, and start singly"
_BY_JOB = (
    "jobs",
    "true_runs_s",
    "rows",
    "qos",
    "qos_names",
    "partition_names",
    "endings",
    "nices",
    "usage_factors",
    "cancels_s",
    "recorded_waits_s",
)


@dataclass(frozen=True, slots=True)
class Workload:
    """Jobs in order of eligibility. A user is a user within an account, as in Slurm."""

    cluster: Cluster
    machine: Machine
    jobs: Table
    true_runs_s: Ints  # kept out of `jobs`, which schedulers see
    rows: Ints  # where each job is in the history
    users: list[tuple[str, str]]  # name and account
    qos: Ints  # each job's index into `cluster.qos`, or its length for none
    qos_names: NDArray[np.object_]  # each job's, which the cluster may not define
    partition_names: NDArray[np.object_]  # as recorded
    endings: Ints  # as recorded; see `endings_of`
    nices: Ints
    usage_factors: Floats  # on the billing of the candidate that it starts in
    cancels_s: Ints  # when a job that only waited leaves the queue; NEVER for the others
    recorded_waits_s: Ints  # UNKNOWN where the record has none
    throttles: Ints  # by `jobs["array"]`
    candidate_tres: Sequence[Tres]  # by `machine.candidate_partitions`
    skipped: Mapping[str, int]
    adjusted: Mapping[str, int] = field(default_factory=dict)  # jobs kept, by what we assumed
    links: Table = field(default_factory=lambda: NO_LINKS)
    usage: Mapping[tuple[str, str], float] = field(default_factory=dict)  # by user, at `usage_s`
    usage_s: int = 0
    since_s: int | None = None  # up to which all goes as recorded
    # Jobs that load the cluster but are not measured: they still ran, or only waited.
    background: "Workload | None" = None

    @property
    def rates(self) -> Floats:
        """What each job is charged a second, in its first partition."""
        billing: Floats = self.machine.candidate_partitions["billing"][self.jobs["first_candidate"]]
        return billing * self.usage_factors

    def jittered(self, seed: int) -> Self:
        """Move each submission by up to JITTER_S either way. An array moves as one, as do parts."""
        shifts_s = np.random.default_rng(seed).integers(-JITTER_S, JITTER_S + 1, len(self.jobs))
        arrays = self.jobs["array"]
        firsts = np.zeros(len(self.throttles), np.int64)
        firsts[arrays] = np.arange(len(arrays))
        eligible_s = self.jobs["eligible_s"] + np.where(arrays, shifts_s[firsts[arrays]], shifts_s)
        level_parts(self.jobs["het"], eligible_s)
        order = eligible_s.argsort(kind="stable")
        moved = self.with_jobs(order)
        moved.jobs["eligible_s"] = eligible_s[order]
        return moved

    def with_jobs(self, chosen: Ints) -> Self:
        """Return a copy with these jobs, in this order, and the links among them."""
        links = self.links.copy()
        if len(links):  # or a few jobs of many would cost as much as all
            places = np.full(len(self.jobs), -1)
            places[chosen] = np.arange(len(chosen))
            links["parent"], links["child"] = places[links["parent"]], places[links["child"]]
        return replace(
            self,
            links=links[(links["parent"] >= 0) & (links["child"] >= 0)],
            **{name: getattr(self, name).take(chosen) for name in _BY_JOB},
        )

    def with_background(self) -> tuple["Workload", Ints]:
        """Return all the jobs of its span of time, and where its own are among them."""
        other, arrivals_s = self.background, self.jobs["eligible_s"]
        if other is None:
            return self, np.arange(len(self.jobs))
        both = {name: _joined(getattr(self, name), getattr(other, name)) for name in _BY_JOB}
        joined = replace(self, background=None, **both)
        order = joined.jobs["eligible_s"].argsort(kind="stable")
        meets = (joined.jobs["eligible_s"] <= arrivals_s[-1]) & (joined.cancels_s > arrivals_s[0])
        order = order[meets[order]]
        return joined.with_jobs(order), np.flatnonzero(order < len(self.jobs))


def _joined(some: Table, others: Table) -> Table:
    return np.concatenate((some, others), dtype=some.dtype)


def workload_of(history: History, cluster: Cluster, since_s: int | None = None) -> Workload:
    """Keep the jobs that ran and fit the cluster, and count the others by reason.

    Up to `since_s` all goes as recorded: jobs start when they did, and the others wait.
    """
    record_end_s = int(max(ends_of(history).max(initial=0), history["eligible_s"].max(initial=0)))
    cluster = throughout(history, cluster, record_end_s)
    since_s = window_start_s(history) if since_s is None else since_s
    skipped: Counter[str] = Counter()
    lost, eligible_s = np.zeros(len(history), bool), eligibility_of(history)
    if requeues_victims(cluster):
        lost, eligible_s = preempted_runs(history)
    hets = het_numbers(history["job_id"].tolist())
    level_parts(hets, eligible_s)
    rows, measured = eligible_s.argsort(kind="stable"), np.ones(len(history), bool)

    def drop(unfit: Flags, why: str, but_load: Flags | bool = False) -> Ints:
        skipped[why] += int((unfit & measured[rows]).sum())
        measured[rows[unfit]] = False
        return rows[~unfit | but_load]

    ran, finished = history["run_s"] > 0, history["finished"]
    cancels_s = np.where(ran, NEVER, np.where(finished, history["cancelled_s"], record_end_s))
    loads = ran | ((history["run_s"] < 0) & (cancels_s > eligible_s))
    rows = drop(~finished[rows], "still pending or running", loads[rows])
    rows = drop(history["run_s"][rows] < 0, "never started", loads[rows])
    rows = drop(history["run_s"][rows] == 0, "ran for no time")
    rows = drop(history["resized"][rows], "the rest of a job that was resized", loads[rows])
    rows = drop(lost[rows], "runs lost to preemption, which the model decides anew")
    reserved = [each.reservation for each in cluster.outages if each.reservation]
    rows = drop(
        np.isin(history["reservation"][rows], np.array(reserved, object)), "ran in a reservation"
    )
    builder = MachineBuilder(cluster)
    fitter = Fitter(builder, cluster)
    kinds, requests = codes_of(zip(*(history[c][rows] for c in REQUEST_COLUMNS), strict=True))
    fits = [fitter.fit(*request) for request in requests]
    for why in dict.fromkeys(fit.refusal for fit in fits if fit.refusal):
        unfit = np.array([fit.refusal == why for fit in fits])[kinds]
        rows, kinds = drop(unfit, why), kinds[~unfit]

    every = _workload(history, rows, cluster, builder, fits, kinds)
    jobs, starts_s = every.jobs, history["start_s"][rows]
    jobs["eligible_s"], every.cancels_s[:] = eligible_s[rows], cancels_s[rows]
    every.recorded_waits_s[starts_s != UNKNOWN] = (starts_s - eligible_s[rows]).clip(0)[
        starts_s != UNKNOWN
    ]
    if since_s is not None:
        begins_s = np.where(starts_s == UNKNOWN, np.where(ran[rows], 0, since_s), starts_s)
        jobs["begin_s"] = np.minimum(begins_s, since_s)
    if requeues_victims(cluster):
        jobs["no_requeue"] = killed_if_preempted(history, cluster.scheduler.job_requeue)[rows]
    tie_parts(jobs, hets[rows])
    untie_impossible(jobs, every.machine)
    kept = rows
    rows = drop(~within_limits(jobs, every.machine), "larger than a QOS or association limit")
    own, others = (
        np.flatnonzero(measured[kept]),
        np.flatnonzero(np.isin(kept, rows) & ~measured[kept]),
    )
    adjusted = _noted(history, kept[own])
    adjusted[_UNTIED] = int(((jobs["parts"] > 0) & (jobs["het"] == 0))[own].sum())
    for fit, count in zip(fits, np.bincount(kinds[own], minlength=len(fits)), strict=True):
        adjusted.update(dict.fromkeys(fit.assumptions, int(count)))
    first_s = int(jobs["eligible_s"].min(initial=record_end_s))
    owners = [every.users[user] for user in jobs["user"].tolist()] if cluster.associations else []
    usage = usage_at(first_s, cluster, owners, history.where(kept), every.rates) if owners else {}
    every = replace(
        every, skipped=+skipped, adjusted=+adjusted, usage=usage, usage_s=first_s, since_s=since_s
    )
    background = every.with_jobs(others) if len(others) else None
    return _with_dependencies(replace(every.with_jobs(own), background=background), history)


def _workload(
    history: History,
    rows: Ints,
    cluster: Cluster,
    builder: MachineBuilder,
    fits: list[Fit],
    kinds: Ints,
) -> Workload:
    """Lay out these rows, each of which has one of the `fits`."""
    shapes, qos_names = np.zeros(len(fits), JOB), history["qos"][rows]
    fill_requests(shapes, [fit.candidates for fit in fits])
    shapes["lists"] = [fit.lists for fit in fits]
    jobs = shapes.take(kinds)
    owners = zip(history["user"][rows], history["account"][rows], strict=True)
    jobs["user"], users = codes_of(owners)
    jobs["name"], names = codes_of(history["name"][rows])
    jobs["stem"] = codes_of(map(stem_of, names))[0][jobs["name"]]
    known_qos = {qos.name: index for index, qos in enumerate(cluster.qos)}
    qos = np.array([known_qos.get(name, len(known_qos)) for name in qos_names], np.int64)
    jobs["array"], throttles = arrays_of(history, rows)
    apply_site_rules(builder, cluster, jobs, kinds, qos_names, users, fits, throttles)
    machine = builder.build(now_s=0)
    jobs["size"] = machine.candidate_partitions["size"][jobs["first_candidate"]]
    jobs["tier"] = machine.candidate_partitions["tier"][jobs["first_candidate"]]
    jobs["time_min_s"] = history["time_min_s"][rows]
    jobs["due_s"], jobs["movable"], jobs["searched_factor"] = NEVER, True, -1
    jobs["limit_s"], runs_s = limits_and_runs(history, rows, cluster, machine, jobs)
    factors = np.array([*(each.usage_factor for each in cluster.qos), 1.0])[qos]
    if not cluster.config and not any(each.billing_weights for each in cluster.partitions):
        billed, rates = (
            history["billing"][rows],
            machine.candidate_partitions["billing"][jobs["first_candidate"]],
        )
        factors *= np.where(billed != 0, billed.clip(0) / rates, 1)
    by_job = history["nice"][rows], factors, np.full(len(rows), NEVER), np.full(len(rows), UNKNOWN)
    tables = cluster, machine, jobs, runs_s, rows, users, qos, qos_names, history["partition"][rows]
    return Workload(
        *tables, endings_of(history)[rows], *by_job, throttles, builder.candidate_tres, {}
    )


def _with_dependencies(workload: Workload, history: History) -> Workload:
    """A linked job arrives when it was submitted, and its parents then free it."""
    links = links_of(history, workload.rows)
    if not len(links):
        return workload
    children = links["child"]
    workload.jobs["eligible_s"][children] = history["submit_s"][workload.rows[children]]
    return replace(workload, links=links).with_jobs(
        workload.jobs["eligible_s"].argsort(kind="stable")
    )


def _noted(history: History, rows: Ints) -> Counter[str]:
    limits_s = history["limit_s"][rows]
    overran = (limits_s > 0) & (history["run_s"][rows] > limits_s)
    requeued = history["state"][rows] == "REQUEUED"
    return Counter(
        {
            "ran past their time limit, and are cut at it": int(overran.sum()),
            "have no time limit: they get their partition's, if any, and are never cut": int(
                (limits_s <= 0).sum()
            ),
            "are runs that ended in a requeue, each replayed as a job": int(requeued.sum()),
        }
    )
