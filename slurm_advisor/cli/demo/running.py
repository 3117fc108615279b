"""Fill the demo's nodes with jobs."""

import heapq
from collections import defaultdict
from dataclasses import replace
from random import Random
from typing import NamedTuple

from slurm_advisor.cli.demo.site import KINDS, NOW_S, PARTITIONS, TRIAL_JOBS, kind_of
from slurm_advisor.cli.demo.users import (
    CPUS_PER_GPU,
    TRIAL,
    WIDE,
    Habit,
    User,
    draw_run_s,
    finished_run,
    limit_s,
    request,
)
from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.model.history import Run
from slurm_advisor.model.job import Job, JobState, NodeAllocation

_FIRST_ID = 400_000
_JUST_ENDED = 0.1  # as a share of the running jobs
_SYSTEM_MIB = 3000


class Slot(NamedTuple):
    nodes: tuple[Node, ...]
    cpus: int  # on each


def busy_cluster(
    cluster: Cluster, users: list[User], running: int, rng: Random
) -> tuple[Cluster, list[Job], list[Run]]:
    """Give every CPU a job, then end all but `running` of them.

    Slurm would have used any older hole, so the only free room is what has just come free.
    """
    slots = _slots(cluster.nodes, running + max(1, round(running * _JUST_ENDED)), rng)
    rng.shuffle(slots)
    slots.sort(key=lambda slot: slot.cpus > 16)  # small jobs are the ones that end often
    ended_count = len(slots) - running
    slots[ended_count:] = rng.sample(slots[ended_count:], running)
    owners = _Owners(users, rng)
    ended = [
        finished_run(raw_id, owners.pick(slot), slot.cpus * len(slot.nodes), NOW_S - 1, rng)
        for raw_id, slot in enumerate(slots[:ended_count], _FIRST_ID)
    ]
    jobs = []
    tenants: dict[str, list[tuple[NodeAllocation, Habit]]] = defaultdict(list)
    for raw_id, slot in enumerate(slots[ended_count:], _FIRST_ID + ended_count):
        user = owners.pick_running(slot)
        jobs.append(_running_job(raw_id, user, slot, rng))
        for share in jobs[-1].allocation:
            tenants[share.node].append((share, user.habit))
    nodes = tuple(_with_load(node, tenants[node.name]) for node in cluster.nodes)
    return replace(cluster, nodes=nodes), jobs, ended


def _slots(nodes: tuple[Node, ...], count: int, rng: Random) -> list[Slot]:
    """Pair up some nodes for wide jobs, and halve the others until there are enough pieces."""
    paired = 2 * (sum(kind_of(node) == "cn" for node in nodes) // 8)
    done = [Slot(nodes[at : at + 2], nodes[at].cpus) for at in range(0, paired, 2)]
    heap = [(-node.cpus * rng.random(), at, node.cpus) for at, node in enumerate(nodes)][paired:]
    heapq.heapify(heap)
    while len(done) + len(heap) < count:
        if not heap:
            raise ValueError(f"{len(nodes)} demo nodes cannot hold that many running jobs")
        _, at, cpus = heapq.heappop(heap)
        if cpus == (CPUS_PER_GPU if nodes[at].gpus else 2):
            done.append(Slot((nodes[at],), cpus))
            continue
        for _ in range(2):
            heapq.heappush(heap, (-cpus / 2 * rng.random(), at, cpus // 2))
    return done + [Slot((nodes[at],), cpus) for _, at, cpus in heap]


class _Owners:
    """Choose a user whose habit suits a slot."""

    def __init__(self, users: list[User], rng: Random) -> None:
        self._rng = rng
        self._wide = next(user for user in users if user.habit is WIDE)
        self._trial = [user for user in users if user.habit is TRIAL] * TRIAL_JOBS
        others = [user for user in users if user.habit not in (WIDE, TRIAL)]
        self._by_kind = {
            kind: [user for user in others if kind in PARTITIONS[user.habit.partition][0]]
            for kind in KINDS
        }

    def pick(self, slot: Slot) -> User:
        if len(slot.nodes) > 1:
            return self._wide
        few = self._rng.choices(self._by_kind[kind_of(slot.nodes[0])], k=6)
        return min(few, key=lambda user: min(abs(size - slot.cpus) for size in user.habit.sizes))

    def pick_running(self, slot: Slot) -> User:
        """Pick likewise, but first bring the trial user to the limit of that QOS."""
        suits_trial = slot.cpus <= 16 and kind_of(slot.nodes[0]) in PARTITIONS[TRIAL.partition][0]
        return self._trial.pop() if self._trial and suits_trial else self.pick(slot)


def _running_job(raw_id: int, user: User, slot: Slot, rng: Random) -> Job:
    habit = user.habit
    asked = request(habit, slot.cpus * len(slot.nodes))
    start_s = NOW_S - 1 - int(draw_run_s(habit, rng) * rng.random() * 0.98)
    submit_s = start_s - round(rng.expovariate(1 / 3600))
    memory_mib = slot.cpus * asked.memory_per_cpu_mib
    return Job(
        str(raw_id),
        raw_id,
        user.name,
        JobState.RUNNING,
        asked,
        (habit.partition,),
        habit.account,
        habit.qos,
        habit.program,
        submit_s=submit_s,
        eligible_s=submit_s,
        start_s=start_s,
        time_limit_s=limit_s(habit),
        allocation=tuple(
            NodeAllocation(node.name, slot.cpus, memory_mib, asked.gpus) for node in slot.nodes
        ),
    )


def _with_load(node: Node, tenants: list[tuple[NodeAllocation, Habit]]) -> Node:
    taken = sum(share.cpus for share, _ in tenants)
    resident = sum(share.memory_mib * habit.resident for share, habit in tenants)
    return replace(
        node,
        state="idle" if not taken else "allocated" if taken == node.cpus else "mixed",
        cpu_load=round(sum(share.cpus * habit.busy for share, habit in tenants), 2),
        free_memory_mib=max(0, round(node.memory_mib - resident) - _SYSTEM_MIB),
    )
