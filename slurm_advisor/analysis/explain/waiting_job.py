"""One pending job among the others, as the kernels see them."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from slurm_advisor.advise.ordering.factors import order_under
from slurm_advisor.advise.queue_tables import QueuedJob, lay_out
from slurm_advisor.analysis.explain import playout
from slurm_advisor.analysis.explain.estimate import (
    MOST_AHEAD,
    Estimate,
    estimate_start,
    in_line,
    start_by_limits,
)
from slurm_advisor.analysis.explain.explanation import Rival
from slurm_advisor.compiled import Ints
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.shapes import is_modelled


class WaitingJob:
    """`job` is one of `snapshot.jobs`. All but `entry` and `changed` need a job that contends."""

    def __init__(self, snapshot: Snapshot, history: History, job: Job, settings: Settings) -> None:
        self.snapshot, self.job, self._history, self._settings = snapshot, job, history, settings
        tables = lay_out(snapshot, History.of(), Ledger(), Settings())
        self._entries = tables.entries
        self._tasks = _tasks_behind(tables.entries)
        # The board plans only the first tasks of an array, but the rest are in line too.
        extra = np.diff(np.minimum((self._tasks - 1).cumsum(), MOST_AHEAD + 1), prepend=0)
        rows, rules = np.arange(len(tables.entries)).repeat(extra + 1), tables.queue.rules
        self._listed = tables.queue.pending
        fitting = [entry.candidates.fits for entry in tables.entries]
        refused = [each.job is not job and each.is_stopped for each in tables.entries]
        # With no options, a job that Slurm cannot run takes no room from others.
        idle = ~np.array(fitting, bool) | np.array(refused, bool)
        self._listed["end_option"][idle] = self._listed["first_option"][idle]
        for row, each in zip(self._listed, tables.entries, strict=True):
            if each.job is job and each.candidates.fits:  # to see what else stands in its way
                row["first_option"], row["end_option"] = each.candidates[1:3]
        self.queue = tables.queue._replace(
            pending=self._listed.take(rows),
            rules=rules if snapshot.cluster.scheduler.backfill else rules._replace(depth=0),
        )
        self._rank = next((at for at, each in enumerate(tables.entries) if each.job is job), -1)
        self.entry = tables.entries[self._rank] if self._rank >= 0 else None
        self.index = int(rows.searchsorted(self._rank))

    def changed(self, job: Job, cluster: Cluster | None = None) -> Self:
        jobs = tuple(job if each is self.job else each for each in self.snapshot.jobs)
        snapshot = replace(self.snapshot, jobs=jobs, cluster=cluster or self.snapshot.cluster)
        return type(self)(snapshot, self._history, job, self._settings)

    @property
    def fits(self) -> bool:
        """Whether the job contends for nodes, and usable ones could hold it if they were empty."""
        return self.entry is not None and self.entry.candidates.fits

    @property
    def is_modelled(self) -> bool:
        job, partitions = self.job, self.snapshot.cluster.partitions
        shared = any(each.oversubscribed for each in partitions if each.name in job.partitions)
        # The kernels place a job that lies unevenly on its nodes with no regard to their number.
        uneven = self.entry and self.entry.candidates.shape.spreads and job.request.nodes > 1
        return is_modelled(job.request) and not (
            job.heterogeneous or shared or (uneven and self.fits)
        )

    def starts_now(self, limit_s: int | None = None) -> bool:
        """Ask Slurm's pass. A job whose limit is changed loses our lift."""
        pending = self.queue.pending.take(np.arange(len(self.queue.pending)))
        if limit_s is not None:
            pending["limit_s"][self.index], pending["factor"][self.index] = limit_s, 0
        return playout.starts_now(*in_line(self.queue._replace(pending=pending), self.index))

    def estimate(self) -> Estimate | None:
        # A long history is slow to learn, and most scenes are only put to Slurm's pass.
        settings = Settings(order=OrderSettings(predictor=self._settings.order.predictor))
        predictor = lay_out(self.snapshot, self._history, Ledger(), settings).predictor
        return estimate_start(self.queue, predictor, self.index, self._settings.seed)

    def start_if_first(self) -> int:
        """Return its start by time limits if no other job were waiting."""
        alone = self.queue.pending[self.index : self.index + 1]
        return start_by_limits(self.queue._replace(pending=alone), 0)

    @cached_property
    def ahead(self) -> tuple[Rival, ...]:
        """The jobs that Slurm considers first and that may use the same nodes."""
        machine, jobs = self.queue.machine, self._listed
        order = order_under(jobs, jobs["factor"].copy()).tolist()
        partitions = machine.options["partition"]
        own = partitions[jobs["first_option"][self._rank] : jobs["end_option"][self._rank]]
        so_far = np.concatenate(([0], machine.overlap[own].any(axis=0)[partitions].cumsum()))
        competes = so_far[jobs["end_option"]] > so_far[jobs["first_option"]]
        rivals: dict[str, Rival] = {}
        for rank in order[: order.index(self._rank)]:
            job = self._entries[rank].job
            if competes[rank]:
                tasks = int(self._tasks[rank])
                tasks += rivals[job.job_id].tasks if job.job_id in rivals else 0
                rivals[job.job_id] = Rival(
                    job.job_id,
                    job.user,
                    tasks,
                    job.request.cpus,
                    job.time_limit_s,
                    rank > self._rank,
                )
        return tuple(rivals.values())


def _tasks_behind(entries: list[QueuedJob]) -> Ints:
    """Count the tasks that each entry stands for: an array's last also has all its later ones."""
    tasks, ranks = np.ones(len(entries), np.int64), dict[str, list[int]]()
    for rank, entry in enumerate(entries):
        ranks.setdefault(entry.job.job_id, []).append(rank)
    for each in ranks.values():
        array = entries[each[0]].job.array
        if array and not array.throttle:
            tasks[each[-1]] += max(0, array.count - len(each))
    return tasks
