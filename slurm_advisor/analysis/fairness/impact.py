"""What the advisor did to each user, as measured and by its journal, or would do, by a replay."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import PeriodRuns
from slurm_advisor.cluster.store.delays import Delay
from slurm_advisor.compiled import Floats


class Move(NamedTuple):
    """One job in the daemon's journal."""

    job_id: str
    user: str
    applied: bool
    first_s: int
    last_s: int
    lifted: bool
    gain_s: int
    loss_s: int


class Replayed(NamedTuple):
    """The model's wait for each run of the history; NaN for one that was skipped."""

    slurm_s: Floats
    advised_s: Floats


@dataclass(slots=True)
class Moves:
    """Gains and losses are the daemon's forecasts, each job's largest of any one round."""

    lifted_jobs: int = 0
    delayed_jobs: int = 0
    gain_s: int = 0
    loss_s: int = 0
    worst_loss_s: int = 0


@dataclass(frozen=True, slots=True)
class UserImpact:
    """A user's part of what `impact` finds."""

    jobs: int
    recorded_mean_wait_s: float
    slurm_alone_mean_wait_s: float
    saved_s: float | None  # none under doubt
    held_back_job_id: str | None  # the job that was put back most
    held_back: Delay | None


@dataclass(frozen=True, slots=True)
class WouldWait:
    jobs: int
    slurm_mean_wait_s: float
    advised_mean_wait_s: float

    @property
    def added_s(self) -> float:
        return self.advised_mean_wait_s - self.slurm_mean_wait_s


def moves_by_user(jobs: PeriodRuns, moves: Iterable[Move], *, applied: bool) -> dict[str, Moves]:
    """Count only jobs of this report, since the journal may be another cluster's."""
    kept = [move for move in moves if move.applied == applied and _overlaps(move, jobs)]
    if not kept:
        return {}
    ids, users = (jobs.history[column][jobs.chosen].tolist() for column in ("job_id", "user"))
    ours = {(job_id.partition("_")[0], user) for job_id, user in zip(ids, users, strict=True)}
    found: dict[str, Moves] = {}
    for move in kept:
        if (move.job_id.partition("_")[0], move.user) in ours:
            total = found.setdefault(move.user, Moves())
            total.lifted_jobs += move.lifted
            total.delayed_jobs += move.loss_s > 0
            total.gain_s += move.gain_s
            total.loss_s += move.loss_s
            total.worst_loss_s = max(total.worst_loss_s, move.loss_s)
    return found


def _overlaps(move: Move, jobs: PeriodRuns) -> bool:
    since_s, until_s = jobs.scope.since_s, jobs.scope.until_s
    return (since_s is None or move.last_s >= since_s) and (
        until_s is None or move.first_s < until_s
    )


def would_wait(jobs: PeriodRuns, replayed: Replayed) -> dict[str, WouldWait]:
    slurm_s, advised_s = (waits_s[jobs.rows] for waits_s in replayed)
    rows, users = jobs.chosen & jobs.started & ~np.isnan(slurm_s), jobs.users
    columns = (users.total(rows), users.mean(rows, slurm_s), users.mean(rows, advised_s))
    return {
        name: WouldWait(int(count), float(before_s), float(after_s))
        for name, count, before_s, after_s in zip(users.names, *columns, strict=True)
        if count
    }
