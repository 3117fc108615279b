"""The graphs that a live advisor would see among the model's jobs."""

import numpy as np

from slurm_advisor.advise.ordering.paths import Graphs
from slurm_advisor.compiled import Ints
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.codes import codes_of
from slurm_advisor.scheduler.state import DEPENDENT, ClusterState
from slurm_advisor.scheduler.workload import Workload


class GraphView:
    def __init__(self, state: ClusterState, workload: Workload, scheduler: Scheduler) -> None:
        self._state, jobs, links = state, state.jobs, state.links
        self._people, _ = codes_of(name for name, _ in workload.users)
        people = self._people[jobs["user"]]
        self._own_links = links[people[links["parent"]] == people[links["child"]]]
        self._is_parent = np.bincount(links["parent"], minlength=len(jobs)) > 0
        self._by_size, self._submits_s = bool(scheduler.weight_size), jobs["eligible_s"].copy()
        partitions = workload.machine.candidate_partitions["partition"][jobs["first_candidate"]]
        self._owners, _ = codes_of(zip(jobs["user"], workload.qos_names, partitions, strict=True))

    def among(self, pending: Ints) -> Graphs | None:
        jobs, arrived = self._state.jobs, self._state.clock["arrived"][0]
        released = jobs["eligible_s"][pending] > self._submits_s[pending]
        if not (released | self._is_parent[pending]).any():
            return None
        dependents = np.flatnonzero(jobs["start_s"][:arrived] == DEPENDENT)
        numbers = np.full(len(jobs), -1)
        numbers[np.concatenate((pending, dependents))] = np.arange(len(pending) + len(dependents))
        parents, children = numbers[self._own_links["parent"]], numbers[self._own_links["child"]]
        seen = (parents >= 0) & (children >= 0)
        pairs = zip(parents[seen].tolist(), children[seen].tolist(), strict=True)
        table = jobs.take(dependents)
        table["user"] = self._people[table["user"]]
        links = [(parent, child, False) for parent, child in pairs]
        owners, submits_s = self._owners[pending], self._submits_s[pending]
        return Graphs(links, table, 0, owners, submits_s, released, self._by_size)
