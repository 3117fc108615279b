"""When the clocks of a time zone change, as the time zone database has it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
_WEEK_S = 7 * 86_400


class Clock(NamedTuple):
    moments_s: tuple[int, ...] = ()  # at which it changes
    offsets_s: tuple[int, ...] = (0,)  # before the first change, and after each

    @classmethod
    def of(cls, zone: ZoneInfo, samples_s: list[int]) -> Self:
        """Find the changes between these moments, which are in order."""

        def offset_s(time_s: int) -> int:
            offset = datetime.fromtimestamp(time_s, zone).utcoffset()
            return int(offset.total_seconds()) if offset else 0

        moments_s, offsets_s = [], [offset_s(samples_s[0])]
        for before_s, after_s in pairwise(samples_s):
            if (later_s := offset_s(after_s)) != offsets_s[-1]:
                span = range(before_s, after_s)
                passed = bisect_left(span, True, key=lambda at_s: offset_s(at_s) != offsets_s[-1])
                moments_s.append(before_s + passed)
                offsets_s.append(later_s)
        return cls(tuple(moments_s), tuple(offsets_s))

    def as_first_set(self) -> Self:
        """Count from its own first setting, and not from UTC."""
        first_s = self.offsets_s[0]
        return type(self)(
            tuple(moment_s + first_s for moment_s in self.moments_s),
            tuple(offset_s - first_s for offset_s in self.offsets_s),
        )

    def unsure_spans(self) -> tuple[Ints, Ints]:
        """Return where each stretch of local time begins and ends that is skipped or repeated."""
        moments_s, offsets_s = np.array(self.moments_s, np.int64), np.array(self.offsets_s)
        both = offsets_s[:-1], offsets_s[1:]
        return moments_s + np.minimum(*both), moments_s + np.maximum(*both)

    def readings(self, local_s: Ints) -> tuple[Ints, Ints]:
        """Read by the clock before a change and after it. In a skipped hour the first is later."""
        offsets_s, (begins_s, ends_s) = np.array(self.offsets_s), self.unsure_spans()
        first, second = (offsets_s[at.searchsorted(local_s, "right")] for at in (ends_s, begins_s))
        return local_s - first, local_s - second


def samples_around(times_s: Ints) -> list[int]:
    """Return a moment a week, around these. No clock changes twice within a week."""
    weeks = np.flatnonzero(np.bincount(times_s[times_s > 0] // _WEEK_S)).tolist() or [0]
    return sorted({(week + step) * _WEEK_S for week in weeks for step in range(-1, 3)})


def changing_clocks(samples_s: list[int]) -> dict[Clock, str]:
    """Name a zone for each way in which clocks change then, the most widespread first."""
    zones = defaultdict(list)
    for name in sorted(name for name in available_timezones() if "/" in name):
        if (clock := Clock.of(ZoneInfo(name), samples_s)).moments_s:
            zones[clock.as_first_set()].append(name)
    return {clock: _typical(zones[clock]) for clock in sorted(zones, key=lambda c: -len(zones[c]))}


def _typical(names: list[str]) -> str:
    areas = Counter(name.partition("/")[0] for name in names)
    return max(names, key=lambda name: areas[name.partition("/")[0]])
