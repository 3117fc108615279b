"""Price each node for a job that has yet to be submitted, by GraphEPSO's objective.

Such jobs come one at a time, and for one job GraphEPSO's answer is the cheapest node.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.placement.choice import NodeChoice
from slurm_advisor.advise.placement.hardware import describe_nodes
from slurm_advisor.advise.placement.objective import goal_of, mend_and_price
from slurm_advisor.advise.placement.survey import blank_jobs, blank_prospects
from slurm_advisor.compiled import Floats
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.placement_settings import PlacementSettings

_SIZE = 0.25  # of the usual node. Its neighbours are taken to be as large, and to outlast it.
_IN_A_ROW = 3  # only the first may wake a node, so the next two show what company adds
_DIGITS = 6  # prices that differ by less are equal


class NodePrices(NamedTuple):
    """A row for each class and a column for each node, in run times of the job."""

    costs: Floats
    per_cpu: Floats  # added by each CPU of that class that is sent there first


def price_nodes(
    nodes: Sequence[Node], allocated: Floats, load: Floats, settings: PlacementSettings
) -> NodePrices:
    """`allocated` and `load` are shares of each node, by class."""
    described = describe_nodes(nodes, settings.hardware)
    node_cpus = described.capacity[:, 0]
    cpus = _SIZE * float(np.median(node_cpus))

    def total(classes: Floats, count: int) -> Floats:
        jobs, prospects = blank_jobs(count), blank_prospects(count, len(nodes))
        jobs.needs[:, 0], jobs.classes[:], jobs.run_s[:] = cpus, classes, 1
        prospects.room[:] = _IN_A_ROW * cpus  # slurmctld checks the room of the real job
        prospects.load[:] = load
        prospects.company[:] = allocated * node_cpus[:, None] / cpus
        prospects.busy_s[:] = np.where(allocated.any(axis=1), np.inf, 0)
        choice = NodeChoice(jobs, described, prospects)
        # Neither the job's size nor Slurm's pick is known yet.
        goal = goal_of(settings, choice)._replace(room=0.0, min_gain=0.0)
        matches, costs = np.arange(len(nodes))[:, None].repeat(count, 1), np.empty(len(nodes))
        mend_and_price(choice, goal, matches, costs)
        return costs

    one, two, three = (
        np.array([total(classes, count + 1) for classes in np.eye(3)]) for count in range(_IN_A_ROW)
    )
    return NodePrices(one.round(_DIGITS), ((three - two) - (two - one)).clip(0) / cpus)
