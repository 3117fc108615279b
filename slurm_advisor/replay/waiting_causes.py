"""Split the waiting that a site recorded by its cause. No model of the scheduler takes part.

All waits are laid end to end and looked at in even steps. Each look asks why that job was not
running at that moment, so the parts add up, and the cost hardly grows with the history.
"""

from dataclasses import dataclass, replace

import numpy as np

from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.replay.recorded import recorded_waits
from slurm_advisor.replay.recorded_room import RecordedRoom
from slurm_advisor.scheduler.workload import Workload, workload_of

CAUSES = ("no_room", "own_limit", "outage", "held_for_larger_job", "unexplained")
_LOOKS = 4000  # leaves a part wrong by about a point at most
_LARGEST_TRIED = 3


@dataclass(frozen=True, slots=True)
class WaitingCauses:
    mean_wait_s: dict[str, float]  # by cause; they add up to the recorded mean
    by_node: bool  # room was judged node by node, and not as each partition's sum


def waiting_causes(history: History, workload: Workload) -> WaitingCauses | None:
    """None where the recorded mean wait is unknown, or under a second."""
    known, waits_s = recorded_waits(workload)
    if not len(known) or waits_s.mean() < 1:
        return None
    ends_s = waits_s.cumsum()
    count = min(_LOOKS, int(ends_s[-1]))
    offsets_s = ((np.arange(count) + 0.5) * (ends_s[-1] / count)).astype(np.int64)
    places = ends_s.searchsorted(offsets_s, "right")
    rows = workload.rows[known[places]]
    moments_s = history["start_s"][rows] - (ends_s[places] - offsets_s)
    order = moments_s.argsort(kind="stable")
    every = _every_run(history, workload)
    job_of_row = np.zeros(len(history), np.int64)
    job_of_row[every.rows] = np.arange(len(every.rows))
    room = RecordedRoom(history, every, moments_s[order])
    outages, rivals = _Outages(every.cluster), _Rivals(history, every, room)
    looks = dict.fromkeys(CAUSES, 0)
    for row, now_s in zip(rows[order].tolist(), room.moments(), strict=True):
        job = int(job_of_row[row])
        until_s = now_s + int(every.jobs["limit_s"][job])
        if room.is_limited(job):
            cause = "own_limit"
        elif now_s < history["eligible_s"][row] or not room.fits(job):  # or it lost its room
            cause = "no_room"
        else:
            closed = outages.closed(now_s, until_s)
            if closed is not None and not room.fits(job, closed):
                cause = "outage"
            elif rivals.hold_back(job, now_s, until_s, closed):
                cause = "held_for_larger_job"
            else:
                cause = "unexplained"
        looks[cause] += 1
    mean_s = float(waits_s.mean())
    return WaitingCauses({cause: mean_s * n / count for cause, n in looks.items()}, room.by_node)


def _every_run(history: History, workload: Workload) -> Workload:
    """Add the runs that a replay does not measure, and those that ended in preemption."""
    cluster = workload.cluster
    if cluster.scheduler.preempt_type:
        plain = replace(cluster, scheduler=replace(cluster.scheduler, preempt_type=""))
        workload = workload_of(history, plain, workload.since_s)
    return workload.with_background()[0]


class _Outages:
    def __init__(self, cluster: Cluster) -> None:
        index, outages = {node.name: at for at, node in enumerate(cluster.nodes)}, cluster.outages
        self._count = len(index)
        self._nodes = [
            np.array([index[name] for name in each.nodes if name in index], np.int64)
            for each in outages
        ]
        self._starts_s = np.array([each.start_s for each in outages], np.int64)
        self._ends_s = np.array([each.end_s for each in outages], np.int64)
        self._foreseen = np.array([bool(each.reservation) for each in outages], bool)

    def closed(self, now_s: int, until_s: int) -> Flags | None:
        """A reservation also shuts out a job that would run into it."""
        begun = self._starts_s < np.where(self._foreseen, until_s, now_s + 1)
        found = np.flatnonzero(begun & (now_s < self._ends_s))
        if not len(found):
            return None
        closed = np.zeros(self._count, bool)
        for at in found:
            closed[self._nodes[at]] = True
        return closed


class _Rivals:
    """The jobs in order of their recorded starts."""

    def __init__(self, history: History, workload: Workload, room: RecordedRoom) -> None:
        machine, self._room = workload.machine, room
        self._own_starts_s = history["start_s"][workload.rows]
        self._jobs = self._own_starts_s.argsort(kind="stable")
        self._starts_s = self._own_starts_s[self._jobs]
        self._eligible_s = history["eligible_s"][workload.rows[self._jobs]]
        capacities = machine.lanes["amounts"][machine.lanes["is_node"]].sum(axis=0)
        totals = room.totals(np.arange(len(workload.jobs)))
        self._sizes = (totals / np.maximum(1, capacities)).max(axis=1)
        self._overlap = machine.overlap

    def hold_back(self, job: int, now_s: int, until_s: int, closed: Flags | None) -> bool:
        """Was a larger job waiting for room, which went first and which this one could delay?"""
        room = self._room
        last_s = min(until_s, self._own_starts_s[job])
        first, end = self._starts_s.searchsorted((now_s, last_s), "right")
        rivals: Ints = self._jobs[first:end][self._eligible_s[first:end] <= now_s]
        rivals = rivals[self._sizes[rivals] > self._sizes[job]]
        rivals = rivals[self._overlap[room.partitions[job], room.partitions[rivals]]]
        largest = rivals[(-self._sizes[rivals]).argsort()[:_LARGEST_TRIED]]
        return any(not room.is_limited(each) and not room.fits(each, closed) for each in largest)
