"""SWF's preceding job and think time: a job that could only start after another had ended."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_TIME_S
from slurm_advisor.model.history import PRECEDED, UNKNOWN


def link_preceding(
    table: NDArray[np.void], named: Mapping[int, Sequence[int]], thinks_s: NDArray[np.int64]
) -> list[str]:
    """`named` gives, by row, the ids of the jobs that precede it. Return notes."""
    ids = table["raw_id"].tolist() if named else []
    # A file that fills the column with one number has that job precede itself.
    fillers = {ids[row] for row, parents in named.items() if ids[row] in parents}
    row_of = {job: row for row, job in enumerate(ids) if job not in fillers}
    parents_of = {
        row: known
        for row, parents in named.items()
        if (known := [row_of[job] for job in parents if job in row_of])
    }
    try:
        order = list(TopologicalSorter(parents_of).static_order())
    except CycleError as error:
        jobs = " and ".join(str(ids[row]) for row in error.args[1][:2])
        raise InputError(f"in column 17, jobs {jobs} each come after the other") from None
    submits_s, eligibles_s, starts_s = table["submit_s"], table["eligible_s"], table["start_s"]
    ends_s: dict[int, int] = {}
    disproved = 0
    for row in order:
        if parents := parents_of.get(row):
            freed_s = max(ends_s[parent] for parent in parents)
            if UNKNOWN < starts_s[row] < freed_s:
                starts_s[row], disproved = UNKNOWN, disproved + 1
            if thinks_s[row] > 0:
                latest_s = MAX_TIME_S if starts_s[row] == UNKNOWN else starts_s[row]
                submits_s[row] = max(submits_s[row], min(freed_s + thinks_s[row], latest_s))
            eligibles_s[row] = min(max(submits_s[row], freed_s), MAX_TIME_S)
            table["dependency"][row] = ":".join([PRECEDED, *(str(ids[each]) for each in parents)])
        ends_s[row] = max(starts_s[row], eligibles_s[row]) + max(0, table["run_s"][row])
    note = f"{disproved:,} of the waits end before the preceding job does, and count as unknown."
    return [note] * (disproved > 0)
