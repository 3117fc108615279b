"""Jobs that wait for others, in the model of Slurm.

A job joins the queue when its last parent ends, and its age counts from then, as in Slurm.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.critical import lift_critical
from slurm_advisor.advise.ordering.paths import Graphs
from slurm_advisor.advise.ordering.reorder import Decision
from slurm_advisor.advise.pipeline import decide
from slurm_advisor.compiled import Ints, leaf
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.slurm_model import SlurmModel
from slurm_advisor.scheduler.event_loop import Controller, next_moment, run_passes
from slurm_advisor.scheduler.state import ClusterState, drop_started, enqueue
from slurm_advisor.scheduler.tables import NEVER, Queue
from slurm_advisor.scheduler.workload import Workload

_DEPENDENT = NEVER - 1  # a start that is neither real nor that of a queued job


class _Links(NamedTuple):
    child_at: Ints  # job j has children[child_at[j]:child_at[j + 1]]
    children: Ints
    unmet: Ints  # by job


class GraphModel(SlurmModel):
    def __init__(
        self, workload: Workload, scheduler: Scheduler, advising: Settings | None, links: Ints
    ) -> None:
        """Each row of `links` is a parent and a child, by their places in the workload."""
        super().__init__(workload, scheduler, advising)
        self.advance = lambda state, controller, until: _advance(
            state, controller, self._links, until
        )
        jobs, count = self.state.jobs, len(workload.jobs)
        people, _ = codes_of(name for name, _ in workload.users)
        parents, children = links[links[:, 0].argsort(kind="stable")].T.copy()
        child_at = np.searchsorted(parents, np.arange(count + 1))
        self._links = _Links(child_at, children, np.bincount(children, minlength=count))
        own = people[jobs["user"][parents]] == people[jobs["user"][children]]
        self._parents, self._children = parents[own], children[own]
        self._people, self._by_size = people, bool(scheduler.weight_size)
        self._submits_s = jobs["eligible_s"].copy()
        partitions = workload.machine.options["partition"][jobs["first_option"]]
        self._owners, _ = codes_of(zip(jobs["user"], jobs["qos_rank"], partitions, strict=True))
        self._was_dependent = np.zeros(count, bool)
        self._searched = np.full(count, -1)  # the ledger's `searched_factor`, where it has one

    def _decide(self, queue: Queue, pending: Ints, settings: Settings) -> Decision:
        """Take the steps of `advise`, with the same ledger."""
        rows, searched, memory = queue.pending, self._searched[pending], self.view.memory
        previous_factor = np.where(searched >= 0, rows["factor"], 0)
        rows["factor"] = np.where(previous_factor > 0, searched, rows["factor"])
        found, graphs = decide(queue, memory, settings), self._graphs(pending, previous_factor)
        decision, searched, _ = lift_critical(queue, memory, graphs, found, settings.order)
        self._searched[pending] = -1
        is_changed = decision.advised.factors != searched
        self._searched[pending[decision.ranks[is_changed]]] = searched[is_changed]
        return decision

    def _graphs(self, pending: Ints, previous_factor: Ints) -> Graphs | None:
        jobs, arrived = self.state.jobs, self.state.clock["arrived"][0]
        dependents = np.flatnonzero(jobs["start_s"][:arrived] == _DEPENDENT)
        self._was_dependent[dependents] = True
        released, child_at = self._was_dependent[pending], self._links.child_at
        if not (released | (child_at[pending + 1] > child_at[pending])).any():
            return None
        numbers = np.full(len(jobs), -1)
        numbers[np.concatenate((pending, dependents))] = np.arange(len(pending) + len(dependents))
        parents, children = numbers[self._parents], numbers[self._children]
        seen = (parents >= 0) & (children >= 0)
        pairs = zip(parents[seen].tolist(), children[seen].tolist(), strict=True)
        table = jobs.take(dependents)
        table["user"] = self._people[table["user"]]
        links = [(parent, child, False) for parent, child in pairs]
        owners, submits_s = self._owners[pending], self._submits_s[pending]
        return Graphs(links, table, 0, owners, submits_s, released, previous_factor, self._by_size)


@leaf
def _advance(
    state: ClusterState, controller: Controller, links: _Links, until_finished: int
) -> None:
    """As `controller.advance`, with the queue put right before each moment's passes."""
    clock = state.clock[0]
    while clock.finished < until_finished:
        arrived, finished = clock.arrived, clock.finished
        if not next_moment(state, controller):
            break
        for index in range(arrived, clock.arrived):
            if links.unmet[index]:
                state.jobs[index].start_s = _DEPENDENT
        if clock.arrived > arrived:
            drop_started(state)
        for parent in state.finished[finished : clock.finished]:
            for child in links.children[links.child_at[parent] : links.child_at[parent + 1]]:
                links.unmet[child] -= 1
                if not links.unmet[child] and child < clock.arrived:
                    state.jobs[child].eligible_s = clock.now_s
                    enqueue(state, child)
        run_passes(state, controller)
