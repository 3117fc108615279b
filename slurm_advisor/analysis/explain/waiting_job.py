"""One pending job among the others."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from slurm_advisor.advise.ordering.factors import order_under
from slurm_advisor.advise.queue_tables import QueuedJob
from slurm_advisor.analysis.explain import playout
from slurm_advisor.analysis.explain.estimate import (
    DRAWS,
    MOST_AHEAD,
    Estimate,
    clear_of_reservations,
    in_line,
    start_by_limits,
)
from slurm_advisor.analysis.explain.explanation import Rival
from slurm_advisor.analysis.explain.line_up import LineUp
from slurm_advisor.compiled import Ints
from slurm_advisor.model.job import Job
from slurm_advisor.scheduler.shapes import is_modelled
from slurm_advisor.scheduler.tables import NEVER, Queue


class WaitingJob:
    """`job` is the line-up's, or one of its edits. Most of this needs a job with an `entry`."""

    def __init__(self, line_up: LineUp, job: Job) -> None:
        self.line_up, self.snapshot, self.job = line_up, line_up.snapshot, job
        rank = line_up.ranks[job]
        self.entry = None if rank is None else line_up.entries[rank]
        self._rank = rank or 0

    def changed(self, job: Job) -> Self:
        return type(self)(self.line_up, job)

    @cached_property
    def _rows(self) -> Ints:
        """Only the first tasks of an array have rows, but the rest are in line too."""
        ranks = self.line_up.ranks_with(self._rank)
        later = (self.line_up.tasks[ranks] - 1).cumsum()
        return ranks.repeat(np.diff(np.minimum(later, MOST_AHEAD + 1), prepend=0) + 1)

    @cached_property
    def queue(self) -> Queue:
        whole = self.line_up.queue
        return whole._replace(pending=whole.pending.take(self._rows))

    @cached_property
    def index(self) -> int:
        return int(self._rows.searchsorted(self._rank))

    @property
    def fits(self) -> bool:
        """Whether the job contends for nodes, and usable ones could hold it if they were empty."""
        return self.entry is not None and self.entry.candidates.fits

    @property
    def is_modelled(self) -> bool:
        job, partitions = self.job, self.snapshot.cluster.partitions
        shared = any(each.oversubscribed for each in partitions if each.name in job.partitions)
        # The kernels place a job that lies unevenly on its nodes with no regard to their number.
        request = job.request
        uneven = self.entry and self.entry.candidates.shape.spreads and request.nodes > 1
        if uneven and request.spreads:  # for a bare --ntasks, Slurm shows the fewest that can do
            names = {name for p in partitions if p.name in job.partitions for name in p.nodes}
            sizes = (node.cpus for node in self.snapshot.cluster.nodes if node.name in names)
            uneven = request.cpus <= (request.nodes - 1) * max(sizes, default=0)
        return is_modelled(job.request) and not (
            job.heterogeneous or shared or (uneven and self.fits)
        )

    @property
    def limit_s(self) -> int:
        return int(self.line_up.queue.pending["limit_s"][self._rank])

    def starts_now(self, limit_s: int | None = None) -> bool:
        """Ask Slurm's pass."""
        return playout.starts_now(*in_line(self._limited(limit_s), self.index))

    def estimate(self, limit_s: int | None = None, draws: int = DRAWS) -> Estimate | None:
        """None if it lies too deep, or finds no room."""
        if self.index > MOST_AHEAD:
            return None
        if not (waits_s := self.line_up.estimator.waits_s(self._rank, limit_s, draws)):
            return None
        queue = self._limited(limit_s)
        return Estimate(
            *(clear_of_reservations(queue, self.index, queue.now_s + w) for w in waits_s)
        )

    def _limited(self, limit_s: int | None) -> Queue:
        """A job whose limit is changed loses our lift."""
        if limit_s is None:
            return self.queue
        pending = self.line_up.queue.pending.take(self._rows)
        pending["limit_s"][self.index], pending["factor"][self.index] = limit_s, 0
        return self.queue._replace(pending=pending)

    def start_if_first(self, *, reservations: bool = True) -> int:
        """Return its start by time limits if no other job were waiting."""
        machine = self.queue.machine
        if not reservations:
            machine = machine._replace(
                resources=machine.resources.copy(), closures=machine.closures[:0]
            )
            machine.resources["reserved_s"] = NEVER
        alone = self.queue.pending[self.index : self.index + 1]
        return start_by_limits(self.queue._replace(machine=machine, pending=alone), 0)

    @cached_property
    def entries_ahead(self) -> list[tuple[QueuedJob, int, bool]]:
        """Those that Slurm considers first and that may use the same nodes.

        Each comes with the tasks that it stands for, and whether it is ahead only by our advice.
        """
        line_up, machine = self.line_up, self.queue.machine
        ranks = line_up.ranks_with(self._rank)
        jobs, at = line_up.queue.pending.take(ranks), int(ranks.searchsorted(self._rank))
        order = order_under(jobs, jobs["factor"].copy())
        partitions = machine.candidate_partitions["partition"]
        own = partitions[jobs["first_candidate"][at] : jobs["end_candidate"][at]]
        so_far = np.concatenate(([0], machine.overlap[own].any(axis=0)[partitions].cumsum()))
        competes = so_far[jobs["end_candidate"]] > so_far[jobs["first_candidate"]]
        before = order[: np.flatnonzero(order == at)[0]]
        found = ranks[before[competes[before]]]
        return [
            (line_up.entries[rank], tasks, rank > self._rank)
            for rank, tasks in zip(found.tolist(), line_up.tasks[found].tolist(), strict=True)
        ]

    @cached_property
    def ahead(self) -> tuple[Rival, ...]:
        rivals: dict[str, Rival] = {}
        for entry, tasks, lifted in self.entries_ahead:
            job = entry.job
            if known := rivals.get(job.job_id):
                rivals[job.job_id] = replace(known, tasks=known.tasks + tasks, lifted=lifted)
            else:
                asked = job.request.cpus, job.time_limit_s
                rivals[job.job_id] = Rival(job.job_id, job.user, tasks, *asked, lifted)
        return tuple(rivals.values())
