"""Check a history against the cluster that it is said to have run on."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.history.sacct import self_check
from slurm_advisor.formats.history.suspensions import in_pieces
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.trace import Trace

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Records overlap briefly where the clocks change or a node fails.
_LASTING_S = 3600
_OLD_S = 86_400
_RARE = 0.25  # if more runs than this part are too large, it is the cluster that is wrong


def without_runaways(trace: Trace, cluster: Cluster) -> Trace:
    """Leave out the runs that never closed, where only the cluster's limits or sizes show it."""
    history = trace.history
    running = (history["state"] == "RUNNING") & (history["start_s"] != UNKNOWN)
    if not running.any():
        return trace
    table = history.table.copy()
    for partition in cluster.partitions:
        inherits = running & (table["limit_s"] == UNKNOWN) & (table["partition"] == partition.name)
        table["limit_s"][inherits] = partition.max_time_s or UNKNOWN
    late = running & self_check.runaways(table, np.ones(len(table), bool))[0]
    ousted = _ousted(history, running & ~late & (history["run_s"] > _OLD_S), cluster)
    trace = _without(trace, late, "a runaway record, far past its partition's time limit")
    return _without(trace, ousted[~late], "a runaway record, whose node later jobs filled")


def within_machine(trace: Trace, cluster: Cluster) -> Trace:
    """Leave out runs that are larger than the machine, and note when it was more than full."""
    if not cluster.nodes or not trace.dated:
        return trace
    cpus = sum(node.cpus for node in cluster.nodes)
    ran = trace.history["run_s"] > 0
    too_large = ran & (trace.history["cpus"] > cpus)
    if too_large.sum() <= _RARE * ran.sum():
        trace = _without(trace, too_large, f"a run on more CPUs than the cluster's {cpus:,}")
    history = in_pieces(trace.history)
    timed = np.flatnonzero((history["run_s"] > 0) & (history["start_s"] != UNKNOWN))
    for column, name in (("cpus", "CPUs"), ("gpus", "GPUs")):
        size = sum(getattr(node, column) for node in cluster.nodes)
        held, lasted_s = _load(history, timed, column)
        if size and (over_s := int(lasted_s[held > size].sum())) > _LASTING_S:
            note = (
                f"For {over_s / 3600:,.1f} hours the runs held more {name} than the cluster has, "
                f"up to {held[lasted_s > 0].max():,} of {size:,}. It may have been larger, or "
                "jobs may have shared them."
            )
            trace = replace(trace, notes=(*trace.notes, note))
    return trace


def _without(trace: Trace, rows: Flags, reason: str) -> Trace:
    if not rows.any():
        return trace
    skipped = Counter(trace.skipped) + Counter({reason: int(rows.sum())})
    return replace(trace, history=trace.history.where(~rows), skipped=dict(skipped))


def _ousted(history: History, suspects: Flags, cluster: Cluster) -> Flags:
    """Find the suspects that cannot have had their CPUs beside jobs that ended as they should."""
    found = np.zeros(len(history), bool)
    if not suspects.any():
        return found
    shared = {
        name
        for partition in cluster.partitions
        if partition.oversubscribed or "suspend" in partition.preempt_mode
        for name in partition.nodes
    }
    sizes = {node.name: node.cpus for node in cluster.nodes if node.name not in shared}
    alone_on: dict[str, list[int]] = defaultdict(list)
    ended = np.flatnonzero(history["finished"] & (history["start_s"] != UNKNOWN))
    for row, host in zip(ended.tolist(), history["node_list"][ended].tolist(), strict=True):
        alone_on[host].append(row)
    for row in np.flatnonzero(suspects).tolist():
        run = history.table[row]
        try:
            hosts = expand(run["node_list"])
        except ValueError:
            continue
        least = run["cpus"] if len(hosts) == 1 else 1
        for host in sizes.keys() & hosts:
            others = np.array(alone_on[host], np.int64)
            since_s = history["start_s"][others] - run["start_s"]
            held, lasted_s = _load(
                history, others[(since_s > 0) & (since_s < run["run_s"])], "cpus"
            )
            room = sizes[host] - held[lasted_s > 0]
            crowded_s = lasted_s[lasted_s > 0][(room < least) & (room < sizes[host])].sum()
            found[row] |= crowded_s > _LASTING_S and room.min() >= 0
    return found


def _load(history: History, rows: Ints, column: str) -> tuple[Ints, Ints]:
    """Return how much these runs held in each stretch of time, and how long it lasted."""
    start, amounts = history["start_s"][rows], history[column][rows]
    times = np.concatenate([start, start + history["run_s"][rows].clip(0)])
    order = times.argsort()
    return np.concatenate([amounts, -amounts])[order].cumsum()[:-1], np.diff(times[order])
