"""Take nodes out of service in a replay, as they were in the record."""

from collections.abc import Sequence

import numpy as np

from slurm_advisor.compiled import Ints, Table, leaf, variable
from slurm_advisor.model.cluster import Cluster, Outage
from slurm_advisor.scheduler.event_loop import Hook
from slurm_advisor.scheduler.node_index import note_change
from slurm_advisor.scheduler.node_ranges import cut_out
from slurm_advisor.scheduler.state import ClusterState
from slurm_advisor.scheduler.tables import CLOSURE, CPUS, NEVER, WHOLE_NODE, Machine
from slurm_advisor.scheduler.timeline import Timeline, adjust

# Accounting does not say when a reservation was made. This is longer than most limits.
_NOTICE_S = 30 * 86_400


def most_reservations(outages: Sequence[Outage]) -> int:
    """Return how many are ever on the timeline together."""
    starts_s = np.sort([_known_s(each) for each in outages if each.reservation])
    ends_s = np.sort([each.end_s for each in outages if each.reservation])
    return int((np.arange(len(starts_s)) + 1 - ends_s.searchsorted(starts_s)).max(initial=0))


def _known_s(outage: Outage) -> int:
    return outage.start_s - _NOTICE_S * bool(outage.reservation)


class Outages(Hook):
    """Backfill sees a reservation coming. Of any other outage it sees neither start nor end."""

    def __init__(self, state: ClusterState, machine: Machine, cluster: Cluster) -> None:
        self.machine = machine  # as it is now known
        self._timeline, self._clock, self._outages = state.timeline, state.clock, cluster.outages
        self._index = {node.name: index for index, node in enumerate(cluster.nodes)}
        first_s = int(state.jobs["eligible_s"][0])
        changes = (
            change
            for at, outage in enumerate(cluster.outages)
            if outage.end_s > max(first_s, outage.start_s)
            for change in ((max(first_s, _known_s(outage)), 1, at), (outage.end_s, -1, at))
        )
        self._changes = [(NEVER, 0, 0), *sorted(changes, reverse=True)]
        self._closures: dict[int, Table] = {}
        self.alarm_s = self._changes[-1][0]

    def at(self, phase: int) -> None:
        resources = self._timeline.resources
        while self._changes[-1][0] <= self._clock["now_s"][0]:
            _, sign, at = self._changes.pop()
            outage = self._outages[at]
            nodes = sorted({self._index[name] for name in outage.nodes if name in self._index})
            if not outage.reservation:
                _count_outages(self._timeline, np.array(nodes, np.int64), sign)
            elif sign < 0:
                _book(self._timeline, self._closures.pop(at), 1)
            else:
                rows = self._closures[at] = np.zeros(len(nodes), CLOSURE)
                rows["resource"], rows["start_s"], rows["end_s"] = (
                    nodes,
                    outage.start_s,
                    outage.end_s,
                )
                rows["amounts"][:, CPUS] = WHOLE_NODE
                _book(self._timeline, rows, -1)
        closures = np.zeros(sum(map(len, self._closures.values())), CLOSURE)
        if len(closures):
            np.concatenate(list(self._closures.values()), out=closures)
        resources["withdrawn"] = resources["outages"] > 0
        _note_reservations(resources, closures)
        known = self.machine.resources.copy()
        for field in ("withdrawn", "outages", "reserved_s"):
            known[field] = resources[field]
        self.machine = self.machine._replace(resources=known, closures=closures)
        self.alarm_s = self._changes[-1][0]


class Reopenings(Hook):
    """Has the schedulers run when one of the machine's own reservations ends."""

    def __init__(self, state: ClusterState, machine: Machine) -> None:
        self._resources, self._closures = state.timeline.resources, machine.closures
        self.alarm_s = int(self._closures["end_s"].min(initial=NEVER))

    def at(self, phase: int) -> None:
        self._closures = self._closures[self._closures["end_s"] > self.alarm_s]
        _note_reservations(self._resources, self._closures)
        self.alarm_s = int(self._closures["end_s"].min(initial=NEVER))


def _note_reservations(resources: Table, closures: Table) -> None:
    resources["reserved_s"] = NEVER
    np.minimum.at(resources["reserved_s"], closures["resource"], closures["start_s"])


@leaf
def _book(timeline: Timeline, closures: Table, sign: int) -> None:
    resources, intervals, stamps = timeline.resources, timeline.intervals, timeline.nodes.stamps
    for row in closures:
        adjust(resources, intervals, stamps, row, row.start_s, row.end_s, variable(sign))


@leaf
def _count_outages(timeline: Timeline, nodes: Ints, sign: int) -> None:
    for node in nodes:
        note_change(timeline.nodes.stamps, len(timeline.resources), node, sign < 0)
        cut_out(timeline.resources, timeline.intervals, timeline.nodes.stamps, node, variable(1))
        timeline.resources[node].outages += sign
