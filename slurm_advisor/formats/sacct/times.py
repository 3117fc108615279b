"""Read columns of dates, and undo changes of the clocks."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_TIME_S
from slurm_advisor.formats.sacct import bulk
from slurm_advisor.formats.sacct.values import BLANK
from slurm_advisor.model.history import UNKNOWN

Ints = NDArray[np.int64]
HOUR_S, WEEK_S = 3600, 7 * 86_400

# Slurm's "none" and "infinite" in any zone, which an older sacct prints as February 2106.
_NEVER_S = range(2**32 - 15 * HOUR_S, 2**32 + 15 * HOUR_S)
_DATE = re.compile(
    r"(\d{1,4})([/.-])(\d\d?)\2(\d{1,4})[ T,-]+(\d\d?):(\d\d)(?::(\d\d))? ?([AP]M)?", re.IGNORECASE
)
_OVER_12 = r"(?:1[3-9]|2\d|3[01])"
_SERIAL_DAYS = re.compile(r"[3-6]\d{4}[.,]\d+")
_SERIAL_OF_1970 = 25_569
_FIRST_SUNDAY_2_AM_S = 3 * 86_400 + 2 * HOUR_S


class Calendar:
    """Reads the dates of one file. Those without a zone are taken as UTC."""

    def __init__(self, text: str = "") -> None:
        self._text = text
        self.zoneless = False

    def read_usual(self, column: bulk.Column) -> bulk.Floats:
        """Read at once the cells that are as sacct prints them, ISO or epoch. Others give NaN."""
        dates = bulk.dates(column)
        self.zoneless |= not np.isnan(dates).all()
        times = np.fmax(dates, bulk.whole_numbers(column))
        return np.where((times > 0) & (times < _NEVER_S[0]), times, np.nan)

    def read_one(self, text: str) -> int:
        text = text.strip()
        if text.lower() in BLANK:
            return UNKNOWN
        if text.removesuffix(".0").isdecimal():
            seconds = int(text.removesuffix(".0"))
        else:
            seconds = round(self._seconds_of_date(text))
        if not 0 <= seconds <= MAX_TIME_S:
            raise ValueError("out of range")
        return seconds if seconds and seconds not in _NEVER_S else UNKNOWN

    def _seconds_of_date(self, text: str) -> float:
        if _SERIAL_DAYS.fullmatch(text):
            self.zoneless = True
            return (float(text.replace(",", ".")) - _SERIAL_OF_1970) * 86_400
        match = _DATE.fullmatch(text)
        moment = self._from_parts(match) if match else datetime.fromisoformat(text)
        if moment.tzinfo is None:
            self.zoneless = True
            moment = moment.replace(tzinfo=UTC)
        return moment.timestamp()

    def _from_parts(self, match: re.Match[str]) -> datetime:
        year, month, day, hour, minute, second = (int(match[i] or 0) for i in (1, 3, 4, 5, 6, 7))
        if len(match[1]) < 4:
            first, middle, year = year, month, day + 2000 * (day < 100)
            day_first = match[2] == "." or first == middle or self._day_first(match[0])
            day, month = (first, middle) if day_first else (middle, first)
        if match[8]:
            hour = hour % 12 + 12 * (match[8].upper() == "PM")
        return datetime(year, month, day, hour, minute, second)

    def _day_first(self, example: str) -> bool:
        day_first, month_first = self._orders_seen
        if day_first == month_first:
            raise InputError(
                f"cannot tell the day from the month in dates such as {example!r}; "
                "save them as YYYY-MM-DD HH:MM:SS"
            )
        return day_first

    @cached_property
    def _orders_seen(self) -> list[bool]:
        shapes = (rf"{_OVER_12}[/-]\d\d?", rf"\d\d?[/-]{_OVER_12}")
        dates = (rf"(?<![\d/-]){shape}[/-]\d{{2,4}}[ T,]+\d\d?:" for shape in shapes)
        return [re.search(date, self._text) is not None for date in dates]


def clock_changes(start: Ints, end: Ints, elapsed: Ints) -> list[tuple[int, int]]:
    """Find when the clocks changed, and by how much, from runs that are an hour off Elapsed."""
    known = (start != UNKNOWN) & (end != UNKNOWN) & (elapsed != UNKNOWN)
    start, end, excess = start[known], end[known], (end - start - elapsed)[known]
    changes = []
    for jump in (HOUR_S, -HOUR_S):
        for after, before in _common_spans(start[excess == jump], end[excess == jump]):
            # Clocks change in the small hours of a Sunday nearly everywhere.
            sunday = after - HOUR_S + (_FIRST_SUNDAY_2_AM_S - after + HOUR_S) % WEEK_S
            moment = sunday if sunday <= before + HOUR_S else (after + before) // 2
            denied = (excess == 0) & (start < after - HOUR_S) & (end > before + HOUR_S)
            if not denied.any():
                changes.append((min(max(moment, after + 1), max(before, after + 1)), jump))
    return sorted(changes)


def _common_spans(start: Ints, end: Ints) -> list[tuple[int, int]]:
    """Group runs that share a moment, and return each group's last start and first end."""
    spans: list[tuple[int, int]] = []
    for began, ended in sorted(zip(start.tolist(), end.tolist(), strict=True)):
        if spans and began <= spans[-1][1] + HOUR_S:
            spans[-1] = began, min(ended, spans[-1][1])
        else:
            spans.append((began, ended))
    return spans


def on_first_clock(times: Ints, changes: Sequence[tuple[int, int]]) -> Ints:
    """Give times as the clock would show them had it never been changed."""
    moments = [moment for moment, _ in changes]
    shifts = np.cumsum([0, *(jump for _, jump in changes)])
    shifted = times - shifts[np.searchsorted(moments, times, side="right")]
    return np.where(times == UNKNOWN, UNKNOWN, np.maximum(shifted, 0))
