"""Put dates that have no zone on a clock that never changes."""

from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.history.sacct.self_check import SLACK_S
from slurm_advisor.formats.history.sacct.zones import Clock, changing_clocks, samples_around
from slurm_advisor.model.history import UNKNOWN

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
_JUMPS_S = (1800, 3600, 7200)  # that clocks make; only these make us look for a zone


class _Times(NamedTuple):
    """As the dump states them, and UNKNOWN where it does not."""

    submit: Ints
    eligible: Ints
    start: Ints
    end: Ints
    lasted: Ints  # from the start to the end: elapsed and suspended

    def where(self, rows: NDArray[Any]) -> "_Times":
        return _Times(*(column[rows] for column in self))

    def moved(self, move: Callable[[Ints], Ints]) -> "_Times":
        times = (np.where(each == UNKNOWN, UNKNOWN, move(each).clip(0)) for each in self[:4])
        return _Times._make((*times, self.lasted))

    def excess(self) -> Ints:
        known = (self.start != UNKNOWN) & (self.end != UNKNOWN) & (self.lasted != UNKNOWN)
        return np.where(known, self.end - self.start - self.lasted, 0)

    def too_early(self) -> Ints:
        """By how much each run started before it was submitted."""
        return np.where(self.start != UNKNOWN, self.submit - self.start, 0).clip(0)

    def misfits(self) -> Flags:
        return (np.abs(self.excess()) > SLACK_S) | (self.too_early() > SLACK_S)

    def hints(self) -> Flags:
        """Mark the runs that a change of the clocks might explain."""
        excess, early = np.abs(self.excess()), self.too_early()
        jumped = [np.abs(excess - jump_s) <= SLACK_S for jump_s in _JUMPS_S]
        hinted: Flags = np.any(jumped, axis=0) | ((early > SLACK_S) & (early <= max(_JUMPS_S)))
        return hinted

    def spans(self) -> tuple[Ints, Ints]:
        last: Ints = np.max(self[:4], axis=0)
        return np.min([np.where(each == UNKNOWN, last, each) for each in self[:4]], axis=0), last


def undo_clock_changes(
    table: NDArray[np.void], extra: dict[str, Ints], keys: Collection[str], zone: ZoneInfo | None
) -> list[str]:
    """With a zone the times become UTC. With none they stay on the dump's first clock."""
    local = _stated(table, extra, keys)
    if not zone and not local.hints().any():
        return []
    spans = local.spans()
    samples_s = samples_around(np.concatenate(spans))
    if zone:
        steady, notes = _steady(local, Clock.of(zone, samples_s)), []
        other = _fitting(local, spans, samples_s) if steady.hints().any() else None
        if other and _steady(local, other[0]).misfits().sum() < steady.misfits().sum():
            notes = [f"The durations fit other zones better than --timezone, such as {other[1]}."]
    elif found := _fitting(local, spans, samples_s):
        steady, notes = _steady(local, found[0]), [_note(*found, spans)]
    else:
        return []
    _restate(table, extra, keys, local, steady)
    return notes


def _note(clock: Clock, name: str, spans: tuple[Ints, Ints]) -> str:
    first_s, last_s = spans[0][spans[0] > 0].min() - max(_JUMPS_S), spans[1].max() + max(_JUMPS_S)
    within = (at_s for at_s in clock.moments_s if first_s <= at_s <= last_s)
    days = [f"{datetime.fromtimestamp(at_s, UTC):%Y-%m-%d}" for at_s in within]
    return (
        f"The clocks changed ({', '.join(days[:6])}); later times are kept on the earlier clock. "
        f"--timezone names the zone; we took one that fits the durations, such as {name}."
    )


def _touching(spans: tuple[Ints, Ints], stretches: Iterable[tuple[int, int]]) -> Flags:
    found = np.zeros(len(spans[0]), bool)
    for begin_s, end_s in stretches:
        found |= (spans[1] >= begin_s) & (spans[0] < end_s)
    return found


def _fitting(
    local: _Times, spans: tuple[Ints, Ints], samples_s: list[int]
) -> tuple[Clock, str] | None:
    """Find the clock that leaves the fewest runs at odds with themselves, if one beats none."""
    best, most = None, 0
    hinted = local.where(local.hints()).spans()
    for clock, name in changing_clocks(samples_s).items():
        unsure = list(zip(*clock.unsure_spans(), strict=True))
        if not _touching(hinted, unsure).any():
            continue
        near = local.where(np.flatnonzero(_touching(spans, unsure)))
        skipped = np.any([np.greater(*clock.readings(each)) for each in near[:4]], axis=0)
        mended = int(near.misfits().sum() - (_steady(near, clock).misfits() | skipped).sum())
        if mended > most:
            best, most = (clock, name), mended
    return best


def _steady(local: _Times, clock: Clock) -> _Times:
    """In a repeated hour, take the reading that fits the run's length and then waits least."""
    steady = local.moved(lambda times: clock.readings(times)[0])
    unsure = zip(*clock.unsure_spans(), strict=True)
    rows = np.flatnonzero(_touching(local.spans(), unsure))
    first = steady.where(rows)
    second = local.where(rows).moved(lambda times: np.maximum(*clock.readings(times)))
    came = np.maximum(first.submit, first.eligible)
    tries = [
        first._replace(start=start, end=end)
        for start in (first.start, second.start)
        for end in (first.end, second.end)
    ]
    faults = [
        2 * (np.abs(each.excess()) > SLACK_S)
        + ((each.start != UNKNOWN) & (each.start < came))
        + ((each.end != UNKNOWN) & (each.end < np.maximum(each.start, came)))
        for each in tries
    ]
    chosen = np.argmin(faults, axis=0)
    steady.start[rows] = start = np.choose(chosen, [each.start for each in tries])
    steady.end[rows] = end = np.choose(chosen, [each.end for each in tries])
    next_s = np.where(start == UNKNOWN, end, start)
    for column, later in ((steady.eligible, second.eligible), (steady.submit, second.submit)):
        column[rows] = np.where(later <= next_s, later, column[rows])
        next_s = np.where(column[rows] == UNKNOWN, next_s, column[rows])
    return steady


def _stated(table: NDArray[np.void], extra: dict[str, Ints], keys: Collection[str]) -> _Times:
    def column(name: str, *sources: str) -> Ints:
        is_stated = any(key in keys for key in sources)
        return table[name].copy() if is_stated else np.full(len(table), UNKNOWN)

    run = column("run_s", "elapsed", "elapsedraw")
    left, suspended = table["cancelled_s"], table["suspended_s"]
    end = np.where(extra["end_s"] == UNKNOWN, UNKNOWN, extra["end_s"] + suspended)
    return _Times(
        column("submit_s", "submit", "eligible"),
        column("eligible_s", "eligible"),
        column("start_s", "start"),
        np.where((end == UNKNOWN) & (left > 0), left, end),
        np.where(run == UNKNOWN, UNKNOWN, run + suspended),
    )


def _restate(
    table: NDArray[np.void],
    extra: dict[str, Ints],
    keys: Collection[str],
    local: _Times,
    steady: _Times,
) -> None:
    """What was worked out from a date moves with that date."""
    submit, eligible, start, end = (
        new - old for new, old in zip(steady[:4], local[:4], strict=True)
    )
    if "start" not in keys:
        start = end
    if "eligible" not in keys:
        eligible = start
        submit = submit if "submit" in keys else start
    for name, shift in (("submit_s", submit), ("eligible_s", eligible), ("start_s", start)):
        table[name] += shift * (table[name] != UNKNOWN)
    table["cancelled_s"] += end * (table["cancelled_s"] > 0)
    extra["end_s"] = extra["end_s"] + end * (extra["end_s"] != UNKNOWN)
    if not any(key in keys for key in ("elapsed", "elapsedraw")):
        ran = (table["run_s"] != UNKNOWN) & (steady.end != UNKNOWN)
        table["run_s"][ran] = (steady.end - steady.start).clip(0)[ran]
