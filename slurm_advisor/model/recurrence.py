"""Slurm lists only the next time of a recurring reservation. Work out those that follow."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import islice

from slurm_advisor.model.cluster import Reservation

_DAYS_AHEAD = _MOST_REPEATS = 14
_HOUR_S = 3600
_DAYS_OF_WEEK = {"daily": range(7), "weekday": range(5), "weekend": range(5, 7)}


def with_repeats(reservations: Iterable[Reservation]) -> list[Reservation]:
    found = []
    for each in reservations:
        found.append(each)
        for start_s in islice(_later_starts_s(each), _MOST_REPEATS):
            found.append(replace(each, start_s=start_s, end_s=start_s + each.end_s - each.start_s))
    return found


def _later_starts_s(reservation: Reservation) -> Iterator[int]:
    """As in Slurm, a repeat keeps its local time of day when the clocks change."""
    flags, start_s = reservation.flags, reservation.start_s
    if "hourly" in flags:
        yield from range(start_s + _HOUR_S, start_s + _DAYS_AHEAD * 24 * _HOUR_S, _HOUR_S)
    elif "weekly" in flags or not _DAYS_OF_WEEK.keys().isdisjoint(flags):
        first = datetime.fromtimestamp(start_s)
        for days in range(1, _DAYS_AHEAD + 1):
            if _falls_on(day := first + timedelta(days), first, flags):
                yield int(day.timestamp())


def _falls_on(day: date, first: date, flags: tuple[str, ...]) -> bool:
    days_of_week = {**_DAYS_OF_WEEK, "weekly": (first.weekday(),)}
    return any(day.weekday() in days_of_week.get(flag, ()) for flag in flags)
