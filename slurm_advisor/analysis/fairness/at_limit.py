"""When a waiting job could not have started, because it would have passed a limit."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import (
    Flags,
    Floats,
    Ints,
    Names,
    PeriodRuns,
    alike,
    grouped,
)
from slurm_advisor.model.cluster import Cluster

_SLACK_S = 60  # for which recorded times may overlap, with no limit passed
_PLAIN = {
    "jobs": "running job(s)",
    "cpu": "CPU(s)",
    "mem": "MiB of memory",
    "node": "node(s)",
    "gres/gpu": "GPU(s)",
    "billing": "billing unit(s)",
}


class Limit(NamedTuple):
    most: int
    unit: str
    own: bool  # it binds one user alone, and not an account or all of a QOS
    rows: Ints  # the jobs under it
    amounts: Floats  # of every job
    of_minutes: bool = False  # the load is amounts times the seconds left

    @property
    def text(self) -> str:
        most = self.most // 60 if self.of_minutes else self.most
        return f"{most:,} {self.unit.replace('(s)', '' if most == 1 else 's')}"


class Stops(NamedTuple):
    """Stretches of the period in which some like jobs of one user stood at a limit."""

    rows: Ints  # one of those jobs
    from_s: Ints
    to_s: Ints
    tasks: Floats
    limits: Ints  # into `named`
    named: list[tuple[str, bool]]  # each limit in words, and whether it is a user's own
    known: bool  # the site's limits are, beside the throttles of arrays


class _Shut(NamedTuple):
    """When one limit had no room for jobs of one size."""

    from_s: Ints
    to_s: Ints
    limit: int


def stops_of(jobs: PeriodRuns, cluster: Cluster, billing: Floats, nodes: Ints) -> Stops:
    """`nodes` numbers the sets of nodes that jobs can use, which no stretch may mix."""
    named: dict[tuple[str, bool], int] = {}
    shuts: list[_Shut] = []
    met: list[Ints] = []
    # Where several bind at once, the user's own is named.
    for limit in sorted((*_throttles(jobs), *_limits(jobs, cluster, billing)), key=_is_shared):
        for rows, from_s, to_s in _shut_times(jobs, limit):
            shuts.append(_Shut(from_s, to_s, named.setdefault((limit.text, limit.own), len(named))))
            met.append(rows)
    found = [(*np.zeros((3, 0), np.int64), np.zeros(0), np.zeros(0, np.int64))]
    found += (
        _stretches(jobs, rows, [shuts[at] for at in places])
        for rows, places in _classes(jobs, met, nodes)
    )
    rows, from_s, to_s, tasks, limits = map(np.concatenate, zip(*found, strict=True))
    unenforced = bool(cluster.config) and not cluster.scheduler.enforces_limits
    known = bool(cluster.qos or cluster.associations) or unenforced
    return Stops(rows, from_s, to_s, tasks, limits, list(named), known)


def _is_shared(limit: Limit) -> bool:
    return not limit.own


def _throttles(jobs: PeriodRuns) -> Iterator[Limit]:
    throttles, ones = jobs.history["throttle"], np.ones(len(jobs.cpus))
    rows = np.flatnonzero(throttles > 0)
    ids = [job_id.partition("_")[0] for job_id in jobs.history["job_id"][rows].tolist()]
    for tasks in grouped(rows, Names.of(np.array(ids, object)).of_job):
        yield Limit(int(throttles[tasks].max()), "running task(s) of an array", True, tasks, ones)


def _limits(jobs: PeriodRuns, cluster: Cluster, billing: Floats) -> Iterator[Limit]:
    if not (cluster.scheduler.enforces_limits and (cluster.qos or cluster.associations)):
        return
    from slurm_advisor.scheduler.limits import Counters  # loads the compiler

    history, counters = jobs.history, Counters(cluster)
    amounts = _amounts(jobs, billing)
    names = list(amounts)
    codes = {name: at for at, name in enumerate(names, 1)}  # as amounts, they tell what a cap is on
    owners = (jobs.users, jobs.accounts, Names.of(history["qos"]), jobs.partitions)
    under: dict[tuple[int, str, bool], list[Ints]] = defaultdict(list)
    everyone = np.arange(len(jobs.cpus))
    for rows in grouped(everyone, alike(*(each.of_job for each in owners))[1]):
        user, account, qos, partition = (each.names[each.of_job[rows[0]]] for each in owners)
        # A limit is shared if it would bind a stranger of the same account and QOS too.
        shared = counters.limit_uses("\0", account, qos, partition, codes)
        for use in counters.limit_uses(user, account, qos, partition, codes):
            under[use[0], names[use[1] - 1], use not in shared].append(rows)
    for (lane, name, own), parts in under.items():
        of_minutes = lane in counters.minute_limits
        unit = _PLAIN.get(name, f"of {name}")
        unit = f"{name}-minute(s) left to running jobs" if of_minutes else unit
        rows = np.concatenate(parts)
        yield Limit(counters.capacity(lane), unit, own, rows, amounts[name], of_minutes)


def _amounts(jobs: PeriodRuns, billing: Floats) -> dict[str, Floats]:
    """What each job takes, by Slurm's names for the resources."""
    history, types = jobs.history, Names.of(jobs.history["gpu_type"])
    columns = {
        "jobs": np.ones(len(billing)),
        "cpu": jobs.cpus,
        "mem": history["memory_mib"].clip(0),
        "node": history["nodes"].clip(1),
        "billing": billing // 1,
        "gres/gpu": jobs.gpus,
        "gres/shard": history["shards"],
    }
    for name in filter(None, types.names):
        columns[f"gres/gpu:{name.lower()}"] = jobs.gpus * types.matching(name.__eq__)
    return {name: column.astype(np.float64) for name, column in columns.items() if column.any()}


def _shut_times(jobs: PeriodRuns, limit: Limit) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Yield the jobs of each size that met the limit, and when it had no room for them."""
    rows = limit.rows[limit.amounts[limit.rows] > 0]
    waiters = rows[jobs.among[rows] & (jobs.queued_s[rows] > 0)]
    if not len(waiters):
        return
    needs = limit.amounts[waiters] * (jobs.limit_s[waiters].clip(0) if limit.of_minutes else 1)
    edges_s, loads, falls = _load(jobs, limit, rows[jobs.ran_s[rows] > 0])
    from_s, to_s = edges_s[:-1], edges_s[1:]

    def above(level: float) -> Ints:
        """For how long the load stays above a level, in each stretch."""
        lengths_s = to_s - from_s
        if limit.of_minutes:
            lengths_s = np.minimum(lengths_s, np.ceil((loads - level) / falls.clip(1e-9)))
        return np.where(loads > level, lengths_s, 0).astype(np.int64)

    # We know today's limits. While the record passes one, it was not yet in force.
    passed = _joined(from_s, from_s + above(limit.most))
    in_force_s = passed[1][passed[1] - passed[0] > _SLACK_S].max(initial=jobs.since_s)
    near = (from_s >= in_force_s) & (loads + needs.max() > limit.most)
    from_s, to_s, loads, falls = (each[near] for each in (from_s, to_s, loads, falls))
    bound = np.flatnonzero(needs + loads.max(initial=-np.inf) > limit.most)
    for some in grouped(bound, needs[bound]):
        shut = _joined(from_s, from_s + above(limit.most - needs[some[0]]))
        own = waiters[some]
        firsts = shut[1].searchsorted(jobs.eligible_s[own], "right")
        if len(own := own[firsts < shut[0].searchsorted(jobs.left_s[own])]):
            yield own, *shut


def _load(jobs: PeriodRuns, limit: Limit, rows: Ints) -> tuple[Ints, Floats, Floats]:
    """Return the moments when it changes, the load after each, and how fast that then falls."""
    began_s, amounts = jobs.began_s[rows], limit.amounts[rows]
    times_s = np.concatenate((began_s, began_s + jobs.run_s[rows], [jobs.since_s, jobs.until_s]))
    edges_s, places = np.unique(times_s.clip(jobs.since_s, jobs.until_s), return_inverse=True)

    def running(values: Floats) -> Floats:
        return np.bincount(places, np.concatenate((values, -values, [0, 0]))).cumsum()[:-1]

    held = running(amounts)
    if not limit.of_minutes:
        return edges_s, held, np.zeros(len(held))
    due_s = began_s + np.maximum(jobs.limit_s[rows], jobs.run_s[rows]) - jobs.since_s
    return edges_s, running(amounts * due_s) - held * (edges_s[:-1] - jobs.since_s), held


def _joined(from_s: Ints, to_s: Ints) -> tuple[Ints, Ints]:
    """Drop the empty stretches, and join those that touch."""
    from_s, to_s = from_s[to_s > from_s], to_s[to_s > from_s]
    apart: Flags = np.ones(len(from_s) + 1, bool)
    apart[1:-1] = from_s[1:] > to_s[:-1]
    return from_s[apart[:-1]], to_s[apart[1:]]


def _classes(jobs: PeriodRuns, met: list[Ints], nodes: Ints) -> Iterator[tuple[Ints, list[int]]]:
    """Yield jobs that met the same limits and count alike in every figure, with those limits."""
    if not met:
        return
    kinds, last = np.zeros(len(nodes), np.int64), 0
    for rows in met:  # split each kind into those that met it and the rest
        parts, numbers = np.unique(kinds[rows], return_inverse=True)
        kinds[rows], last = last + 1 + numbers, last + len(parts)
    places: dict[int, list[int]] = defaultdict(list)
    for at, rows in enumerate(met):
        for kind in np.unique(kinds[rows]).tolist():
            places[kind].append(at)
    stopped = np.flatnonzero(kinds)
    columns = (kinds, jobs.users.of_job, jobs.accounts.of_job, nodes)
    for rows in grouped(stopped, alike(*(each[stopped] for each in columns))[1]):
        yield rows, places[int(kinds[rows[0]])]


def _stretches(
    jobs: PeriodRuns, rows: Ints, shuts: list[_Shut]
) -> tuple[Ints, Ints, Ints, Floats, Ints]:
    """Count the waiting tasks over time, since an array times its handovers would be millions."""
    rows = rows[jobs.eligible_s[rows].argsort()]
    came_s, left_s = jobs.eligible_s[rows].clip(jobs.since_s), jobs.left_s[rows]
    times_s = [came_s, left_s]
    for shut in shuts:
        ends = np.maximum.accumulate(shut.from_s.searchsorted(left_s))
        firsts = shut.to_s.searchsorted(came_s, "right")
        firsts[1:] = np.maximum(firsts[1:], ends[:-1])
        counts = (ends - firsts).clip(0)
        during = np.repeat(firsts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        times_s += (shut.from_s[during], shut.to_s[during])
    edges_s, places = np.unique(np.concatenate(times_s), return_inverse=True)
    steps = np.concatenate((jobs.tasks[rows], -jobs.tasks[rows]))
    tasks = np.bincount(places[: len(steps)], steps, len(edges_s)).cumsum()
    limits = np.full(len(edges_s), -1)
    for shut in reversed(shuts):
        begun, ended = (each.searchsorted(edges_s, "right") for each in shut[:2])
        limits[begun > ended] = shut.limit
    at = np.flatnonzero((limits >= 0) & (tasks > 0))
    return np.full(len(at), rows[0]), edges_s[at], edges_s[at + 1], tasks[at], limits[at]


def at_limits(jobs: PeriodRuns, owners: Names, stops: Stops) -> tuple[Floats, Floats, list[str]]:
    """Return each owner's seconds at users' own limits and at shared ones, and the chief limit."""
    count, mine = len(owners.names), jobs.chosen[stops.rows]
    whose, limits = owners.of_job[stops.rows[mine]], stops.limits[mine]
    stood_s = ((stops.to_s - stops.from_s) * stops.tasks)[mine]
    own = np.array([own for _, own in stops.named], bool)[limits]
    own_s, shared_s = (np.bincount(whose[s], stood_s[s], count).astype(float) for s in (own, ~own))
    chief = [""] * count
    # Of the kind, own or shared, at which the owner stood longer.
    of_kind = own == (own_s >= shared_s)[whose]
    whose, limits = whose[of_kind], limits[of_kind]
    firsts, pairs = alike(whose, limits)
    for at in firsts[np.bincount(pairs, stood_s[of_kind]).argsort(kind="stable")].tolist():
        chief[whose[at]] = stops.named[limits[at]][0]
    return own_s, shared_s, chief
