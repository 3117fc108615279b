"""What each past job really used, and which classes it would have been given beforehand."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.prediction.classes import memberships
from slurm_advisor.advise.prediction.demand import (
    demands_of,
    levels_of,
    measured_rows,
    typical_mib_per_cpu,
)
from slurm_advisor.compiled import Floats, Ints, Table
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job, Request
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.placement.interference import JOB_USAGE

_DAY_S = 86_400
_MOST_REFITS = 200
_LARGEST_FOOTPRINT = 64.0  # so that one wild record cannot decide the balance


class JobUsages(NamedTuple):
    """These go by the rows of the history."""

    true: Table
    classes: Floats
    measured: float  # the share of the jobs whose usage is on record


def usages_of(history: History, cluster: Cluster, settings: Settings) -> JobUsages:
    rows = measured_rows(history)
    classes = _classes_beforehand(history, rows, cluster, settings)
    return JobUsages(
        _true_usages(history, rows, cluster, classes), classes, len(rows) / len(history)
    )


def _true_usages(history: History, rows: Ints, cluster: Cluster, classes: Floats) -> Table:
    """A job presses on memory by its level of memory use, for as long as it computes.

    One with no usage on record is taken to use all that it asked for, as its classes say.
    """
    mib_per_cpu, demands = typical_mib_per_cpu(cluster), demands_of(history, rows)
    usages = np.zeros(len(history), JOB_USAGE)
    usages["cpu"], usages["memory"], usages["io"] = classes.T
    usages["activity"] = 1
    usages["footprint"] = history["memory_mib"] / history["cpus"].clip(1)
    activity, memory, io = levels_of(demands, mib_per_cpu).T
    usages["cpu"][rows], usages["memory"][rows] = activity * (1 - memory), activity * memory
    usages["io"][rows], usages["activity"][rows] = io, activity
    usages["footprint"][rows] = demands.memory_mib_per_cpu
    usages["footprint"] = (usages["footprint"] / mib_per_cpu).clip(0, _LARGEST_FOOTPRINT)
    return usages


def _classes_beforehand(
    history: History, measured: Ints, cluster: Cluster, settings: Settings
) -> Floats:
    """Class each day's jobs by the runs that had ended, in the record, before that day began."""
    came_s = history["submit_s"]
    period_s = max(_DAY_S, int(np.ptp(came_s)) // _MOST_REFITS) if len(measured) else 1 << 62
    periods = (came_s - came_s.min()) // period_s
    ended_s = (np.maximum(history["start_s"], came_s) + history["run_s"])[measured]
    classes = np.zeros((len(history), 3))
    for period in np.unique(periods):
        rows = np.flatnonzero(periods == period)
        ago_s = came_s[rows].min() - ended_s
        past = history.where(measured[(ago_s >= 0) & (ago_s < settings.history_days * _DAY_S)])
        columns = (history[name][rows].tolist() for name in ("user", "name", "cpus", "memory_mib"))
        kinds: dict[tuple[str, str, int, int], int] = {}
        of_row = [kinds.setdefault(kind, len(kinds)) for kind in zip(*columns, strict=True)]
        jobs = [
            Job("", 0, user, name=name, request=Request(cpus, memory_per_node_mib=max(0, mib)))
            for user, name, cpus, mib in kinds
        ]
        classes[rows] = memberships(jobs, past, cluster)[of_row]
    return classes
