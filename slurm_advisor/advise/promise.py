"""What the shadow's answers mean for advice: when a job is overdue, and what a user weighs."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints, Table
from slurm_advisor.scheduler.tables import NEVER


class Promise(NamedTuple):
    """Constants of the method, the same for every site."""

    # A job's bound is the sum of these three, up to `order.max_extra_wait_s`.
    least_s: int = 7200
    of_site: float = 30.0  # times everyone's mean wait in the shadow
    of_own: float = 1.0  # times its own wait there
    slack_s: float = 300.0  # added to every wait, so that short ones tell little
    short_waits: float = 0.8  # the power by which a user whom Slurm serves quickly weighs more
    least_served: float = 0.25  # the floor of that ratio
    fair_part: float = 0.8  # a user is losing whose waits are over this part of the shadow's
    losing: float = 1.3  # the power by which they then weigh more
    least_losing: float = 0.8
    most_losing: float = 10.0
    runs_a_bound: float = 2.0  # how often the shadow advances
    lag_bounds: float = 6.0  # how far back it may start again


PROMISE = Promise()
_LEAST_PERIOD_S = 60


def _mean_wait_s(waits: Table) -> float:
    """Return everyone's, in the shadow."""
    return float(waits["shadow_s"].sum() / max(1.0, waits["jobs"].sum()))


def least_bound_s(waits: Table, max_extra_wait_s: int) -> int:
    """Return the bound of a job that the shadow starts at once. `waits` is a table of WAITS."""
    return int(min(max_extra_wait_s, PROMISE.least_s + PROMISE.of_site * _mean_wait_s(waits)))


def shadow_period_s(bound_s: int) -> int:
    """A job that the shadow has not started cannot be overdue within a bound from now."""
    return max(_LEAST_PERIOD_S, int(bound_s / PROMISE.runs_a_bound))


def shadow_lag_s(bound_s: int) -> int:
    return int(bound_s * PROMISE.lag_bounds)


def overdue_times(starts_s: Ints, eligible_s: Ints, bound_s: int, max_extra_wait_s: int) -> Ints:
    """Return when jobs with these starts in the shadow become overdue. `bound_s` is the least."""
    own_s = (PROMISE.of_own * (starts_s - eligible_s).clip(0, max_extra_wait_s)).astype(np.int64)
    times_s: Ints = starts_s + np.minimum(max_extra_wait_s, bound_s + own_s)
    return times_s.clip(max=NEVER)


def user_weights(waits: Table) -> Floats:
    jobs = np.maximum(waits["jobs"], 1)
    shadow_s, real_s = (waits[name] / jobs + PROMISE.slack_s for name in ("shadow_s", "real_s"))
    everyone_s = _mean_wait_s(waits) + PROMISE.slack_s
    losing = (real_s / (PROMISE.fair_part * shadow_s)) ** PROMISE.losing
    weights: Floats = (everyone_s / shadow_s).clip(
        PROMISE.least_served
    ) ** PROMISE.short_waits * losing.clip(PROMISE.least_losing, PROMISE.most_losing)
    return np.where(waits["jobs"] > 0, weights, 1.0)
