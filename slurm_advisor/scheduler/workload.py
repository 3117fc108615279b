"""A history as jobs to submit to the model."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import History
from slurm_advisor.model.job import ArrayTasks
from slurm_advisor.scheduler.machine import MachineBuilder, fill_requests
from slurm_advisor.scheduler.requests import REQUEST_COLUMNS, Fit, Fitter
from slurm_advisor.scheduler.tables import COUNT, JOB, NEVER, NO_LINKS, UNLIMITED_S, Machine

JITTER_S = 30
_BY_JOB = ("jobs", "true_runs_s", "rows", "qos", "qos_names")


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
    throttles: Ints  # by `jobs["array"]`
    skipped: Mapping[str, int]
    adjusted: Mapping[str, int] = field(default_factory=dict)  # jobs kept, by what we assumed
    links: Table = field(default_factory=lambda: NO_LINKS)

    def jittered(self, seed: int) -> Self:
        """Move each submission by up to JITTER_S either way. An array moves as one."""
        shifts_s = np.random.default_rng(seed).integers(-JITTER_S, JITTER_S + 1, len(self.jobs))
        arrays = self.jobs["array"]
        firsts = np.zeros(len(self.throttles), np.int64)
        firsts[arrays] = np.arange(len(arrays))
        eligible_s = self.jobs["eligible_s"] + np.where(arrays, shifts_s[firsts[arrays]], shifts_s)
        order = eligible_s.argsort(kind="stable")
        moved = self.with_jobs(order)
        moved.jobs["eligible_s"] = eligible_s[order]
        return moved

    def with_jobs(self, chosen: Ints) -> Self:
        """Return a copy with these jobs, in this order, and the links among them."""
        places, links = np.full(len(self.jobs), -1), self.links.copy()
        places[chosen] = np.arange(len(chosen))
        links["parent"], links["child"] = places[links["parent"]], places[links["child"]]
        return replace(
            self,
            links=links[(links["parent"] >= 0) & (links["child"] >= 0)],
            **{name: getattr(self, name).take(chosen) for name in _BY_JOB},
        )


def workload_of(history: History, cluster: Cluster, since_s: int | None = None) -> Workload:
    """Keep the jobs that ran and fit the cluster, and count the others by reason.

    Up to `since_s` all goes as recorded: jobs start when they did, and the others wait.
    """
    cluster = _whole(cluster)
    skipped: Counter[str] = Counter()
    rows = history["eligible_s"].argsort(kind="stable")

    def drop(unfit: Flags, why: str) -> Ints:
        skipped[why] += int(unfit.sum())
        return rows[~unfit]

    rows = drop(~history["finished"][rows], "still pending or running")
    rows = drop(history["run_s"][rows] < 0, "never started")
    rows = drop(history["run_s"][rows] == 0, "ran for no time")
    builder = MachineBuilder(cluster)
    fitter = Fitter(builder, cluster)
    kinds, requests = codes_of(zip(*(history[c][rows] for c in REQUEST_COLUMNS), strict=True))
    fits = [fitter.fit(*request) for request in requests]
    places = [fit.candidates for fit in fits]
    for why in dict.fromkeys(fit.refusal for fit in fits if fit.refusal):
        unfit = np.array([fit.refusal == why for fit in fits])[kinds]
        rows, kinds = drop(unfit, why), kinds[~unfit]

    shapes = np.zeros(len(places), JOB)
    fill_requests(shapes, places)
    jobs = shapes.take(kinds)
    owners = zip(history["user"][rows], history["account"][rows], strict=True)
    jobs["user"], users = codes_of(owners)
    jobs["name"], _ = codes_of(history["name"][rows])
    known_qos = {qos.name: index for index, qos in enumerate(cluster.qos)}
    qos = np.array([known_qos.get(name, len(known_qos)) for name in history["qos"][rows]], np.int64)
    jobs["array"], throttles = _arrays(history, rows)
    if cluster.scheduler.enforces_limits or throttles.any():
        _count_against_limits(builder, jobs, kinds, history["qos"][rows], users, fits, throttles)
    machine = builder.build(now_s=0)
    jobs["tier"] = machine.options["tier"][jobs["first_option"]]
    _, qos_ranks = np.unique([*(each.priority for each in cluster.qos), 0], return_inverse=True)
    jobs["qos_rank"] = qos_ranks[qos]
    jobs["eligible_s"], jobs["due_s"], jobs["movable"] = history["eligible_s"][rows], NEVER, True
    jobs["searched_factor"] = -1
    jobs["limit_s"], runs_s = _limits_and_runs(history, rows, cluster, machine, jobs)
    allowed = _within_limits(jobs, machine)
    rows = drop(~allowed, "larger than a QOS or association limit")
    jobs = jobs if allowed.all() else jobs[allowed]
    adjusted = _noted(history, rows)
    for fit, count in zip(fits, np.bincount(kinds[allowed], minlength=len(fits)), strict=True):
        adjusted.update(dict.fromkeys(fit.assumptions, int(count)))
    runs_s, qos = runs_s[allowed], qos[allowed]
    return Workload(
        cluster,
        machine,
        jobs,
        runs_s,
        rows,
        users,
        qos,
        history["qos"][rows],
        throttles,
        +skipped,
        +adjusted,
    )


def _whole(cluster: Cluster) -> Cluster:
    """A snapshot's outages and reservations are of one moment, not of the whole history."""
    nodes = tuple(replace(node, usable=node.state != "future") for node in cluster.nodes)
    if not cluster.config and len({node.weight for node in nodes}) == 1:
        # With no weights to go by, fill small nodes first, as Slurm's manual advises.
        nodes = tuple(replace(node, weight=node.cpus) for node in nodes)
    return replace(cluster, nodes=nodes, reservations=())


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


def _arrays(history: History, rows: Ints) -> tuple[Ints, Ints]:
    """Number the arrays from 1. Return each job's, and each array's throttle."""
    ids = (job_id.partition("_") for job_id in history["job_id"][rows])
    arrays, names = codes_of(["", *(array * bool(is_task) for array, is_task, _ in ids)])
    throttles = np.zeros(len(names), np.int64)
    np.maximum.at(throttles, arrays[1:], history["throttle"][rows] * (arrays[1:] > 0))
    return arrays[1:], throttles


def _count_against_limits(
    builder: MachineBuilder,
    jobs: Table,
    kinds: Ints,
    qos_names: Iterable[str],
    users: list[tuple[str, str]],
    fits: list[Fit],
    throttles: Ints,
) -> None:
    throttled = (jobs["array"] * (throttles[jobs["array"]] > 0)).tolist()
    codes, keys = codes_of(
        zip(kinds.tolist(), jobs["user"].tolist(), qos_names, throttled, strict=True)
    )
    spans = []
    for kind, user, qos, array in keys:
        name, account = users[user]
        needs = builder.needs(fits[kind].candidates, (name, account, qos, fits[kind].partition), ())
        tasks = ArrayTasks(array, (), throttle=int(throttles[array]))
        spans.append(builder.uses(needs + builder.counters.throttle_uses(tasks)))
    jobs["first_use"], jobs["end_use"] = np.array(spans, np.int64).reshape(-1, 2)[codes].T


def _within_limits(jobs: Table, machine: Machine) -> Flags:
    too_large = machine.uses["amount"] > machine.lanes["amounts"][machine.uses["lane"], COUNT]
    so_far = np.concatenate(([0], too_large.cumsum()))
    allowed: Flags = so_far[jobs["first_use"]] == so_far[jobs["end_use"]]
    return allowed


def _limits_and_runs(
    history: History, rows: Ints, cluster: Cluster, machine: Machine, jobs: Table
) -> tuple[Ints, Ints]:
    """A run is cut at the limit that it asked for, but never at one that we guessed."""
    asked_s, runs_s = history["limit_s"][rows], np.minimum(history["run_s"][rows], UNLIMITED_S)
    longest_s = np.array([each.max_time_s or UNLIMITED_S for each in cluster.partitions])
    guessed_s = longest_s[machine.options["partition"][jobs["first_option"]]]
    guessed_s = np.where(guessed_s < runs_s, UNLIMITED_S, guessed_s)
    limits_s = np.minimum(np.where(asked_s > 0, asked_s, guessed_s), UNLIMITED_S)
    return limits_s, np.minimum(runs_s, limits_s)
