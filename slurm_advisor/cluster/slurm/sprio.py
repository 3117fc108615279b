"""What only sprio says: site factors, and priorities per partition."""

import math
import re
from typing import NamedTuple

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


class Priority(NamedTuple):
    partition: str
    priority: int
    site_factor: int
    fair_share: float
    set_directly: bool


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
            )
        )
    return priorities
