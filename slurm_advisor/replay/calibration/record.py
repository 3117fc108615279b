"""The runs of a history as they were recorded, and the load that they made."""

from dataclasses import replace

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.replay.waiting.record import RecordedCluster
from slurm_advisor.scheduler.past_cluster import throughout

RESOURCES = ("jobs", "gpus", "cpus", "nodes", "memory_mib", "billing")
LAG_S = 300  # a start this soon after an end may be the scheduler's answer to it
_TIME_BITS = 35  # above any time and duration that a reader lets through


class Record:
    """The runs that have a start and took some time, in order of eligibility."""

    def __init__(self, history: History) -> None:
        rows = np.flatnonzero((history["start_s"] != UNKNOWN) & (history["run_s"] > 0))
        self.rows = rows[history["eligible_s"][rows].argsort(kind="stable")]
        self.runs = history.where(self.rows)
        self.start_s: Ints = self.runs["start_s"].copy()
        self.end_s: Ints = self.start_s + self.runs["run_s"]
        self.eligible_s: Ints = np.minimum(self.runs["eligible_s"], self.start_s)
        self.waits_s: Ints = self.start_s - self.eligible_s
        self._codes: dict[str, tuple[Ints, list[str]]] = {"": (np.zeros_like(rows), [""])}
        self.loads = Loads(self, self.codes("")[0])  # of the whole cluster

    def __len__(self) -> int:
        return len(self.rows)

    def codes(self, column: str) -> tuple[Ints, list[str]]:
        """Number a column's names. The column "" has one name, and "array" a job's submission."""
        if column not in self._codes:
            if column == "array":
                names = [job_id.partition("_")[0] for job_id in self.runs["job_id"]]
            else:
                names = self.runs[column].tolist()
            self._codes[column] = codes_of(names)
        return self._codes[column]

    def on(self, cluster: Cluster) -> RecordedCluster:
        """Lay the runs out on a cluster's nodes, to ask when they had room."""
        return RecordedCluster(self.runs, throughout(self.runs, replace(cluster, outages=()), 0))

    def amounts(self, resource: str) -> Ints:
        if resource == "jobs":
            return np.ones(len(self), np.int64)
        amounts: Ints = np.maximum(0, self.runs[resource])
        return amounts


class Loads:
    """What each owner's jobs were allocated over time: from a start to just before the end."""

    def __init__(self, record: Record, owners: Ints, starts_s: Ints | None = None) -> None:
        starts_s = record.start_s if starts_s is None else starts_s
        self._owners = owners << _TIME_BITS
        starts, ends = self._owners + starts_s, self._owners + starts_s + record.runs["run_s"]
        self._by_start, self._by_end = starts.argsort(), ends.argsort()
        self._starts, self._ends = starts[self._by_start], ends[self._by_end]

    def at(self, times_s: Ints, amounts: Ints, jobs: Ints | slice = slice(None)) -> Ints:
        """Return what the owner of each job was allocated at that job's time."""
        keys = self._owners[jobs] + times_s
        begun = np.concatenate(([0], amounts[self._by_start].cumsum()))
        ended = np.concatenate(([0], amounts[self._by_end].cumsum()))
        allocated: Ints = (
            begun[self._starts.searchsorted(keys, "right")]
            - ended[self._ends.searchsorted(keys, "right")]
        )
        return allocated

    def last_ended(self, times_s: Ints) -> Ints:
        """For each job, return its owner's last end up to that time, or -1."""
        places = self._ends.searchsorted(self._owners + times_s, "right") - 1
        ends_s = self._ends[places] - self._owners
        return np.where((places >= 0) & (ends_s >= 0), ends_s, -1)
