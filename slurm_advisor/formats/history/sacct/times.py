"""Read columns of dates, in whichever spelling the file proves."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_TIME_S
from slurm_advisor.formats.history.sacct import bulk
from slurm_advisor.formats.history.sacct.blocks import Block
from slurm_advisor.formats.history.sacct.bulk import Column, Floats
from slurm_advisor.formats.history.sacct.fields import HOW_TO_DUMP, TIMES
from slurm_advisor.formats.history.sacct.values import BLANK
from slurm_advisor.model.history import UNKNOWN

HOUR_S, DAY_S = 3600, 86_400

# Slurm's "none" and "infinite" in any zone, which an older sacct prints as February 2106.
_NEVER_S = range(2**32 - 15 * HOUR_S, 2**32 + 15 * HOUR_S)
_DATE = (
    r"(?i)^\s*(?P<a>\d{1,4})[/._-](?P<b>\d\d?)[/._-](?P<c>\d{1,4})[ T,_@:-]+(?P<hour>\d\d?)"
    r"(?P<mark>[:._-])(?P<minute>\d\d)(?:(?P<next_mark>[:._-])(?P<second>\d\d))?"
    r"[ \x{202f}]?(?P<half>[AP]M)?\s*$"
)
_SHORTEST_DATE = len("1/1/25 1:00")
# Where the year, the month and the day stand among a date's three numbers.
_ORDERS = (0, 1, 2), (2, 1, 0), (2, 0, 1)
_WITH_TIME_OF_DAY = re.compile(r"\d{4}-?\d\d-?\d\d[ T]\d\d:?\d\d")
_SERIAL_DAYS = re.compile(r"[3-6]\d{4}[.,]\d+")
_SERIAL_OF_1970 = 25_569


def refusal(fault: str) -> InputError:
    return InputError(f"{fault}; dump again with: SLURM_TIME_FORMAT=%s {HOW_TO_DUMP}")


class Calendar:
    """Reads the dates of one file. Those without a zone are taken as UTC.

    `blocks` goes through the file again, should the order of day, month and year need proof.
    """

    def __init__(self, blocks: Callable[[], Iterable[Block]] = tuple) -> None:
        self._blocks = blocks
        self.zoneless = False

    def read_usual(self, column: Column) -> Floats:
        """Read at once the timestamps and the dates in figures. Other cells give NaN."""
        dates, stamps = bulk.dates(column), bulk.whole_numbers(column)
        rest = np.isnan(dates) & np.isnan(stamps) & (bulk.lengths(column) >= _SHORTEST_DATE)
        if rest.any():
            readings = _readings(column.filter(rest))
            are_alike = np.array_equal(readings.min(0), np.fmax.reduce(readings), equal_nan=True)
            dates[rest] = readings[0 if are_alike else self._order]
        self.zoneless |= not np.isnan(dates).all()
        times = np.fmax(dates, stamps)
        is_never = (times >= _NEVER_S.start) & (times < _NEVER_S.stop)
        return np.where(is_never, UNKNOWN, np.where((times > 0) & (times < 2**32), times, np.nan))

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
            return (float(text.replace(",", ".")) - _SERIAL_OF_1970) * DAY_S
        if not _WITH_TIME_OF_DAY.match(text):
            raise ValueError("no time of day")
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None:
            self.zoneless = True
            moment = moment.replace(tzinfo=UTC)
        return moment.timestamp()

    @cached_property
    def _order(self) -> int:
        """Keep the orders in which every date exists, and of those the one that fits `Elapsed`."""
        possible, fitting = np.ones(len(_ORDERS), bool), np.zeros(len(_ORDERS), np.int64)
        differ, example = np.zeros((len(_ORDERS),) * 2, bool), ""
        for block in self._blocks():
            read = {key: _readings(block[key]) for key in TIMES if key in block}
            for key, readings in read.items():
                known = ~np.isnan(readings).all(axis=0)
                possible &= ~np.isnan(readings[:, known]).any(axis=1)
                unlike = (readings[:, None] != readings) & known
                differ |= unlike.any(axis=2)
                if not example and unlike.any():
                    example = block[key][int(unlike.any(axis=(0, 1)).argmax())].as_py()
            elapsed = block.get("elapsedraw", block.get("elapsed"))
            if elapsed is not None and {"start", "end"} <= read.keys():
                excess_s = read["end"] - read["start"] - bulk.durations(elapsed)
                fitting += (np.abs(excess_s) < DAY_S / 2).sum(axis=1)
        best = np.flatnonzero(possible & (fitting == fitting[possible].max(initial=0)))
        if not len(best) or differ[np.ix_(best, best)].any():
            raise refusal(
                f"cannot tell the day from the month or the year in dates such as {example[:40]!r}"
            )
        return int(best[0])


def _readings(column: Column) -> Floats:
    """Return a row of times for each of the orders, with NaN where no such date exists."""
    parts = pc.extract_regex(column, _DATE)
    fit, found = bulk.flags(parts.is_valid()), np.full((len(_ORDERS), len(column)), np.nan)
    *texts, hours, mark, minutes, next_mark, seconds, half = parts.filter(fit).flatten()
    *date, hour, minute, second = (
        pc.ascii_lpad(each, 1, "0").cast(pa.int64()).to_numpy()
        for each in (*texts, hours, minutes, seconds)
    )
    is_pm, digits = bulk.flags(pc.starts_with(half, "p", ignore_case=True)), bulk.lengths
    hour = np.where(digits(half) > 0, hour % 12 + 12 * is_pm, hour)
    clock_s = hour * HOUR_S + minute * 60 + second
    is_time = (hour < 24) & (minute < 60) & (second < 60)
    is_time &= bulk.flags(pc.equal(mark, next_mark)) | (digits(seconds) == 0)  # 22:00-05 has a zone
    for row, order in enumerate(_ORDERS):
        year, month, day = (date[place] for place in order)
        year_digits = digits(texts[order[0]])
        months = ((year + 2000 * (year_digits == 2) - 1970) * 12 + month - 1).astype("M8[M]")
        first, following = (each.astype("M8[D]").astype(np.int64) for each in (months, months + 1))
        exists = is_time & (year_digits % 2 == 0) & (month >= 1) & (month <= 12)
        exists &= (day >= 1) & (day <= following - first)
        found[row, fit] = np.where(exists, (first + day - 1) * DAY_S + clock_s, np.nan)
    # A whole year in front leaves one reading, whatever the file's other dates are like.
    is_plain = np.flatnonzero(fit)[digits(texts[0]) == 4]
    found[:, is_plain] = found[0, is_plain]
    return found
