"""The task lists of job arrays, such as 1,4-100:3%5."""

import heapq
import itertools
import re

from slurm_advisor.model.job import ArrayTasks

FIRST_TASKS = 64
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", re.ASCII)


def parse_array_tasks(array_id: int, text: str) -> ArrayTasks:
    """Read the tasks that wait in an array's own record, without listing them all."""
    tasks, _, throttle = text.strip("[]").partition("%")
    ranges = []
    for part in tasks.split(","):
        match = _RANGE.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{part[:40]!r} is not a range of array tasks")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return ArrayTasks(
        array_id=array_id,
        first_tasks=tuple(itertools.islice(heapq.merge(*ranges), FIRST_TASKS)),
        count=sum(map(len, ranges)),
        throttle=int(throttle or 0),
    )


def count_array_tasks(text: str) -> int:
    """Count the tasks of a list, or of its whole ranges where sacct cut it short."""
    tasks = _without_throttle(text)
    if re.fullmatch(r"0x[0-9a-fA-F]+", tasks):  # the database's bit mask, as --json passes it on
        return max(1, int(tasks, 16).bit_count())
    return max(1, sum(map(len, whole_ranges(tasks))) + tasks.endswith(("+", "...")))


def whole_ranges(text: str) -> list[range]:
    matches = filter(None, map(_RANGE.fullmatch, _without_throttle(text).split(",")))
    return [range(int(m[1]), int(m[2] or m[1]) + 1, int(m[3] or 1)) for m in matches]


def _without_throttle(text: str) -> str:
    return re.split(r"[%\]]", text, maxsplit=1)[0]
