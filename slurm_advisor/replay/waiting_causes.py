"""The mean wait of a workload's jobs by its causes, as recorded or in a modelled schedule."""

from dataclasses import dataclass

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.replay.metrics import runs_of
from slurm_advisor.replay.policies import Schedule
from slurm_advisor.replay.recorded import recorded_waits
from slurm_advisor.replay.waiting.account import Waiting, WaitSpans, account_for
from slurm_advisor.replay.waiting.record import RecordedCluster
from slurm_advisor.scheduler.workload import Workload

_SLURMS_OWN_S = 30  # or a queue in which nobody waits would be all unexplained


@dataclass(frozen=True, slots=True)
class WaitingCauses:
    mean_wait_s: dict[str, float]  # by cause; they add up to the mean wait
    by_node: bool  # room was judged node by node, and not as each partition's sum

    @property
    def unexplained(self) -> float:
        """The part of the waiting that has no known cause, beyond Slurm's own few seconds."""
        beyond_s = max(0, self.mean_wait_s["unexplained"] - _SLURMS_OWN_S)
        return beyond_s / max(1, sum(self.mean_wait_s.values()))


def waiting_causes(history: History, workload: Workload) -> WaitingCauses | None:
    """None where the recorded mean wait is unknown, or under a second."""
    known, waits_s = recorded_waits(workload)
    return _causes(history, workload, workload.rows[known], waits_s)


def modelled_causes(
    history: History, workload: Workload, schedule: Schedule
) -> WaitingCauses | None:
    """Do the same for a schedule of the model."""
    scheduled = as_scheduled(history, workload, schedule)
    return _causes(scheduled, workload, workload.rows, schedule.waits_s)


def as_scheduled(history: History, workload: Workload, schedule: Schedule) -> History:
    """Return the record that this schedule would have left."""
    table, rows = history.table.copy(), workload.rows
    table["start_s"], table["node_list"] = UNKNOWN, ""
    table["start_s"][rows], table["run_s"][rows] = schedule.starts_s, runs_of(workload, schedule)
    table["suspended_s"][rows] = schedule.suspended_s
    names = np.array([node.name for node in workload.cluster.nodes], object)[
        schedule.hosts
    ].tolist()
    table["node_list"][rows] = [",".join(names[i:j]) for i, j in schedule.host_spans.tolist()]
    table["eligible_s"][rows] = schedule.starts_s - schedule.waits_s
    return History(table)


def waiting_in(history: History, workload: Workload, rows: Ints, waits_s: Ints) -> Waiting:
    """Account for these rows' waits, each of which ended at its start."""
    starts_s, recorded = history["start_s"][rows], RecordedCluster(history, workload.cluster)
    waits = WaitSpans(rows, starts_s - waits_s, starts_s, np.ones_like(rows))
    return account_for(history, recorded, waits)


def _causes(
    history: History, workload: Workload, rows: Ints, waits_s: Ints
) -> WaitingCauses | None:
    if not len(rows) or waits_s.mean() < 1:
        return None
    waiting = waiting_in(history, workload, rows, waits_s)
    means_s = {cause: s / len(rows) for cause, s in waiting.by_cause().items()}
    return WaitingCauses(means_s, waiting.recorded.by_node)
