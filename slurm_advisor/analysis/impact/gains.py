"""Sum the account by group and by time. Every grouping adds up to the same total."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from slurm_advisor.analysis.fairness.shares import AccountTree
from slurm_advisor.analysis.impact.measure import Doubt, Impact, Waits
from slurm_advisor.analysis.impact.period import DAY_S, WEEK_S
from slurm_advisor.cluster.store.delays import NOTICED_S, REPLAY, Delay, JobDelay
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
    until_s: int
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


def rolled_up(impact: Impact, tree: AccountTree) -> dict[tuple[str, ...], Gain]:
    """Give each account with all below it, by its path from the top, and after its parent."""
    below: dict[tuple[str, ...], list[Gain]] = {}
    for name, gain in gains_by(impact, "account").items():
        path = tuple(tree.path(name)) or (name,)
        for depth in range(len(path)):
            below.setdefault(path[: depth + 1], []).append(gain)
    found = {}
    for path in sorted(below):
        jobs, *waits_s = np.array([astuple(gain) for gain in below[path]]).T
        found[path] = Gain(int(jobs.sum()), *np.average(waits_s, 1, jobs).tolist())
    return found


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
        Step(since_s, until_s, until_s > impact.since_s, gains.get(at))
        for at, (since_s, until_s) in enumerate(pairwise(edges_s))
    ]


def held_back(
    impact: Impact, kept: Sequence[JobDelay] | None, chosen: Flags | bool = True
) -> list[HeldBack]:
    """Return each user's job that advice put back most, and the worst of them first.

    The delays that the daemon `kept` are those of `log` and `explain`, so no other is given
    beside them. Only a record that the state knows nothing of goes by the first run.
    """
    places = np.flatnonzero(np.broadcast_to(chosen, len(impact.waits.rows)))
    found = _replayed(impact, places) if kept is None else _kept(impact, places, kept)
    worst: dict[str, HeldBack] = {}
    for job in found if impact.applied else ():
        least_s = worst[job.user].delay.delay_s + 1 if job.user in worst else NOTICED_S
        if job.delay.delay_s >= least_s:
            worst[job.user] = job
    return sorted(worst.values(), key=lambda job: -job.delay.delay_s)


def _kept(impact: Impact, places: Ints, kept: Sequence[JobDelay]) -> Iterator[HeldBack]:
    delays, rows = (
        {(job.job_id, job.submit_s): job.delay for job in kept},
        impact.waits.rows[places],
    )
    columns = (impact.history[name][rows] for name in ("job_id", "user", "submit_s", "start_s"))
    for job_id, user, submit_s, start_s, is_waiting in zip(
        *(each.tolist() for each in (*columns, impact.waits.waiting[places])), strict=True
    ):
        if delay := delays.get((job_id, submit_s)):
            yield HeldBack(job_id, user, delay if is_waiting else delay.with_start(start_s))


def _replayed(impact: Impact, places: Ints) -> Iterator[HeldBack]:
    if impact.doubt is Doubt.TOO_FAR:
        return
    waits, history = impact.waits, impact.history
    delays_s = waits.recorded_s - waits.first_run_s
    for at in places[delays_s[places] >= NOTICED_S].tolist():
        row, delay_s = waits.rows[at], int(delays_s[at])
        alone_s = int(history["start_s"][row]) - delay_s
        delay = Delay(delay_s, alone_s, REPLAY, bool(waits.waiting[at]))
        yield HeldBack(history["job_id"][row], history["user"][row], delay)


def _columns(waits: Waits) -> tuple[Ints, Floats, Floats]:
    return waits.recorded_s, waits.slurm_alone_s, waits.advised_s


def _gains(labels: Iterable[Key], *columns: Floats | Ints) -> dict[Key, Gain]:
    codes, names = codes_of(labels)
    counts = np.bincount(codes)
    means_s = ((np.bincount(codes, each_s) / counts).tolist() for each_s in columns)
    return dict(zip(names, map(Gain, counts.tolist(), *means_s), strict=True))
