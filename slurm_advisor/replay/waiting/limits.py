"""The limits, throttles and licences that the runs of a record count against."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Table
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import History
from slurm_advisor.model.loans import without_loans
from slurm_advisor.replay.waiting.sweep import COUNTER
from slurm_advisor.scheduler.job_rows import apply_site_rules, arrays_of
from slurm_advisor.scheduler.limits import Kind
from slurm_advisor.scheduler.machine import MachineBuilder
from slurm_advisor.scheduler.requests import Fit
from slurm_advisor.scheduler.tables import record

_RULED = record("user array first_use end_use threshold never_reserves")
_STRANGER = "\0"
_PLAIN = {
    "jobs": "running job(s)",
    "cpu": "CPU(s)",
    "mem": "MiB of memory",
    "node": "node(s)",
    "gres/gpu": "GPU(s)",
    "billing": "billing unit(s)",
}


class Limit(NamedTuple):
    text: str
    is_own: bool  # it binds one user alone, and not an account or all of a QOS
    kind: Kind  # with no TRES for an array's throttle
    most: int  # run minutes come in seconds


def count_runs(
    history: History, cluster: Cluster, builder: MachineBuilder, fits: list[Fit], runs: Table
) -> tuple[Table, dict[int, Limit]]:
    """Give `runs` their uses. Return the counters, as the builder numbers them, and the limits."""
    recorded, history = history, without_loans(history, (each.name for each in cluster.qos))
    runs["lent"] = recorded["qos"] != history["qos"]
    is_limited = cluster.scheduler.enforces_limits and bool(cluster.qos or cluster.associations)
    is_licensed = np.array([bool(fit.licenses) for fit in fits])[runs["request"]]
    rows = np.flatnonzero(is_limited | is_licensed | (history["throttle"] > 0))
    jobs, requests, qos = np.zeros(len(rows), _RULED), runs["request"][rows], history["qos"][rows]
    jobs["user"], users = codes_of(
        zip(history["user"][rows], history["account"][rows], strict=True)
    )
    jobs["array"], throttles = arrays_of(history, rows)
    apply_site_rules(builder, cluster, jobs, requests, qos, users, fits, throttles)
    runs["first_use"][rows], runs["end_use"][rows] = jobs["first_use"], jobs["end_use"]
    partitions = np.array([fit.partition for fit in fits], object)[requests]
    owners = set(zip(jobs["user"].tolist(), qos, partitions, strict=True))
    limits = _named(builder, [(*users[user], *rest) for user, *rest in sorted(owners)])

    known = builder.counters
    counters = np.zeros(len(cluster.nodes) + len(known.capacities), COUNTER)
    counters["most"][len(cluster.nodes) :] = known.capacities
    counters["is_limit"][list(limits)] = True
    counters["is_own"][list(limits)] = [limit.is_own for limit in limits.values()]
    counters["counts_minutes"][list(known.minute_limits)] = True
    return counters, limits


def _named(builder: MachineBuilder, owners: list[tuple[str, ...]]) -> dict[int, Limit]:
    known = builder.counters
    limits = {
        counter: Limit(_text(most, "running task(s) of an array"), True, ("", False), most)
        for counter in known.job_limits - known.limits
        for most in [known.capacity(counter)]
    }
    names = sorted({name for tres in builder.candidate_tres for name in tres})
    codes = {name: at for at, name in enumerate(names, 1)}  # as amounts, they tell what a cap is on
    for user, account, qos, partition in owners:
        # A limit is shared if it would bind a stranger of the same account and QOS too.
        shared = known.limit_uses(_STRANGER, account, qos, partition, codes)
        for counter, code in known.limit_uses(user, account, qos, partition, codes):
            name, most = names[code - 1], known.capacity(counter)
            if counter in known.minute_limits:
                text = _text(most // 60, f"{name}-minute(s) left to running jobs")
            else:
                text = _text(most, _PLAIN.get(name, f"of {name}"))
            kind = name, counter in known.minute_limits
            limits[counter] = Limit(text, (counter, code) not in shared, kind, most)
    return limits


def _text(most: int, unit: str) -> str:
    return f"{most:,} {unit.replace('(s)', '' if most == 1 else 's')}"
