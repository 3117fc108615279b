"""Replay one stretch of a record, from the queue and the usage that it really began with."""

from collections import Counter
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.loans import loan_names
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.record import usage_left
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import JITTER_S, Workload

# A longer stretch is replayed in pieces that share the cores, each from some jobs earlier.
PIECE_JOBS, LEAD_JOBS, TAIL_JOBS = 150_000, 12_000, 6_000


@dataclass(frozen=True, slots=True, eq=False)
class Stretch:
    """The arrays go by the jobs that are measured, which are some of the workload's."""

    workload: Workload
    starts_s: Ints  # as recorded, by job of the workload
    measured: Ints
    arrivals_s: Ints  # when each came to count: not before the replay's beginning
    recorded_s: Ints
    end_s: int  # waits count up to here, in the record and in the model

    @property
    def rows(self) -> Ints:
        return self.workload.rows[self.measured]

    @property
    def pieces(self) -> list[range]:
        """Of the workload's jobs."""
        count = len(self.workload.jobs)
        size = ceil(count / ceil(count / PIECE_JOBS))
        return [range(first, min(count, first + size)) for first in range(0, count, size)]

    def waits_s(
        self, policy: str, run: int, piece: range, settings: Settings, progress: Progress
    ) -> Ints:
        """Return those of the piece's measured jobs. The first run is the record unchanged."""
        whole, arrivals_s = self.workload, self.workload.jobs["eligible_s"]
        workload, kept = whole, np.arange(len(arrivals_s))
        if len(piece) < len(kept):
            from_s = max(whole.since_s or 0, int(arrivals_s[max(0, piece.start - LEAD_JOBS)]))
            workload, kept = _from(whole, self.starts_s, from_s, piece.stop + TAIL_JOBS)
        workload = _shaken(workload, settings.seed + run) if run else workload
        schedule = run_policy(policy, workload, settings, progress)
        waits_s = np.zeros(len(arrivals_s), np.int64)
        waits_s[kept] = (schedule.waits_s - (schedule.starts_s - self.end_s).clip(0)).clip(0)
        return waits_s[self.measured[(self.measured >= piece.start) & (self.measured < piece.stop)]]


def stretch_of(
    history: History, whole: Workload, from_s: int, counted: tuple[int, int], end_s: int
) -> Stretch:
    """Go as recorded up to `from_s`, and measure the jobs that arrived within `counted`.

    `whole` has its background among its jobs.
    """
    starts_s = history["start_s"][whole.rows]
    count, workload = int(whole.jobs["eligible_s"].searchsorted(end_s, "right")), whole
    if count < len(starts_s) or from_s > whole.jobs["eligible_s"][0]:
        workload, _ = _from(whole, starts_s, from_s, count)
    starts_s, waits_s = history["start_s"][workload.rows], workload.recorded_waits_s
    arrivals_s = np.maximum(starts_s - waits_s, from_s)
    measured = np.flatnonzero(
        (starts_s >= from_s) & (arrivals_s >= counted[0]) & (arrivals_s < counted[1])
    )
    recorded_s = waits_s[measured] - (starts_s[measured] - end_s).clip(0)
    return Stretch(workload, starts_s, measured, arrivals_s[measured], recorded_s, end_s)


def with_recorded_loans(history: History, stretch: Stretch) -> Stretch | None:
    """Let each job that ran on loan pass its caps from its recorded start on, if any did."""
    workload, names = stretch.workload, history["qos"][stretch.workload.rows].tolist()
    loans = loan_names({*history["qos"].tolist(), *(each.name for each in workload.cluster.qos)})
    if loans.isdisjoint(names):
        return None
    jobs, lent = workload.jobs.copy(), np.array([name in loans for name in names])
    jobs["end_use"][lent] = jobs["first_use"][lent]
    jobs["begin_s"][lent] = stretch.starts_s[lent].clip(0)
    return replace(stretch, workload=replace(workload, jobs=jobs))


def _from(whole: Workload, starts_s: Ints, from_s: int, count: int) -> tuple[Workload, Ints]:
    """Of the first `count` jobs, return those that had not ended, and their places.

    The others leave their usage, and the jobs that they freed.
    """
    began_s = np.where(starts_s == UNKNOWN, whole.jobs["eligible_s"], starts_s)
    ends_s = np.where(whole.cancels_s < NEVER, whole.cancels_s, began_s + whole.true_runs_s)
    over, links = ends_s <= from_s, whole.links
    kept = np.flatnonzero(~over[:count])
    eligible_s = whole.jobs["eligible_s"].copy()
    links = links[over[links["parent"]]]
    np.maximum.at(eligible_s, links["child"], ends_s[links["parent"]])
    kept = kept[eligible_s[kept].argsort(kind="stable")]
    workload = whole.with_jobs(kept)
    workload.jobs["eligible_s"] = eligible_s[kept]
    begins_s = np.where(workload.cancels_s < NEVER, from_s, starts_s[kept].clip(0, from_s))
    workload.jobs["begin_s"] = np.maximum(workload.jobs["begin_s"], begins_s)

    decay_per_s = weights_of(whole.cluster.scheduler).decay_per_s
    ran = over & (whole.cancels_s == NEVER)
    spans_s = (ends_s - whole.true_runs_s)[ran], ends_s[ran]
    charges = usage_left(whole.rates[ran], *spans_s, from_s, decay_per_s)
    by_user = np.bincount(whole.jobs["user"][ran], charges, len(whole.users))
    left = float(np.exp(-decay_per_s * max(0, from_s - whole.usage_s)))
    usage = Counter({owner: amount * left for owner, amount in whole.usage.items()})
    usage.update(dict(zip(whole.users, by_user.tolist(), strict=True)))
    return replace(workload, usage=+usage, usage_s=from_s, since_s=from_s), kept


def _shaken(workload: Workload, seed: int) -> Workload:
    """Move the arrivals a little against Slurm's timers and the jobs' ends, in the same order."""
    jobs = workload.jobs.copy()
    times_s, places = np.unique(jobs["eligible_s"], return_inverse=True)
    shifts_s = np.random.default_rng(seed).integers(-JITTER_S, JITTER_S + 1, len(times_s))
    jobs["eligible_s"] = np.sort(times_s + shifts_s)[places]
    return replace(workload, jobs=jobs, cancels_s=workload.cancels_s.clip(jobs["eligible_s"] + 1))
