"""Methods that place one job at a time by a rule: SPSLAM, and the papers' baselines.

Among equals each keeps Slurm's pick, and then takes the first node.
"""

import numpy as np

from slurm_advisor.advise.placement.choice import (
    Chooser,
    JobView,
    NodeChoice,
    NodeView,
    Prospects,
    StartingJobs,
)
from slurm_advisor.compiled import Floats, Ints

_DIGITS = 9  # loads that differ by less are equal


class Spslam(Chooser):
    """Rank nodes by their load on the resource of the job's class, and take the lightest."""

    def choose(self, job: JobView, nodes: NodeView) -> int:
        load = nodes.load[:, job.classes.argmax()].round(_DIGITS)
        return int(np.lexsort((-nodes.speed, load))[0])


class Random(Chooser):
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def choose(self, job: JobView, nodes: NodeView) -> int:
        return int(self._rng.integers(len(nodes.node)))


class RoundRobin(Chooser):
    def __init__(self) -> None:
        self._last = -1

    def choose(self, job: JobView, nodes: NodeView) -> int:
        row = int(np.lexsort((nodes.node, nodes.node <= self._last))[0])
        self._last = int(nodes.node[row])
        return row


class LeastConnections(Chooser):
    def choose(self, job: JobView, nodes: NodeView) -> int:
        return int(nodes.jobs.argmin())


class Drf(Chooser):
    """Take the node whose most-allocated resource has the lowest share, once the job is on it."""

    def choose(self, job: JobView, nodes: NodeView) -> int:
        counted = np.isfinite(nodes.capacity) & (nodes.capacity > 0)
        left = np.divide(
            nodes.room - job.needs, nodes.capacity, out=np.ones_like(nodes.room), where=counted
        )
        return int(left.min(axis=1).round(_DIGITS).argmax())


class MinMin(Chooser):
    """Place the shortest job first, where it should end soonest."""

    def __init__(self, slowdown: Floats) -> None:
        self._slowdown = slowdown

    def choose(self, job: JobView, nodes: NodeView) -> int:
        stretch = (1 + nodes.load @ (job.classes @ self._slowdown)) / nodes.speed
        return int(stretch.round(_DIGITS).argmin())

    def match(self, choice: NodeChoice) -> Ints:
        order = choice.jobs.run_s.argsort(kind="stable")
        jobs = StartingJobs._make(column[order] for column in choice.jobs)
        prospects = Prospects._make(column[order] for column in choice.prospects)
        return super().match(choice._replace(jobs=jobs, prospects=prospects))[order.argsort()]
