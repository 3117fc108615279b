"""The queue as the kernels see it, laid out once for a job and all the edits tried on it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from slurm_advisor.advise.queue_tables import QueuedJob, lay_out
from slurm_advisor.analysis.explain.future.estimator import Estimator
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.compiled import Ints
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.model.snapshot import Snapshot


class LineUp:
    """`job` is one of `snapshot.jobs`. Each edit has a row too, and a view keeps just one."""

    def __init__(
        self,
        snapshot: Snapshot,
        history: History,
        job: Job,
        settings: Settings,
        edits: Iterable[Job] = (),
        admission: Admission | None = None,
    ) -> None:
        self.snapshot = snapshot
        forms = {each: _uncounted(each) for each in edits if each != job}
        tables = lay_out(
            replace(snapshot, jobs=(*snapshot.jobs, *forms.values())),
            history,
            Ledger(),
            Settings(order=OrderSettings(predictor=settings.order.predictor)),
        )
        self.entries, self.predictor = tables.entries, tables.predictor
        rules, pending = tables.queue.rules, tables.queue.pending
        has_backfill = snapshot.cluster.scheduler.backfill
        self.queue = tables.queue._replace(rules=rules if has_backfill else rules._replace(depth=0))
        ranks = {id(each.job): rank for rank, each in enumerate(self.entries)}
        self.ranks = {each: ranks.get(id(form)) for each, form in (forms | {job: job}).items()}
        if self.ranks[job] is None and job.reason:  # its entry has lost a reason that is outdated
            fresh = replace(job, reason="None")
            found = (
                at for at, e in enumerate(self.entries) if e.job_id == job.job_id and e.job == fresh
            )
            self.ranks[job] = next(found, None)
        own = [rank for rank in self.ranks.values() if rank is not None]
        self._others = np.delete(np.arange(len(pending)), own)
        self.tasks = self._tasks_behind()
        self._make_estimator = partial(Estimator, snapshot, history, tables, own, settings)
        # With no partition, a job that Slurm cannot run takes no room from others.
        self.never = Never(snapshot, admission or Admission(), tables.builder)
        self.candidate_tres = tables.builder.candidate_tres
        idle = np.array(list(map(self._is_idle, self.entries)), bool)
        pending["end_candidate"][idle] = pending["first_candidate"][idle]
        for rank in own:  # to see what else stands in its way
            if (candidates := self.entries[rank].candidates).fits:
                pending["first_candidate"][rank], pending["end_candidate"][rank] = candidates[1:3]

    @cached_property
    def estimator(self) -> Estimator:
        return self._make_estimator()

    def _is_idle(self, entry: QueuedJob) -> bool:
        return entry.is_stopped or not entry.candidates.fits or bool(self.never.seen(entry.job))

    def ranks_with(self, rank: int) -> Ints:
        """List the rows of all other jobs, and this one."""
        return np.insert(self._others, self._others.searchsorted(rank), rank)

    def _tasks_behind(self) -> Ints:
        """Count the tasks that each row stands for: an array's last also has all its later ones."""
        tasks = np.ones(len(self.entries), np.int64)
        ranks = [
            rank
            for rank in self._others.tolist()
            if (array := self.entries[rank].job.array) and not (array.split or array.throttle)
        ]
        codes, _ = codes_of(self.entries[rank].job.job_id for rank in ranks)
        rows = np.bincount(codes)
        for code, last in dict(zip(codes.tolist(), ranks, strict=True)).items():
            array = self.entries[last].job.array
            tasks[last] += max(0, array.count - rows[code]) if array else 0
        return tasks


def _uncounted(job: Job) -> Job:
    """An edit is no further task of its array, so it must not fill the throttle."""
    return replace(job, array=job.array and replace(job.array, split=False))
