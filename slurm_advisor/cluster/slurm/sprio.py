"""What only sprio says: site factors, and priorities per partition."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from slurm_advisor.model.priority import PriorityParts

# Job, partition, priority, site factor, nice, fair-share factor, then the weighted parts.
SPRIO_COMMAND = (
    "sprio",
    "--local",
    "--noheader",
    "--format=%i|%r|%Y|%S|%N|%f|%A %B %F %J %P %Q %T",
)
_SOME_PART = re.compile(r"(?:^|[ =])0*[1-9]")
_NOT_COMPUTED = -(2**31)  # the site factor shown of a job requeued after a restart
_ROUNDING = 3  # the most that parts which each print as 0 can add up to
_MOST_POINTS = 2**32 - 1


class Priority(NamedTuple):
    partition: str
    priority: int
    site_factor: int
    fair_share: float
    set_directly: bool
    parts: str  # as sprio prints them


def parse_sprio(text: str) -> dict[int, list[Priority]]:
    """Return each eligible job's priority in each of its partitions, by raw job id."""
    priorities: dict[int, list[Priority]] = {}
    for line in text.splitlines():
        if "|" not in line:
            continue
        raw_id, partition, total, site, nice, factor, parts = line.split("|")
        if int(site) == _NOT_COMPUTED:
            continue
        priority, fair_share = int(total), float(factor)
        # Slurm reports no parts for a priority that was written by hand.
        by_hand = (
            not _SOME_PART.search(parts) and priority > max(0, int(site) - int(nice)) + _ROUNDING
        )
        priorities.setdefault(int(raw_id), []).append(
            Priority(
                partition=partition.strip(),
                priority=priority,
                site_factor=int(site),
                fair_share=min(1.0, fair_share) if math.isfinite(fair_share) else 0.0,
                set_directly=by_hand,
                parts=parts,
            )
        )
    return priorities


def parts_of(priorities: Mapping[int, Sequence[Priority]]) -> tuple[PriorityParts, ...]:
    return tuple(
        PriorityParts(raw_id, row.priority, *_points(row.parts))
        for raw_id, rows in priorities.items()
        for row in rows
        if not row.set_directly
    )


@lru_cache(maxsize=4096)
def _points(parts: str) -> tuple[int, ...]:
    """Six numbers come first, then those of the TRES: cpu=1000,mem=15. Slurm may print nan."""
    words = (word.rpartition("=")[2] for word in parts.replace(",", " ").split())
    points = [int(word) if word.isdecimal() else 0 for word in words]
    return tuple(min(each, _MOST_POINTS) for each in (*points[:6], sum(points[6:])))
