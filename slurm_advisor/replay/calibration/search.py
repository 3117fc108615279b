"""Choose, by replaying, the settings that a record does not show directly."""

from collections import Counter
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.errors import AdvisorError
from slurm_advisor.formats.cluster_file.overrides import with_slurm_keys
from slurm_advisor.formats.cluster_file.toml_keys import OUT_OF_SERVICE
from slurm_advisor.model.cluster import Cluster, Qos
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.replay.calibration.record import Record
from slurm_advisor.replay.calibration.replays import WaitError, replayed_waits, wait_error
from slurm_advisor.replay.calibration.stated import AGE_WEIGHT, Stated
from slurm_advisor.replay.runs import Report

_SAMPLE_JOBS = 12_000
_LONG_RECORD_JOBS = 40_000  # its own replays take long, so its sample is half as large
_DEEP_QUEUE_JOBS = 200  # a deeper queue costs more to replay, and says no more
_LEAST_GAIN = 0.02  # of the loss: less than this is a replay's chaos
_LEAST_LOSS = 0.01
_MOST_OUT_OF_SERVICE = 0.12
_LONGEST_WINDOW_MINUTES = 43_200
_DAY_S = 86_400
_BACKLOG_S = 3600
_VALUES = {
    "PriorityWeightFairShare": [str(AGE_WEIGHT * tenths // 10) for tenths in (3, 10, 100)],
    "PriorityWeightQOS": [str(AGE_WEIGHT * times) for times in (1, 10)],
    "PriorityWeightPartition": [str(AGE_WEIGHT * times) for times in (1, 10)],
    "PriorityMaxAge": ["1-0"],
    "PriorityWeightJobSize": [str(AGE_WEIGHT * times) for times in (1, 3)],
    "PriorityDecayHalfLife": ["1-0", "30-0"],
}
_FIRST_STEPS = ("bf_window", "PriorityWeightFairShare", "out_of_service")
_STEPS = tuple(dict.fromkeys((*_FIRST_STEPS, *_VALUES)))
_RANKED_BY = {"PriorityWeightQOS": "qos", "PriorityWeightPartition": "partition"}


class Change(NamedTuple):
    keys: dict[str, str]  # of slurm.conf
    out_of_service_cpus: int = 0
    ranked: tuple[str, ...] = ()  # the QOS or partitions that the key weighs, lowest first


class Choice(NamedTuple):
    change: Change
    before: WaitError
    after: WaitError


class _Tried(NamedTuple):
    cluster: Cluster
    waits_s: Ints
    error: WaitError


class _Search:
    """Judges by the stretch of the record in which most jobs had to wait."""

    def __init__(self, history: History, record: Record) -> None:
        count = min(len(record), _SAMPLE_JOBS // (1 + (len(record) > _LONG_RECORD_JOBS)))
        worth = np.log1p(record.waits_s / 600)
        if len(record) > _LONG_RECORD_JOBS:
            started = np.sort(record.start_s).searchsorted(record.eligible_s, "right")
            worth /= np.maximum(1, (np.arange(len(record)) - started) / _DEEP_QUEUE_JOBS)
        sums = np.concatenate(([0], worth.cumsum()))
        first = int(np.argmax(sums[count:] - sums[:-count]))
        since_s, until_s = record.eligible_s[[first, first + count - 1]].tolist()
        started, cancelled = history["start_s"] != UNKNOWN, history["cancelled_s"]
        ended = started & (history["start_s"] + history["run_s"] < since_s)
        gone = ended | ((cancelled > 0) & (cancelled < since_s))
        self._part = history.where(~gone & (history["eligible_s"] <= until_s))
        self._record, self._since_s = record, since_s

    def tried(self, cluster: Cluster) -> _Tried | None:
        try:
            waits_s = replayed_waits(self._part, cluster, self._since_s, lambda _: None)
        except AdvisorError:  # under these settings some job would never start
            return None
        error = wait_error(self._part, waits_s, self._part["eligible_s"] >= self._since_s)
        return _Tried(cluster, waits_s, error) if error else None

    def changes(self, step: str, now: _Tried) -> list[Change]:
        scheduler, record = now.cluster.scheduler, self._record
        if step == "bf_window":
            minutes = min(ceil(record.runs["limit_s"].max() / 60), _LONGEST_WINDOW_MINUTES)
            return [Change({step: str(minutes)})] * (60 * minutes > scheduler.bf_window_s)
        if step == "out_of_service":
            missing = missing_cpus(record, now.cluster)
            return [Change({}, cpus) for cpus in dict.fromkeys((missing // 2, missing)) if cpus]
        if step == "PriorityDecayHalfLife" and not scheduler.weight_fair_share:
            return []
        if step in _RANKED_BY and not _ranks_are_stated(now.cluster, step):
            ranked = self._ranked(_RANKED_BY[step], now.waits_s)
            return [Change({step: value}, 0, ranked) for value in _VALUES[step] if ranked[1:]]
        changes = [Change({step: value}) for value in _VALUES[step]]
        if step == "PriorityWeightJobSize":
            changes.append(Change(changes[0].keys | {"PriorityFavorSmall": "yes"}))
        return changes

    def _ranked(self, column: str, waits_s: Ints) -> tuple[str, ...]:
        """Put last those whose jobs did best, against what the model gives them so far."""
        known = (waits_s != UNKNOWN) & (self._part["start_s"] != UNKNOWN)
        runs = self._part.where(known & (self._part[column] != ""))
        model_s = waits_s[known & (self._part[column] != "")]
        gains = np.log(
            (model_s + 600) / (np.maximum(0, runs["start_s"] - runs["eligible_s"]) + 600)
        )
        codes, names = codes_of(runs[column].tolist())
        return tuple(names[at] for at in (np.bincount(codes, gains) / np.bincount(codes)).argsort())


def fit_settings(
    history: History, record: Record, cluster: Cluster, stated: Stated, report: Report
) -> tuple[Cluster, list[Choice]]:
    """Try one kind of change after another, and keep its best value if that clearly helps."""
    is_stated = {"bf_window": stated.backfill, "out_of_service": stated.outages}
    steps = [step for step in _STEPS if not is_stated.get(step, stated.priority)]
    search, choices = _Search(history, record), []
    if not steps or not (now := search.tried(cluster)):
        return cluster, []
    for done, step in enumerate(steps):
        report(done / len(steps))
        before = now
        to_beat = now.error.loss - max(_LEAST_LOSS, _LEAST_GAIN * now.error.loss)
        for change in search.changes(step, before) if to_beat > 0 else ():
            tried = search.tried(with_change(before.cluster, change, record))
            # A cluster that fits fewer jobs has an easier task.
            if tried and tried.error.jobs == before.error.jobs and tried.error.loss < to_beat:
                now, to_beat, best = tried, tried.error.loss, change
        if now is not before:
            choices.append(Choice(best, before.error, now.error))
    return now.cluster, choices


def _ranks_are_stated(cluster: Cluster, key: str) -> bool:
    if key == "PriorityWeightQOS":
        return any(each.priority for each in cluster.qos)
    return any(each.job_factor != 1 for each in cluster.partitions)


def _with_ranks(cluster: Cluster, change: Change) -> Cluster:
    ranks = {name: rank for rank, name in enumerate(change.ranked, 1)}
    if "PriorityWeightQOS" in change.keys:
        known = {name: Qos(name) for name in ranks} | {each.name: each for each in cluster.qos}
        qos = (replace(each, priority=ranks.get(name, 0)) for name, each in known.items())
        return replace(cluster, qos=tuple(qos))
    partitions = (replace(each, job_factor=ranks.get(each.name, 1)) for each in cluster.partitions)
    return replace(cluster, partitions=tuple(partitions))


def missing_cpus(record: Record, cluster: Cluster) -> int:
    """Return how far the load's peak fell short of the cluster on a typical day with a backlog."""
    allocated = record.loads.at(record.start_s, record.amounts("cpus"))
    _, days = np.unique(record.start_s // _DAY_S, return_inverse=True)
    peaks = np.zeros(days.max() + 1, np.int64)
    np.maximum.at(peaks, days, allocated)
    backlog_days = days[record.waits_s > _BACKLOG_S]  # once for each job that waited
    if not len(backlog_days):
        return 0
    capacity = sum(node.cpus for node in cluster.nodes if node.state != OUT_OF_SERVICE)
    spare = capacity - int(record.runs["cpus"].max())
    short = capacity - int(np.median(peaks[backlog_days]))
    return max(0, min(short, spare, int(_MOST_OUT_OF_SERVICE * capacity)))


def with_change(cluster: Cluster, change: Change, record: Record) -> Cluster:
    if change.keys:
        return with_slurm_keys(
            _with_ranks(cluster, change) if change.ranked else cluster, change.keys
        )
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
