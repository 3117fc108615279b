"""Rows that stand for many tasks of an array, such as 9_[4-99%5]."""

import re
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.array_tasks import count_array_tasks, whole_ranges
from slurm_advisor.formats.ceilings import MAX_COUNT

_THROTTLE = re.compile(r"%(\d{1,9})\]", re.ASCII)
_MAX_RANGES = 100  # of a list in which tasks are looked up


def read_arrays(table: NDArray[np.void]) -> tuple[NDArray[np.bool_], list[str]]:
    """Count each row's tasks, and spread throttles. Return the rows that are stale, and notes."""
    job_ids, stale = table["job_id"].tolist(), np.zeros(len(table), bool)
    lists = {row: job_id.partition("_[") for row, job_id in enumerate(job_ids) if "[" in job_id}
    if not lists:
        return stale, []
    arrays = {array for array, _, _ in lists.values()}
    rows_of = defaultdict(list)
    for row, job_id in enumerate(job_ids):
        if (array := job_id.partition("_")[0]) in arrays:
            rows_of[array].append(row)
    waiting = defaultdict(list)
    for row, (array, _, tasks) in lists.items():
        table["tasks"][row] = min(count_array_tasks(tasks), MAX_COUNT)
        in_id = _THROTTLE.search(tasks)
        if throttle := min(int(in_id[1]), MAX_COUNT) if in_id else table["throttle"][row]:
            table["throttle"][rows_of[array]] = throttle
        if not table["finished"][row]:
            waiting[array, table["submit_s"][row]].append(row)
    # An array has one waiting row. Joined dumps have earlier ones too, whose tasks have run since.
    for (array, submit_s), rows in waiting.items():
        latest = min(rows, key=table["tasks"].__getitem__)
        since = (row for row in rows_of[array] if table["submit_s"][row] >= submit_s)
        own = {job_ids[row].partition("_")[2] for row in since}
        left = table["tasks"][latest] - _among(own, lists[latest][2])
        table["tasks"][latest] = max(left, 1)
        stale[rows] = True
        stale[latest] = left <= 0
    cut = sum(tasks.endswith("+") or "..." in tasks for _, _, tasks in lists.values())
    note = f"sacct cut {cut:,} of the lists of array tasks short, so some tasks are not counted"
    return stale, [f"{note}; dump with -P and SLURM_BITSTR_LEN=0."] * (cut > 0)


def _among(tasks: set[str], listed: str) -> int:
    ranges = whole_ranges(listed)[:_MAX_RANGES]
    numbers = (int(task) for task in tasks if task.isdecimal() and len(task) < 10)
    return sum(any(number in each for each in ranges) for number in numbers)
