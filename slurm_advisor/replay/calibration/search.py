"""Choose, by replaying, the settings that a record does not show directly."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from slurm_advisor.errors import AdvisorError
from slurm_advisor.formats.cluster_toml_keys import OUT_OF_SERVICE
from slurm_advisor.formats.overrides import with_slurm_keys
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.replay.calibration.record import Loads, Record
from slurm_advisor.replay.calibration.replays import WaitError, replayed_waits, wait_error
from slurm_advisor.replay.calibration.stated import AGE_WEIGHT, Stated
from slurm_advisor.replay.runs import Report

SAMPLE_JOBS = 12_000
_LEAST_GAIN = 0.02  # of the loss: less than this is a replay's chaos
_LEAST_LOSS = 0.01
_MOST_OUT_OF_SERVICE = 0.12
_LONGEST_WINDOW_MINUTES = 43_200
_DAY_S = 86_400
_BACKLOG_S = 3600


class Change(NamedTuple):
    keys: dict[str, str]  # of slurm.conf
    out_of_service_cpus: int = 0


class Choice(NamedTuple):
    change: Change
    before: WaitError
    after: WaitError


def fit_settings(
    history: History, record: Record, cluster: Cluster, stated: Stated, report: Report
) -> tuple[Cluster, list[Choice]]:
    """Try one kind of change after another, and keep its best value if that clearly helps."""
    error_of = _sample(history, record)
    steps, error, choices = list(_steps(record, cluster, stated)), None, []
    total, done = sum(map(len, steps)), 0
    for changes in steps:
        if not (error := error or error_of(cluster)):
            break
        best: tuple[Cluster, Choice] | None = None
        to_beat = error.loss - max(_LEAST_LOSS, _LEAST_GAIN * error.loss)
        for change in changes:
            report(done / total)
            done += 1
            if "PriorityDecayHalfLife" in change.keys and not cluster.scheduler.weight_fair_share:
                continue
            changed = _changed(cluster, change, record)
            tried = error_of(changed)
            # A cluster that fits fewer jobs has an easier task.
            if tried and (tried.loss if tried.jobs == error.jobs else inf) < to_beat:
                to_beat, best = tried.loss, (changed, Choice(change, error, tried))
        if best:
            cluster, error = best[0], best[1].after
            choices.append(best[1])
    return cluster, choices


def _sample(history: History, record: Record) -> Callable[[Cluster], WaitError | None]:
    """Judge by the stretch of the record in which most jobs had to wait."""
    count = min(SAMPLE_JOBS, len(record))
    sums = np.concatenate(([0], np.log1p(record.waits_s / 600).cumsum()))
    first = int(np.argmax(sums[count:] - sums[:-count]))
    since_s, until_s = int(record.eligible_s[first]), int(record.eligible_s[first + count - 1])
    ends_s = np.where(history["start_s"] == UNKNOWN, since_s, history["start_s"] + history["run_s"])
    gone = np.where(history["cancelled_s"] > 0, history["cancelled_s"], ends_s) < since_s
    part = history.where(~gone & (history["eligible_s"] <= until_s))
    return partial(_error_since, part, since_s)


def _error_since(part: History, since_s: int, cluster: Cluster) -> WaitError | None:
    try:
        waits_s = replayed_waits(part, cluster, since_s, lambda _: None)
    except AdvisorError:  # under these settings some job would never start
        return None
    return wait_error(part, waits_s, part["eligible_s"] >= since_s)


def _steps(record: Record, cluster: Cluster, stated: Stated) -> Iterator[list[Change]]:
    longest = min(ceil(record.runs["limit_s"].max() / 60), _LONGEST_WINDOW_MINUTES)
    if not stated.backfill and 60 * longest > cluster.scheduler.bf_window_s:
        yield [Change({"bf_window": str(longest)})]
    if not stated.priority:
        yield [Change({"PriorityWeightFairShare": str(AGE_WEIGHT * n // 10)}) for n in (3, 10, 100)]
    if not stated.outages and (missing := missing_cpus(record, cluster)):
        yield [Change({}, cpus) for cpus in dict.fromkeys((missing // 2, missing)) if cpus]
    if not stated.priority:
        yield [Change({"PriorityMaxAge": "1-0"})]
        large, larger = ({"PriorityWeightJobSize": str(AGE_WEIGHT * n)} for n in (1, 3))
        yield [Change(large), Change(larger), Change(large | {"PriorityFavorSmall": "yes"})]
        yield [Change({"PriorityDecayHalfLife": days}) for days in ("1-0", "30-0")]


def missing_cpus(record: Record, cluster: Cluster) -> int:
    """Return how far the load's peak fell short of the cluster on a typical day with a backlog."""
    held = Loads(record, record.codes("")[0]).at(record.start_s, record.amounts("cpus"))
    _, days = np.unique(record.start_s // _DAY_S, return_inverse=True)
    peaks = np.zeros(days.max() + 1, np.int64)
    np.maximum.at(peaks, days, held)
    backlog_days = days[record.waits_s > _BACKLOG_S]  # once for each job that waited
    if not len(backlog_days):
        return 0
    capacity = sum(node.cpus for node in cluster.nodes if node.state != OUT_OF_SERVICE)
    spare = capacity - int(record.runs["cpus"].max())
    short = capacity - int(np.median(peaks[backlog_days]))
    return max(0, min(short, spare, int(_MOST_OUT_OF_SERVICE * capacity)))


def _changed(cluster: Cluster, change: Change, record: Record) -> Cluster:
    if change.keys:
        return with_slurm_keys(cluster, change.keys)
    if cluster.nodes[0].pool:
        return _with_smaller_pool(cluster, change.out_of_service_cpus)
    # They come from the commonest kind of node in the partition where jobs waited most.
    codes, names = record.codes("partition")
    busiest = names[int(np.bincount(codes, record.waits_s).argmax())]
    hosts = {host for each in cluster.partitions if each.name == busiest for host in each.nodes}
    nodes = [node for node in cluster.nodes if node.name in hosts] or list(cluster.nodes)
    kind = Counter((node.cpus, node.gpus) for node in nodes).most_common(1)[0][0]
    alike = [node.name for node in reversed(nodes) if (node.cpus, node.gpus) == kind]
    out = set(alike[: min(change.out_of_service_cpus // kind[0], len(alike) // 4)])
    changed = (replace(n, state=OUT_OF_SERVICE) if n.name in out else n for n in cluster.nodes)
    return replace(cluster, nodes=tuple(changed))


def _with_smaller_pool(cluster: Cluster, cpus: int) -> Cluster:
    whole, *others = cluster.nodes
    gpus = whole.gpus * cpus // whole.cpus
    left = replace(whole, cpus=whole.cpus - cpus, gpus=whole.gpus - gpus)
    idle = replace(whole, name=f"{whole.name}-idle", cpus=cpus, gpus=gpus, state=OUT_OF_SERVICE)
    return replace(cluster, nodes=(left, idle, *others))
