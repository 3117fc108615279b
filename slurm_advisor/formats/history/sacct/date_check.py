"""Refuse a dump whose dates are spelled so that we would read them wrongly, or not at all."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.history.sacct.fields import TIMES
from slurm_advisor.formats.history.sacct.times import DAY_S, HOUR_S, refusal
from slurm_advisor.model.history import UNKNOWN

# As timestamps these would lie in 1970, or from 2033 on.
_RUN_TOGETHER = {8: "%Y%m%d", 10: "%y%m%d%H%M"}
_FIRST_DOUBTFUL_S = 2_000_000_000


def check_dates(
    table: NDArray[np.void],
    extra: Mapping[str, NDArray[Any]],
    unreadable: Mapping[str, str],
    *,
    zoneless: bool,
) -> None:
    key = next((key for key in TIMES if key in unreadable), None)
    if key and extra["bad_date"].mean() > 0.5:
        raise refusal(f"cannot read dates such as {unreadable[key][:40]!r} in {key.title()}")
    start, end = table["start_s"].copy(), extra["end_s"]
    known = (start != UNKNOWN) & (end != UNKNOWN)
    if zoneless:
        half_a_day_off = known & (np.abs(end - start - table["run_s"]) == DAY_S // 2)
        if half_a_day_off.any() and (np.r_[start[known], end[known]] % DAY_S < 13 * HOUR_S).all():
            raise refusal("its dates have a 12-hour clock, and neither AM nor PM")
    elif len(stamps := np.unique(start[start != UNKNOWN][:100]).tolist()) and all(
        map(_is_a_date, stamps)
    ):
        raise refusal(f"cannot tell whether {stamps[0]} is a timestamp or a date")


def _is_a_date(stamp: int) -> bool:
    pattern = _RUN_TOGETHER.get(len(str(stamp)))
    if pattern and not 10**9 <= stamp < _FIRST_DOUBTFUL_S:
        with suppress(ValueError):
            return datetime.strptime(str(stamp), pattern).year in range(2000, 2069)
    return False
