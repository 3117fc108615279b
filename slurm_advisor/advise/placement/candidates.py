"""Set the scene for a method: which jobs may go elsewhere than Slurm would put them, and where."""

from collections.abc import Mapping, Sequence

import numpy as np

from slurm_advisor.advise.placement.choice import NodeChoice, Nodes
from slurm_advisor.advise.placement.encoding import UNKNOWN_CLASS, node_loads
from slurm_advisor.advise.placement.hardware import describe_nodes
from slurm_advisor.advise.placement.prefer import hint_features, hinted_feature, may_hint
from slurm_advisor.advise.placement.room import wide_jobs_wait
from slurm_advisor.advise.placement.survey import (
    NODE_ALLOCATION,
    apportion,
    blank_jobs,
    blank_prospects,
    survey,
)
from slurm_advisor.advise.placement.swarm import Reals
from slurm_advisor.compiled import Flags, Table
from slurm_advisor.model.imminent_start import ImminentStart
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tables import NEVER, UNLIMITED_S


def may_move(imminent: ImminentStart, snapshot: Snapshot) -> bool:
    """Say whether a job shares one node with others, and its user left the choice open."""
    request = imminent.job.request
    whole = request.exclusive or request.whole_memory or snapshot.cluster.scheduler.whole_nodes
    shares_one_node = len(imminent.planned) == 1 and not whole
    return shares_one_node and not request.required_nodes and may_hint(imminent.job)


class Candidates:
    """The scene of the jobs that may move, with the fixed ones and standing hints in place."""

    def __init__(
        self,
        snapshot: Snapshot,
        movable: Sequence[ImminentStart],
        fixed: Sequence[ImminentStart],
        memberships: Mapping[str, Reals],
        settings: PlacementSettings,
    ) -> None:
        self._features = hint_features(snapshot.cluster.nodes)
        nodes = describe_nodes(snapshot.cluster.nodes, settings.hardware)
        jobs, prospects = blank_jobs(len(movable)), blank_prospects(len(movable), len(nodes.speed))
        fixed_room, fixed_needs = _kept_for(fixed, len(nodes.speed))
        for at, imminent in enumerate(movable):
            job = imminent.job
            jobs.key[at], jobs.pick[at], jobs.needs[at] = at, imminent.planned[0], _needs(imminent)
            jobs.classes[at] = memberships.get(imminent.job_id, UNKNOWN_CLASS)
            jobs.start_s[at], jobs.run_s[at] = imminent.start_s, max(1, imminent.run_s)
            jobs.limit_s[at] = min(job.time_limit_s or UNLIMITED_S, UNLIMITED_S)
            jobs.waited_s[at] = max(0, imminent.start_s - (job.eligible_s or imminent.start_s))
            room = np.minimum(_stated_room(imminent, len(nodes.speed)), fixed_room)
            prospects.room[at] = room - fixed_needs

        allocations = _allocations(snapshot, movable[0].ends_s, fixed, memberships, nodes)
        loads = node_loads(
            snapshot.cluster.nodes, allocations[allocations["start_s"] < snapshot.taken_s]
        )
        apportion(allocations, loads, np.empty_like(loads), snapshot.taken_s - 1)
        awaited = _awaited(snapshot, [*movable, *fixed])
        survey(jobs, len(movable), nodes, allocations, loads, awaited, prospects)
        self.choice = NodeChoice(jobs, nodes, prospects)
        self.kept: Flags = np.zeros(len(movable), bool)  # whose hint stands
        if settings.hint_queued_jobs:
            self._keep_standing_hints(movable)
            self._drop_unnamed()

    def feature_towards(self, node: int, away_from: int) -> str:
        """Name the smallest group that holds one node and not the other; empty if none does."""
        others = self._features[away_from]
        return next((name for name in self._features[node] if name not in others), "")

    def _drop_unnamed(self) -> None:
        picks, allowed = self.choice.jobs.pick, self.choice.prospects.allowed
        for pick in set(picks.tolist()):
            nodes = range(allowed.shape[1])
            named = [node == pick or bool(self.feature_towards(node, pick)) for node in nodes]
            allowed[picks == pick] &= np.array(named)

    def _keep_standing_hints(self, movable: Sequence[ImminentStart]) -> None:
        """A hint stays while a node that it names has room. That node is then the job's pick."""
        jobs, prospects = self.choice.jobs, self.choice.prospects
        each, match = np.arange(len(movable)), jobs.pick.copy()
        promised = np.zeros_like(prospects.room[0])
        for at, imminent in enumerate(movable):
            if feature := hinted_feature(imminent.job):
                fits = (prospects.room[at] - promised >= jobs.needs[at]).all(axis=1)
                nodes = (int(match[at]), *np.flatnonzero(fits & prospects.allowed[at]).tolist())
                node = next((node for node in nodes if feature in self._features[node]), None)
                if node is not None:
                    match[at], self.kept[at] = node, True
                    promised[node] += jobs.needs[at]
        while True:  # the picks of the other jobs come first
            needed = (match[:, None] == match) @ jobs.needs
            squeezed = (needed > prospects.room[each, match]).any(axis=1)
            if not (back := np.isin(match, match[squeezed]) & (match != jobs.pick)).any():
                break
            match[back], self.kept[back] = jobs.pick[back], False
        jobs.pick[:] = match
        prospects.allowed[self.kept] = False
        prospects.allowed[each, match] = True
        self.choice = self.choice._replace(resumed=bool(self.kept.any()))


def _needs(imminent: ImminentStart) -> Reals:
    return np.array((imminent.cpus, imminent.memory_mib, imminent.gpus), dtype=np.float64)


def _stated_room(imminent: ImminentStart, nodes: int) -> Reals:
    room = np.full((nodes, 3), -1.0)
    rows = np.array(imminent.room, dtype=np.int64).reshape(-1, 4)
    room[rows[:, 0]] = rows[:, 1:]
    return room


def _kept_for(fixed: Sequence[ImminentStart], count: int) -> tuple[Reals, Reals]:
    """Return the least room that these jobs see on each node, and what they take of it."""
    room, needs = np.full((count, 3), np.inf), np.zeros((count, 3))
    for imminent in fixed:
        nodes = list(imminent.planned)
        needs[nodes] += _needs(imminent)
        seen = -1.0 if imminent.job.request.exclusive else _stated_room(imminent, count)[nodes]
        room[nodes] = np.minimum(room[nodes], seen)
    return room, needs


def _allocations(
    snapshot: Snapshot,
    ends_s: Mapping[str, int],
    fixed: Sequence[ImminentStart],
    memberships: Mapping[str, Reals],
    nodes: Nodes,
) -> Table:
    index, now_s = {n.name: at for at, n in enumerate(snapshot.cluster.nodes)}, snapshot.taken_s
    edges = [
        (
            job.job_id,
            index[allocation.node],
            now_s - 1,
            ends_s.get(job.job_id, NEVER),
            allocation.cpus,
        )
        for job in snapshot.jobs
        for allocation in job.allocation
        if allocation.node in index
    ]
    edges += [
        (each.job_id, node, each.start_s, each.start_s + each.run_s, each.cpus)
        for each in fixed
        for node in each.planned
    ]
    allocations = np.zeros(len(edges), NODE_ALLOCATION)
    for column, name in enumerate(("node", "start_s", "end_s", "share"), 1):
        allocations[name] = [edge[column] for edge in edges]
    allocations["share"] /= nodes.capacity[allocations["node"], 0]
    classes = np.array([memberships.get(edge[0], UNKNOWN_CLASS) for edge in edges]).reshape(-1, 3)
    allocations["cpu"], allocations["memory"], allocations["io"] = classes.T
    return allocations


def _awaited(snapshot: Snapshot, imminent_starts: Sequence[ImminentStart]) -> Flags:
    """Mark the nodes of partitions in which a job waits that needs whole nodes, or nearly."""
    wide, cluster = (
        wide_jobs_wait(snapshot, {each.job_id for each in imminent_starts}),
        snapshot.cluster,
    )
    names = {name for each in cluster.partitions if each.name in wide for name in each.nodes}
    return np.array([node.name in names for node in cluster.nodes])
