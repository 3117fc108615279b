"""What a change does to a period's waits: the gain, how sure it is, and who loses."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot
from statistics import fmean

import numpy as np

from slurm_advisor.compiled import Floats, Ints, Table
from slurm_advisor.replay.comparison import (
    CONFIDENCE,
    REGULAR_JOBS,
    Figures,
    RelativeChange,
    UserWait,
    figures_of,
    hurt_above_s,
)
from slurm_advisor.replay.metrics import WIDEST_SHARE, Users
from slurm_advisor.replay.tuning.trials import Outcome

_STRETCHES = 10
_NOTICED_S = 60


@dataclass(frozen=True, slots=True)
class Effect:
    change: RelativeChange  # of the mean wait
    of_wide: RelativeChange  # the same for the widest jobs
    figures: Figures
    before_s: float  # the mean wait without it, of all runs
    runs: int
    users: dict[str, UserWait]
    regular_users: int
    losers: tuple[UserWait, ...]  # regular users who wait longer, the worst off first

    @property
    def after_s(self) -> float:
        return self.before_s * (1 + self.change.change)

    @property
    def is_sure(self) -> bool:
        return self.change.high is not None and self.change.high < 0

    def clearly_beats(self, other: "Effect") -> bool:
        """The gap between the two gains is beyond the error of both."""
        margins = ((each.high or 0) - each.change for each in (self.change, other.change))
        return other.change.change - self.change.change > hypot(*margins)

    def spares_wide_jobs(self, least_gain: float) -> bool:
        """They surely wait less, and the mean wait does not surely rise."""
        wide = self.of_wide
        return wide.change <= -least_gain and (wide.high or 0) < 0 and (self.change.low or 0) <= 0

    @property
    def users_hurt(self) -> int:
        return sum(
            user.mean_wait_s > hurt_above_s(user.baseline_mean_wait_s) for user in self.losers
        )


def effect_of(
    runs: Sequence[Outcome], today: Sequence[Outcome], users: Users, jobs: Table
) -> Effect:
    wide = jobs["cpus"] >= np.quantile(jobs["cpus"], 1 - WIDEST_SHARE)
    past_s = (jobs["begin_s"] - jobs["eligible_s"]).clip(0)
    today_s, today = fmean(run.measures["mean_wait_s"] for run in today), today[: len(runs)]
    after_s, before_s = (np.array([run.waits_s for run in each], float) for each in (runs, today))
    means_s = (np.bincount(users.of_job, w.mean(axis=0)) / users.jobs for w in (after_s, before_s))
    waits = list(map(UserWait, users.names, users.jobs.tolist(), *(m.tolist() for m in means_s)))
    regular = [user for user in waits if user.user and user.jobs >= REGULAR_JOBS]
    losers = [u for u in regular if u.mean_wait_s >= u.baseline_mean_wait_s + _NOTICED_S]
    return Effect(
        _change(after_s, before_s, past_s),
        _change(after_s[:, wide], before_s[:, wide], past_s[wide]),
        figures_of([run.measures for run in runs], [run.measures for run in today]),
        today_s,
        len(runs),
        {user.user: user for user in waits},
        len(regular),
        tuple(sorted(losers, key=lambda user: user.baseline_mean_wait_s - user.mean_wait_s)),
    )


def _change(after_s: Floats, before_s: Floats, past_s: Ints) -> RelativeChange:
    """The waits go by run and job. The error is that of a ratio over stretches, and over runs.

    Runs alone would call a gain sure that one busy day has made. What the first queue had
    already waited, `past_s`, is a known constant: as a sample it would speak against any change.
    """
    from scipy.special import stdtrit  # slow to import

    whole_s, after_s, before_s = before_s.sum(), after_s - past_s, before_s - past_s
    if before_s.mean() < 1:
        return RelativeChange(0.0, None, None)
    ratio, part = float(after_s.sum() / before_s.sum()), float(before_s.sum() / whole_s)
    rest = (after_s - ratio * before_s) / before_s.sum()
    stretches = np.array([each.sum() for each in np.array_split(rest, _STRETCHES, axis=1)])
    samples = (each for each in (stretches, rest.sum(axis=1)) if len(each) > 1)
    variance = sum(len(each) * each.var(ddof=1) for each in samples)
    margin = float(stdtrit(_STRETCHES - 1, (1 + CONFIDENCE) / 2) * np.sqrt(variance))
    ratios = ratio, max(0.0, ratio - margin), ratio + margin
    return RelativeChange(*(part * (each - 1) for each in ratios))
