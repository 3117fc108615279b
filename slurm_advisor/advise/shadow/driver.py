"""When the shadow moves, and what follows from it. The daemon and a replay both drive it here."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.shadow import delay_bound
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.scheduler.shadow import Shadow
from slurm_advisor.scheduler.tables import NEVER

_FAR_S, _FAR_RATIO = 3600, 2  # a run is far from its prediction if it is off by both


class Pace(NamedTuple):
    ran_s: int
    revised_s: int  # when it last went back over its predictions

    def next_s(self, most_s: int) -> int:
        return self.ran_s + delay_bound.shadow_period_s(most_s)


class Advanced(NamedTuple):
    """Its arrays go by the jobs that the shadow keeps."""

    pace: Pace
    kept: Ints  # their places among those that it was shown
    earliest_s: Ints  # the earliest possible start, where that may soon make it overdue; else NEVER
    overdue_s: Ints
    watched_runs_s: Ints  # the prediction for a job that may start overdue and has not ended, or 0
    waits: Table  # by person, with what these jobs have waited so far


def is_surprised(watched_runs_s: Ints, true_runs_s: Ints) -> bool:
    """Say whether one of these jobs, which have ended, ran far from its prediction."""
    less_s, more_s = np.sort((watched_runs_s, true_runs_s), axis=0)
    return bool((more_s > np.maximum(less_s + _FAR_S, less_s * _FAR_RATIO)).any())


def advance(
    shadow: Shadow,
    pace: Pace,
    now_s: int,
    jobs: Ints,
    seen: Table,
    earliest_s: Ints,
    most_s: int,
    *,
    surprised: bool,
) -> Advanced:
    """Bring the shadow up to now. `earliest_s` are the last call's, `most_s` the delay's bound.

    Going back costs many times as much as going on, so it waits for its turn or for a surprise.
    """
    shadow.ran_s, kept, pace = pace.ran_s, np.arange(len(jobs)), pace._replace(ran_s=now_s)
    if surprised or now_s >= pace.revised_s + delay_bound.revision_period_s(most_s):
        retired = shadow.revise(now_s, jobs, seen, delay_bound.shadow_lag_s(most_s))
        kept, jobs, seen, pace = kept[~retired], jobs[~retired], seen[~retired], Pace(now_s, now_s)
        earliest_s = _earliest_s(shadow, pace, jobs, seen, most_s)
    else:
        shadow.go_on(now_s, jobs, seen)
    starts_s, waits = shadow.starts_s[jobs], shadow.waits_with(now_s, jobs, seen)
    overdue_s = delay_bound.overdue_times(starts_s, earliest_s, most_s)
    is_watched = ~seen["ended"] & (starts_s < NEVER)
    is_watched &= overdue_s <= np.minimum(seen["start_s"], pace.next_s(most_s))
    return Advanced(pace, kept, earliest_s, overdue_s, seen["run_s"] * is_watched, waits)


def _earliest_s(shadow: Shadow, pace: Pace, jobs: Ints, seen: Table, most_s: int) -> Ints:
    """A job that is predicted too long hides those behind it, each of which may hide more."""
    next_revision_s = pace.next_s(most_s) + delay_bound.revision_period_s(most_s)
    until_s = min(pace.ran_s, next_revision_s - delay_bound.outer_bound_s(most_s))
    may_hide = np.maximum(seen["eligible_s"], shadow.settled_s) <= until_s
    may_hide &= (seen["start_s"] == NEVER) & (shadow.starts_s[jobs] > until_s)
    if not may_hide.any():
        return np.full(len(jobs), NEVER)
    return np.where(may_hide, shadow.earliest_starts_s(pace.ran_s, until_s, jobs, seen), NEVER)
