"""What past jobs would have asked for, under other defaults, walls or habits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.limit_changes import LimitLine, accounts_below
from slurm_advisor.formats.cluster_file.overrides import Overrides
from slurm_advisor.formats.cluster_file.request_changes import RequestLine
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN, WHOLE_MEMORY, History
from slurm_advisor.replay.what_if.defaults import (
    default_memory,
    default_time_s,
    took_default_memory,
    took_default_time,
)

_HEADROOM = 1.1  # an accurate request, over what the job used


class ChangedRequests(NamedTuple):
    past_wall: Flags  # by row: ran for longer than a new MaxWall
    remarks: tuple[str, ...]


def change_requests(
    history: History, since_s: int | None, before: Cluster, after: Cluster, overrides: Overrides
) -> ChangedRequests:
    """Change, in place, the jobs that start from `since_s` on. None gets less than it needed."""
    starts_s = history["start_s"]
    rows = np.flatnonzero((starts_s == UNKNOWN) | (starts_s >= (since_s or 0)))
    changed, past_wall = history.where(rows), np.zeros(len(history), bool)
    remarks = [*_with_defaults(changed, before, after)]
    for line in overrides.limits:
        if wall_s := line.max_wall_s:
            under = _under(changed, after, line)
            past_wall[rows] |= under & (changed["run_s"] > wall_s)
            count = _lower(changed, "limit_s", under & ~past_wall[rows], wall_s)
            remarks.append(f"{count:,} of the jobs ask for the new MaxWall, in place of more.")
    remarks += (_with_habit(changed, line) for line in overrides.requests)
    for column in ("limit_s", "memory_mib"):
        history[column][rows] = changed[column]
    return ChangedRequests(past_wall, tuple(remarks))


def _with_defaults(history: History, before: Cluster, after: Cluster) -> Iterator[str]:
    old = {each.name: each for each in before.partitions}
    for new in after.partitions:
        was = old.get(new.name, new)
        if new.default_time_s != was.default_time_s and (limit_s := default_time_s(new)):
            took = took_default_time(history, before, was)
            fits = took & (history["run_s"] <= limit_s)
            history["limit_s"][fits] = limit_s
            yield _of_default(new.name, "time limit", took, fits)
        key, mib = default_memory(after, new)
        if new is not was and mib and (key, mib) != default_memory(before, was):
            took = took_default_memory(history, before, was)
            units = history["cpus"] if key == "DefMemPerCPU" else np.maximum(1, history["nodes"])
            fits = took & ~(history["used_memory_mib"] > mib * units)
            history["memory_mib"][fits] = mib * units[fits]
            unmeasured = int(np.isnan(history["used_memory_mib"][took]).sum())
            yield _of_default(new.name, "memory", took, fits) + (
                f" For {unmeasured:,} no MaxRSS shows whether it is enough." * bool(unmeasured)
            )


def _of_default(partition: str, what: str, took: Flags, fits: Flags) -> str:
    text = f"In {partition}, {took.sum():,} of the jobs had just today's default {what}."
    if needy := int((took & ~fits).sum()):
        text += f" Of those, {needy:,} needed more than the new one, and are taken to ask for it."
    return text


def _under(history: History, cluster: Cluster, line: LimitLine) -> Flags:
    def among(column: str, names: set[str]) -> Flags:
        return np.array([name in names for name in history[column]], bool)

    names = set(line.names)
    if line.kind == "qos":
        partitions = {each.name for each in cluster.partitions if each.qos in names}
        return among("qos", names) | among("partition", partitions)
    if line.kind == "account":
        return among("account", set().union(*(accounts_below(cluster, name) for name in names)))
    return among("user", names) & (among("account", {line.account}) | (not line.account))


def _with_habit(history: History, line: RequestLine) -> str:
    whose = np.array([not line.users or name in line.users for name in history["user"]], bool)
    used = history["used_memory_mib"] if line.of_memory else history["run_s"]
    known = whose & (used > 0) & history["finished"]
    if not whose.any():
        raise InputError(f"--set: the user {line.users[0][:40]} has no job in this history")
    if line.of_memory and not known.any():
        raise InputError("--set ReqMem: no job's use of memory is known; dump MaxRSS as well")
    needed = np.ceil(np.where(known, used, 0) * _HEADROOM).astype(np.int64)
    if line.of_memory:
        most = line.most * np.maximum(1, history["nodes"]) if line.most else needed
        count = _lower(history, "memory_mib", known & (used <= most), most)
    else:
        most = np.full(len(history), line.most) if line.most else -(-needed // 60) * 60
        count = _lower(history, "limit_s", known & (used <= most), most)
    return f"{count:,} of the jobs ask for less {'memory' if line.of_memory else 'time'}."


def _lower(history: History, column: str, rows: Flags, most: Ints | int) -> int:
    asked = history[column]
    unbounded = asked == WHOLE_MEMORY if column == "memory_mib" else asked <= 0
    rows = rows & (unbounded | (asked > most))
    np.copyto(asked, most, where=rows)
    return int(rows.sum())
