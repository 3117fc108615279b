"""Whether a backfill pass is under way, and the priorities that one may have put back."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurm_advisor.cluster.slurm.sprio import Priority


class BackfillPass(NamedTuple):
    began: str  # as sdiag prints it, which tells one pass from the next
    is_running: bool


class Standing(NamedTuple):
    site_factor: int
    excess: int  # the priority that Slurm goes by, less the sum of its factors


def parse_sdiag(text: str) -> BackfillPass:
    """Return the latest pass."""
    found = re.search(r"^Backfilling stats(.*?)Last cycle when: (.*?)$", text, re.M | re.S)
    if not found:
        raise ValueError("it tells nothing of backfill")
    return BackfillPass(found[2], "in the middle of backfilling" in found[1])


def priorities_command(job_ids: Sequence[str]) -> list[str]:
    """Without --array, squeue would fold a task into the row of its array."""
    return [
        *("squeue", "--all", "--local", "--noheader", "--array", "--states=PENDING"),
        *("--Format=JobArrayID:|,JobID:|,PriorityLong:", f"--jobs={','.join(job_ids)}"),
    ]


def parse_standings(text: str, priorities: Mapping[int, Sequence[Priority]]) -> dict[str, Standing]:
    """A job of several partitions or QOS goes by a list of priorities, which no pass alters."""
    standings = {}
    for line in text.splitlines():
        job_id, raw_id, priority = line.split("|")
        match priorities.get(int(raw_id)):
            case [summed] if int(priority) and not summed.set_directly:
                standings[job_id] = Standing(summed.site_factor, int(priority) - summed.priority)
    return standings
