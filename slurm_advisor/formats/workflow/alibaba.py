"""The batch task table of Alibaba's 2018 trace. R5_2_3 is task 5, after tasks 2 and 3."""

import csv
import math
import re
from collections.abc import Collection, Iterator
from itertools import islice

from slurm_advisor.errors import InputError
from slurm_advisor.formats.source import lines_of
from slurm_advisor.formats.workflow.draft import Draft
from slurm_advisor.formats.workflow.values import figure_of, name_of
from slurm_advisor.model.workflow import MAX_TASKS, Task, Workflow

COLUMNS = (
    *("task_name", "instance_num", "job_name", "task_type", "status"),
    *("start_time", "end_time", "plan_cpu", "plan_mem"),
)
MACHINE_MIB = 256 * 1024  # assumed: the trace gives memory only in percent of a machine
_NEEDED = {"task_name", "job_name", "start_time", "end_time"}
_NAME = re.compile(r"([A-Za-z])(\d{1,9})((?:_\d{1,9})*)(?:_\D.*|_)?", re.ASCII)
_STATUSES = {"terminated", "running", "waiting", "failed", "ready", "cancelled", "interrupted"}
_TITLE_LINES = 10
_CUT_AT = 50  # the trace keeps no more of a name, even in the middle of a number

Row = dict[str, str]


def layout_of(text: str) -> tuple[str, list[str]] | None:
    """Return the separator and the columns, if this is such a table. The trace has no header."""
    for line in islice(lines_of(text[:20_000]), _TITLE_LINES):
        for separator in ",;\t":
            cells = [_heading(cell) for cell in line.split(separator)]
            if _NEEDED.issubset(cells):
                return separator, cells
            if len(cells) == len(COLUMNS) and cells[COLUMNS.index("status")] in _STATUSES:
                return separator, []
    return None


def parse_alibaba(text: str, name: str, layout: tuple[str, list[str]], jobs: str) -> Workflow:
    """`jobs` is empty for all, a count of the first ones, or names with commas between."""
    first = int(jobs) if re.fullmatch(r"[0-9]{1,9}", jobs) else None
    wanted = set() if first is not None else {each.strip() for each in jobs.split(",")} - {""}
    chosen: dict[str, list[tuple[str, Row]]] = {}
    count = 0
    for place, row in _rows(text, *layout):
        job = name_of(row["job_name"], f"{place}: job_name")
        if job in chosen or (job in wanted if wanted else first is None or len(chosen) < first):
            chosen.setdefault(job, []).append((place, row))
            if (count := count + 1) > MAX_TASKS:
                raise InputError(f"over the limit of {MAX_TASKS:,} tasks; choose fewer with --jobs")
    if missing := sorted(wanted - chosen.keys()):
        raise InputError(f"--jobs: it has no job {missing[0]!r}")
    draft = Draft()
    for job, rows in chosen.items():
        _add_job(draft, job, rows, decimal_comma=layout[0] != ",")
    return draft.finish(name)


def _heading(cell: str) -> str:
    return re.sub(r"[ -]", "_", cell.strip().strip('"').strip().lower())


def _rows(text: str, separator: str, header: list[str]) -> Iterator[tuple[str, Row]]:
    reader = csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True)
    columns, begun = header or COLUMNS, not header
    try:
        for cells in reader:
            if header and len(cells) == len(header) and _heading(cells[0]) == header[0] != "":
                begun = True
            elif not begun:
                begun = _NEEDED.issubset(map(_heading, cells))
            elif "".join(cells).strip():
                row = dict(zip(columns, map(str.strip, cells), strict=False))
                if not _NEEDED.issubset(row) or "".join(cells[len(columns) :]).strip():
                    raise csv.Error(f"it has {len(cells)} cells, not {len(columns)}")
                yield f"line {reader.line_num}", row
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None


def _add_job(draft: Draft, job: str, rows: list[tuple[str, Row]], decimal_comma: bool) -> None:
    matches = [_NAME.fullmatch(row["task_name"]) for _, row in rows]
    ids = {int(match[2]): f"{job}/{match[0]}" for match in matches if match}
    for (place, row), match in zip(rows, matches, strict=True):
        task_id = f"{job}/{name_of(row['task_name'], f'{place}: task_name')}"
        start, end, cpu, memory = (
            figure_of(cell.replace(",", ".") if decimal_comma else cell, f"{place}: {key}")
            for key in COLUMNS[-4:]
            for cell in [row.get(key) or "0"]
        )
        if start % 1 or end % 1:  # 419.912 is how some spreadsheets write 419912
            raise InputError(f"{place}: times should be whole seconds, with no separators")
        if not 0 < start <= end:
            draft.note("tasks with no start, or an end before it, count as zero", place)
        task = Task(
            task_id,
            max(0.0, end - start) if start > 0 else 0.0,
            kind=match[1] if match else "",
            dag=job,
            cpus=max(1, math.ceil(cpu / 100)),
            cpu_use=cpu / 100 if cpu > 0 else None,
            memory_mib=memory / 100 * MACHINE_MIB if 0 < memory <= 100 else 0,
        )
        draft.tasks.append(task)
        parents = match[3].split("_")[1:] if match else []
        if len(row["task_name"]) == _CUT_AT:
            draft.note(f"names cut at {_CUT_AT} characters may have lost parents", place)
            if parents and row["task_name"][-1] != "_" and _may_be_cut(parents[-1], ids):
                parents.pop()
        for parent in parents:
            draft.edges[ids.get(int(parent), f"{job}/{parent}"), task_id] = 0.0


def _may_be_cut(digits: str, numbers: Collection[int]) -> bool:
    return [str(each) for each in numbers if str(each).startswith(digits)] != [digits]
