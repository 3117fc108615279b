"""When the shadow makes a job overdue, and when it runs. `most_s` is order.max_extra_wait_s."""

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.scheduler.tables import NEVER

_LEAST_PERIOD_S, _MOST_PERIOD_S = 60, 3600
_MOST_GRACE_S = 7200
_LAG_BOUNDS = 6


def revision_period_s(most_s: int) -> int:
    """A job that the shadow has not started cannot be overdue within a bound from now."""
    return max(_LEAST_PERIOD_S, most_s // 2)


def shadow_period_s(most_s: int) -> int:
    return min(_MOST_PERIOD_S, revision_period_s(most_s))


def outer_bound_s(most_s: int) -> int:
    """Return how long after its earliest start a job is overdue: see `earliest_starts_s`."""
    return most_s + min(_MOST_GRACE_S, most_s // 12)


def shadow_lag_s(most_s: int) -> int:
    """Return how far back it may start again, which is well past the outer bound."""
    return _LAG_BOUNDS * most_s


def overdue_times(starts_s: Ints, earliest_s: Ints, most_s: int) -> Ints:
    """Return when jobs with these starts in the shadow become overdue."""
    times_s: Ints = np.minimum(starts_s + most_s, earliest_s + outer_bound_s(most_s))
    return times_s.clip(max=NEVER)
