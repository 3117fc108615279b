"""Sum the account by group and by time. Every grouping adds up to the same total."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from slurm_advisor.analysis.impact.measure import Doubt, Impact, Waits
from slurm_advisor.analysis.impact.period import DAY_S, WEEK_S
from slurm_advisor.cluster.store.delays import NOTICED_S, REPLAY, SHADOW, Delay, Starts
from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.model.codes import codes_of
from slurm_advisor.replay.metrics import WIDTH_BANDS

Key = TypeVar("Key", bound=Hashable)
GROUPINGS = ("user", "account", "partition", "size")
_STEPS_S = (900, 3600, 6 * 3600, DAY_S, WEEK_S)
_MOST_STEPS = 62
_MONDAY_S = 4 * DAY_S


@dataclass(frozen=True, slots=True)
class Gain:
    jobs: int
    recorded_mean_wait_s: float
    slurm_alone_mean_wait_s: float
    advised_mean_wait_s: float

    @property
    def saved_s(self) -> float:
        """Over all its jobs. A loss is negative."""
        return self.jobs * (self.slurm_alone_mean_wait_s - self.advised_mean_wait_s)


class Step(NamedTuple):
    since_s: int
    advised: bool  # False in the weeks that the model was checked on
    gain: Gain | None  # of the jobs that arrived in it


class HeldBack(NamedTuple):
    job_id: str
    user: str
    delay: Delay


def total(waits: Waits) -> Gain:
    return _gains([0] * len(waits.rows), *_columns(waits))[0]


def gains_by(impact: Impact, grouping: str, chosen: Flags | slice = slice(None)) -> dict[str, Gain]:
    """Those who lost most come first, and sizes in their own order."""
    waits = impact.waits
    rows, columns = waits.rows[chosen], [each[chosen] for each in _columns(waits)]
    if grouping == "size":
        bands = np.searchsorted(WIDTH_BANDS, impact.history["cpus"][rows].clip(1), "right") - 1
        by_band = _gains(bands.tolist(), *columns)
        return {_size(band): by_band[band] for band in sorted(by_band)}
    found = _gains(impact.history[grouping][rows], *columns)
    return dict(sorted(found.items(), key=lambda pair: (pair[1].saved_s, pair[0])))


def _size(band: int) -> str:
    least, *below = WIDTH_BANDS[band : band + 2]
    if not below:
        return f"{least} or more"
    return f"{least} to {below[0] - 1}" if below[0] > least + 1 else str(least)


def trend(impact: Impact, utc_offset_s: int) -> list[Step]:
    """Give even steps over the period, after those of the unadvised weeks just before it."""
    waits, check = impact.waits, impact.check if impact.applied else None
    first_s = impact.since_s
    if check:
        length_s = impact.until_s - impact.since_s
        first_s = max(int(check.arrivals_s.min()), first_s - length_s)
        first_s = first_s if check.arrivals_s.max() > first_s else impact.since_s
    needed_s = (impact.until_s - first_s) / _MOST_STEPS
    step_s = next((s for s in _STEPS_S if s >= needed_s), WEEK_S * int(1 + needed_s / WEEK_S))
    first_s -= (first_s + utc_offset_s - _MONDAY_S) % min(step_s, WEEK_S)

    def by_step(arrivals_s: Ints, *columns: Floats | Ints) -> dict[int, Gain]:
        return _gains(((arrivals_s - first_s) // step_s).tolist(), *columns)

    gains = by_step(waits.arrivals_s, *_columns(waits))
    if check:
        model_s = check.model_s * check.misfit.factor
        gains = by_step(check.arrivals_s, check.recorded_s, model_s, check.recorded_s) | gains
    edges_s = range(first_s, impact.until_s + step_s, step_s)
    return [
        Step(since_s, until_s > impact.since_s, gains.get(at))
        for at, (since_s, until_s) in enumerate(pairwise(edges_s))
    ]


def held_back(
    impact: Impact, starts: Sequence[Starts], chosen: Flags | bool = True
) -> list[HeldBack]:
    """Return each user's job that advice put back most, and the worst of them first.

    Where the daemon kept a job's start in the shadow, that counts, as in `log` and `explain`.
    """
    waits, history = impact.waits, impact.history
    if not impact.applied or impact.doubt is Doubt.TOO_FAR:
        return []
    delays_s, in_shadow = waits.recorded_s - waits.first_run_s, np.zeros(len(waits.rows), bool)
    ids, users = history["job_id"][waits.rows], history["user"][waits.rows]
    submits_s, starts_s = (history[name][waits.rows] for name in ("submit_s", "start_s"))
    if shadows_s := {(each.job_id, each.submit_s): each.shadow_s for each in starts}:
        for at, key in enumerate(zip(ids, submits_s.tolist(), strict=True)):
            if (shadow_s := shadows_s.get(key)) is not None:
                delays_s[at], in_shadow[at] = starts_s[at] - shadow_s, True
    late = np.flatnonzero((delays_s >= NOTICED_S) & chosen)
    late = late[(-delays_s[late]).argsort(kind="stable")]
    _, firsts = np.unique(codes_of(users[late])[0], return_index=True)
    return [
        HeldBack(
            ids[at],
            users[at],
            Delay(
                int(delays_s[at]),
                int(starts_s[at] - delays_s[at]),
                SHADOW if in_shadow[at] else REPLAY,
                bool(waits.waiting[at]),
            ),
        )
        for at in late[firsts].tolist()
    ]


def _columns(waits: Waits) -> tuple[Ints, Floats, Floats]:
    return waits.recorded_s, waits.slurm_alone_s, waits.advised_s


def _gains(labels: Iterable[Key], *columns: Floats | Ints) -> dict[Key, Gain]:
    codes, names = codes_of(labels)
    counts = np.bincount(codes)
    means_s = ((np.bincount(codes, each_s) / counts).tolist() for each_s in columns)
    return dict(zip(names, map(Gain, counts.tolist(), *means_s), strict=True))
