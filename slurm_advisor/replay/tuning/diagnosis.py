"""Where the model's waiting comes from in the earlier part, which decides what is tried."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.replay.tuning.today import Today
from slurm_advisor.replay.waiting.limits import Limit
from slurm_advisor.replay.waiting.sweep import AT_LIMIT, OUTAGE
from slurm_advisor.replay.waiting_causes import waiting_in

NOTABLE = 0.05  # of all waiting


class Stop(NamedTuple):
    """Jobs of one owner at one limit."""

    user: str
    account: str
    qos: str
    partition: str
    limit: Limit


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Parts are of all the waiting."""

    today: Today
    jobs: History  # of the earlier part, with the partition that each tries first
    at_limits: Counter[Stop]
    for_nodes: Counter[str]  # by partition: at no limit, and in no outage
    node_use: Floats  # by node: the part of its CPU time that jobs had
    node_waits_s: Floats  # by node: how long the jobs that it ran had waited

    @property
    def is_short_of_nodes(self) -> bool:
        return self.for_nodes.total() >= 2 * NOTABLE

    @property
    def short_partitions(self) -> list[str]:
        return [name for name, part in self.for_nodes.most_common(3) if part >= 2 * NOTABLE]


def diagnose(today: Today, split_s: int) -> Diagnosis:
    workload, history = today.subject.workload, History(today.scheduled.table.copy())
    earlier = workload.jobs["eligible_s"] < split_s
    homes = workload.machine.candidate_partitions["partition"][workload.jobs["first_candidate"]]
    names = np.array([each.name for each in today.cluster.partitions], object)
    rows, waits_s = workload.rows[earlier], today.schedule.waits_s[earlier]
    waiting = waiting_in(history, workload, rows, waits_s)
    history["partition"][workload.rows] = names[homes]
    looks, parts = waiting.looks, waiting.waited_s / max(1, waiting.waited_s.sum())
    stopped, at_limits, for_nodes = looks["cause"] == AT_LIMIT, Counter[Stop](), Counter[str]()
    owners = (history[c][looks["row"][stopped]] for c in ("user", "account", "qos", "partition"))
    limits = map(waiting.recorded.limits.__getitem__, looks["counter"][stopped].tolist())
    for stop, part in zip(map(Stop, *owners, limits), parts[stopped].tolist(), strict=True):
        at_limits[stop] += part
    free = ~stopped & (looks["cause"] != OUTAGE)
    for name, part in zip(history["partition"][looks["row"][free]], parts[free], strict=True):
        for_nodes[name] += part
    jobs = history.where(rows[history["start_s"][rows] != UNKNOWN])
    return Diagnosis(today, jobs, at_limits, for_nodes, *_by_node(today, earlier, split_s))


def _by_node(today: Today, earlier: Flags, split_s: int) -> tuple[Floats, Floats]:
    workload, schedule, nodes = today.subject.workload, today.schedule, today.cluster.nodes
    firsts, ends = schedule.host_spans[earlier].T
    widths = ends - firsts
    hosts = schedule.hosts[np.repeat(ends - widths.cumsum(), widths) + np.arange(widths.sum())]

    def spread(values: Ints) -> Floats:
        each = np.repeat(values[earlier] / widths.clip(1), widths)
        return np.bincount(hosts, each, len(nodes)).astype(float)

    ran_s = np.minimum(workload.true_runs_s, split_s - schedule.starts_s).clip(0)
    span_s = max(1, split_s - int(schedule.starts_s.min()))
    cpus = np.array([max(1, node.cpus) for node in nodes])
    return spread(ran_s * workload.jobs["cpus"]) / (cpus * span_s), spread(schedule.waits_s)
