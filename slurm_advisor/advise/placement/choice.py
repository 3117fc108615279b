"""The one interface through which a method chooses nodes, in `advise` and in a replay.

A method sees requests, class memberships and predictions. It never sees how long a job will
really run, or what it will really use. Columns of resources are CPUs, memory in MiB and GPUs;
columns of classes and of loads are CPU, memory and I/O. `methods.py` names the methods.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints

MOST_JOBS = 32  # in one scene


class StartingJobs(NamedTuple):
    """Jobs that are about to start, each on one node, in the order that Slurm starts them."""

    key: Ints  # in a replay, the job's index in the workload
    needs: Floats  # job, resource
    classes: Floats  # job, class: memberships that sum to 1
    start_s: Ints
    run_s: Ints  # predicted, at a speed of 1
    limit_s: Ints
    waited_s: Ints
    pick: Ints  # the node that it gets if we do nothing


class Nodes(NamedTuple):
    """Every node, in the order of Cluster.nodes."""

    group: Ints  # nodes of a group have the same CPUs, GPUs, speed, watts and site's features
    capacity: Floats  # node, resource; memory is infinite where unknown
    speed: Floats  # 1 is the cluster's mean
    idle_watts: Floats  # awake, with no load
    full_watts: Floats
    weight: Ints
    asleep: Flags


class Prospects(NamedTuple):
    """What each job would find on each node, if none of the scene's other jobs were there."""

    allowed: Flags  # job, node: it has room, and no guard forbids it; always true of the pick
    room: Floats  # job, node, resource: free throughout the run
    allocated: Floats  # job, node: the share of the CPUs that is allocated when the job starts
    jobs: Floats  # job, node: how many run there when it starts
    load: Floats  # job, node, class: shares of the node's capacity, as a mean over the run
    company: Floats  # job, node, class: the memberships of the jobs there, summed, likewise
    busy_s: Floats  # job, node: for how long after the start the node is busy anyway


class NodeChoice(NamedTuple):
    jobs: StartingJobs
    nodes: Nodes
    prospects: Prospects
    resumed: bool = False  # some picks are hints of an earlier round


class JobView(NamedTuple):
    """A row of `StartingJobs`."""

    key: int
    needs: Floats
    classes: Floats
    start_s: int
    run_s: int
    limit_s: int
    waited_s: int
    pick: int


class NodeView(NamedTuple):
    """A row for each node that one job may take, with the scene's earlier jobs in place.

    Row 0 is Slurm's pick. The fields are those of `Nodes` and `Prospects`.
    """

    node: Ints  # an index into Cluster.nodes
    group: Ints
    capacity: Floats
    speed: Floats
    idle_watts: Floats
    full_watts: Floats
    room: Floats
    allocated: Floats
    jobs: Floats
    load: Floats
    company: Floats
    busy_s: Floats


class Ending(NamedTuple):
    """What became of a job that was in a scene."""

    key: int
    node: int
    start_s: int
    end_s: int
    stretch: float  # the time that it took, over the time that the same work took in the record
    cut: bool  # slowed past its limit


class Chooser:
    """A method overrides `choose`, or `match` if it places jobs together. This one is Slurm."""

    def choose(self, job: JobView, nodes: NodeView) -> int:
        """Return a row of `nodes`, which has at least two."""
        return 0

    def ended(self, ending: Ending) -> None:
        """Learn of a job's end. Only a replay tells, before the next choice."""

    def match(self, choice: NodeChoice) -> Ints:
        """Return each job's node. No node may be overfilled."""
        match = choice.jobs.pick.copy()
        for at in range(len(match)):
            nodes = _view(choice, match, at)
            if len(nodes.node) > 1:
                job = JobView._make(column[at] for column in choice.jobs)
                match[at] = nodes.node[self.choose(job, nodes)]
        return match


def _view(choice: NodeChoice, match: Ints, at: int) -> NodeView:
    jobs, nodes = choice.jobs, choice.nodes
    allowed, *found = (column[at].copy() for column in choice.prospects)
    room, allocated, count, load, company, busy_s = found
    if len(match) > 1:
        # Later jobs keep their room at Slurm's picks, so that each can still start.
        others = np.flatnonzero(np.arange(len(match)) != at)
        np.minimum.at(room, match[others], choice.prospects.room[others, match[others]])
        np.subtract.at(room, match[others], jobs.needs[others])
        allowed &= (room >= jobs.needs[at]).all(axis=1)

        there, classes = match[:at], jobs.classes[:at]
        left_s = (jobs.start_s[:at] + jobs.run_s[:at] - jobs.start_s[at]).clip(0)
        overlap = np.minimum(1, left_s / jobs.run_s[at])[:, None]
        shares = jobs.needs[:at, 0] / nodes.capacity[there, 0]
        np.add.at(allocated, there, shares)
        np.add.at(count, there, 1)
        np.add.at(load, there, overlap * shares[:, None] * classes)
        np.add.at(company, there, overlap * classes)
        np.maximum.at(busy_s, there, left_s)
    pick = jobs.pick[at]
    room[pick] = np.maximum(room[pick], jobs.needs[at])
    allowed[pick] = False
    rows = np.concatenate(((pick,), np.flatnonzero(allowed)))
    fixed = nodes.group, nodes.capacity, nodes.speed, nodes.idle_watts, nodes.full_watts
    return NodeView._make((rows, *(column[rows] for column in (*fixed, *found))))
