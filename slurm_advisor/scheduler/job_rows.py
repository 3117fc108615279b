"""The columns of a past job's row that its array and the site's rules decide."""

from collections.abc import Iterable

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import History
from slurm_advisor.model.job import ArrayTasks
from slurm_advisor.scheduler.machine import MachineBuilder
from slurm_advisor.scheduler.requests import Fit
from slurm_advisor.scheduler.tables import COUNT, UNLIMITED_S, Machine


def arrays_of(history: History, rows: Ints) -> tuple[Ints, Ints]:
    """Number the arrays from 1. Return each job's, and each array's throttle."""
    ids = (job_id.partition("_") for job_id in history["job_id"][rows])
    arrays, names = codes_of(["", *(array * bool(is_task) for array, is_task, _ in ids)])
    throttles = np.zeros(len(names), np.int64)
    np.maximum.at(throttles, arrays[1:], history["throttle"][rows] * (arrays[1:] > 0))
    return arrays[1:], throttles


def apply_site_rules(
    builder: MachineBuilder,
    cluster: Cluster,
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
    found, accounts = [], Accounts(cluster)
    for kind, user, qos, array in keys:
        fit, (name, account) = fits[kind], users[user]
        owner = name, account, qos, fit.partition
        needs = builder.needs(fit.candidates, owner, fit.licenses)
        tasks = ArrayTasks(array, (), throttle=int(throttles[array]))
        span = builder.uses(needs + builder.counters.throttle_uses(tasks))
        found.append((*span, accounts.threshold(*owner), accounts.never_reserves(qos)))
    columns = np.array(found, np.int64).reshape(-1, 4)[codes].T
    jobs["first_use"], jobs["end_use"], jobs["threshold"], jobs["never_reserves"] = columns


def within_limits(jobs: Table, machine: Machine) -> Flags:
    allowed, resources = np.ones(len(jobs), bool), machine.resources
    for offset in range((jobs["end_use"] - jobs["first_use"]).max(initial=0)):
        uses = machine.uses[np.minimum(jobs["first_use"] + offset, jobs["end_use"] - 1)]
        seconds = np.where(resources["counts_minutes"][uses["resource"]], jobs["limit_s"], 1)
        too_large = uses["amount"] * seconds > resources["amounts"][uses["resource"], COUNT]
        allowed &= ~too_large | (jobs["first_use"] == jobs["end_use"])
    return allowed


def limits_and_runs(
    history: History, rows: Ints, cluster: Cluster, machine: Machine, jobs: Table
) -> tuple[Ints, Ints]:
    """A run is cut at the limit that it asked for, but never at one that we guessed."""
    asked_s, runs_s = history["limit_s"][rows], history["run_s"][rows].clip(1, UNLIMITED_S)
    longest_s = np.array([each.max_time_s or UNLIMITED_S for each in cluster.partitions])
    guessed_s = longest_s[machine.candidate_partitions["partition"][jobs["first_candidate"]]]
    guessed_s = np.where(guessed_s < runs_s, UNLIMITED_S, guessed_s)
    limits_s = np.minimum(np.where(asked_s > 0, asked_s, guessed_s), UNLIMITED_S)
    return limits_s, np.minimum(runs_s, limits_s)
