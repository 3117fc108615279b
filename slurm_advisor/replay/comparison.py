"""Average a policy's runs, and set them against the same runs of its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

import numpy as np

from slurm_advisor.compiled import Floats
from slurm_advisor.replay.groups import Groups
from slurm_advisor.replay.metrics import Band, Score, Users

Waits = TypeVar("Waits", float, Floats)
CONFIDENCE = 0.95
REGULAR_JOBS = 20  # with fewer, a user's mean wait is mostly luck
_SAME_S = 1.0
_WORST_SHOWN = 5


@dataclass(frozen=True, slots=True)
class RelativeChange:
    """As a part of the baseline's mean: -0.4 is 40% lower. One run gives no interval."""

    change: float
    low: float | None
    high: float | None


@dataclass(frozen=True, slots=True)
class Figures:
    means: dict[str, float]
    changes: dict[str, RelativeChange]  # none without a baseline, or of 0 or under a second


@dataclass(frozen=True, slots=True)
class BandFigures:
    least: int
    below: int | None
    jobs: int
    figures: Figures


@dataclass(frozen=True, slots=True)
class GroupFigures:
    jobs: int
    figures: Figures


@dataclass(frozen=True, slots=True)
class UserWait:
    user: str
    jobs: int
    mean_wait_s: float
    baseline_mean_wait_s: float


@dataclass(frozen=True, slots=True)
class UserOutcomes:
    """How many of the regular users gain and lose."""

    counted: int
    wait_less: int
    wait_equal: int
    wait_more: int
    worst_off: tuple[UserWait, ...]


@dataclass(frozen=True, slots=True)
class PolicyResult:
    baseline: str | None
    figures: Figures
    by_width: tuple[BandFigures, ...]
    by_length: tuple[BandFigures, ...]
    users: UserOutcomes | None
    groups: dict[str, dict[str, GroupFigures]]  # keyed as `Groups` is


def summarise(
    name: str, baseline: str | None, scores: Mapping[str, Sequence[Score]], users: Users
) -> PolicyResult:
    return compared(scores[name], scores[baseline] if baseline else (), baseline, users)


def compared(
    own: Sequence[Score], base: Sequence[Score], baseline: str | None, users: Users
) -> PolicyResult:
    """Both must be runs of the same jobs."""
    return PolicyResult(
        baseline,
        figures_of([run.measures for run in own], [run.measures for run in base]),
        _bands([run.by_width for run in own], [run.by_width for run in base]),
        _bands([run.by_length for run in own], [run.by_length for run in base]),
        _user_outcomes(own, base, users) if base else None,
        _groups([run.groups for run in own], [run.groups for run in base]),
    )


def hurt_above_s(baseline_waits_s: Waits) -> Waits:
    """Return the mean waits above which regular users count as hurt."""
    return 1.25 * baseline_waits_s + 600


def users_hurt(own: Sequence[Score], base: Sequence[Score], users: Users) -> int:
    after, before = (np.mean([run.user_waits_s for run in runs], axis=0) for runs in (own, base))
    return int(((users.jobs >= REGULAR_JOBS) & (after > hurt_above_s(before))).sum())


def paired_change(values: Sequence[float], baseline: Sequence[float]) -> RelativeChange:
    """Put Student's interval on the mean of the run-by-run differences."""
    differences = np.subtract(values, baseline) / fmean(baseline)
    change, count = float(differences.mean()), len(differences)
    if count == 1:
        return RelativeChange(change, None, None)
    from scipy.special import stdtrit  # slow to import

    quantile = stdtrit(count - 1, (1 + CONFIDENCE) / 2)
    margin = float(quantile * differences.std(ddof=1) / count**0.5)
    return RelativeChange(change, change - margin, change + margin)


def figures_of(own: list[dict[str, float]], base: list[dict[str, float]]) -> Figures:
    means, changes = {}, {}
    for measure in own[0]:
        values, before = [run[measure] for run in own], [run.get(measure, 0) for run in base]
        means[measure] = fmean(values)
        if any(before) and not _is_of_an_instant(measure, base):
            changes[measure] = paired_change(values, before)
    return Figures(means, changes)


def _is_of_an_instant(measure: str, base: list[dict[str, float]]) -> bool:
    """Slurm counts whole seconds, so a part of less than one says nothing."""
    measure = "mean_wait_s" if measure.startswith("unfairness") else measure
    return measure.endswith("wait_s") and fmean(run[measure] for run in base) < _SAME_S


def _groups(own: list[Groups], base: list[Groups]) -> dict[str, dict[str, GroupFigures]]:
    def means(runs: list[Groups], kind: str, name: str) -> list[dict[str, float]]:
        return [{"mean_wait_s": run[kind][name].mean_wait_s} for run in runs if name in run[kind]]

    return {
        kind: {
            name: GroupFigures(
                group.jobs, figures_of(means(own, kind, name), means(base, kind, name))
            )
            for name, group in groups.items()
        }
        for kind, groups in own[0].items()
    }


def _bands(own: list[list[Band]], base: list[list[Band]]) -> tuple[BandFigures, ...]:
    return tuple(
        BandFigures(
            band.least,
            band.below,
            band.jobs,
            figures_of([run[at].measures for run in own], [run[at].measures for run in base]),
        )
        for at, band in enumerate(own[0])
    )


def _user_outcomes(own: Sequence[Score], base: Sequence[Score], users: Users) -> UserOutcomes:
    after, before = (np.mean([run.user_waits_s for run in runs], axis=0) for runs in (own, base))
    regular = ((users.jobs >= REGULAR_JOBS) & [bool(name) for name in users.names]).nonzero()[0]
    added_s = (after - before)[regular]
    less, more = int((added_s <= -_SAME_S).sum()), int((added_s >= _SAME_S).sum())
    worst = regular[(-added_s).argsort(kind="stable")][: min(more, _WORST_SHOWN)]
    worst_off = tuple(
        UserWait(users.names[at], int(users.jobs[at]), float(after[at]), float(before[at]))
        for at in worst
    )
    return UserOutcomes(len(regular), less, len(regular) - less - more, more, worst_off)
