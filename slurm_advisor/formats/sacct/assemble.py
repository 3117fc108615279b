"""Join the blocks of a dump into one history."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.array_tasks import count_array_tasks
from slurm_advisor.formats.ceilings import MAX_COUNT
from slurm_advisor.formats.sacct import values
from slurm_advisor.formats.sacct.cells import CellReading, Cells
from slurm_advisor.formats.sacct.fields import TIMES, USAGE, Block
from slurm_advisor.formats.sacct.jobs import Columns, read_jobs
from slurm_advisor.formats.sacct.times import Calendar, clock_changes, on_first_clock
from slurm_advisor.formats.sacct.usage import Steps, Usage, add_steps, read_steps, share_among_gpus
from slurm_advisor.model.history import RUN, UNKNOWN, History, blank_runs
from slurm_advisor.model.trace import Trace

_THROTTLE = re.compile(r"%(\d{1,9})\]", re.ASCII)
_SIZE_FIELDS = ("ncpus", "alloccpus", "reqcpus", "alloctres", "reqtres", "cputime", "cputimeraw")


def assemble(blocks: Iterable[Block], calendar: Calendar, skipped: Counter[str]) -> Trace:
    """Read every block. `skipped` may still grow while the blocks are made."""
    collector = _Collector(CellReading(calendar))
    for block in blocks:
        collector.add(block)
    if not collector.parts:
        return Trace(History.of(), skipped=dict(skipped))
    table, extra = collector.join()
    dated = not collector.keys.isdisjoint(TIMES)
    notes = _notes(collector, extra)
    if not dated:
        table["submit_s"] = 0
    if calendar.zoneless:
        notes += _undo_clock_changes(table, extra["end_s"])
    _order_times(table)
    _read_arrays(table)

    usable = np.ones(len(table), dtype=bool)
    for reason, rows in (
        ("a time or a size that cannot be read", extra["broken"]),
        ("no submit or start time", table["submit_s"] == UNKNOWN),
        ("repeats another row", _repeats(table, extra["cluster"])),
    ):
        skipped[reason] += int((rows & usable).sum())
        usable &= ~rows
    skipped["a step whose job is not in the file"] += collector.orphans
    history = History(table if usable.all() else table[usable])
    return Trace(history, skipped=dict(+skipped), notes=tuple(notes), dated=dated)


class _Collector:
    def __init__(self, reading: CellReading) -> None:
        self.reading = reading
        self.parts: list[Columns] = []
        self.keys: set[str] = set()
        self.orphans = 0
        self._job_ids: list[str] = []
        self._steps: list[Steps] = []
        self._owners: list[int] = []
        self._strays: dict[int, str] = {}  # steps that do not follow their job, by place

    def add(self, block: Block) -> None:
        self.keys.update(block)
        is_step = np.array(self._sort_rows(block), dtype=bool)
        if not is_step.all():
            self.parts.append(read_jobs(Cells(block, np.flatnonzero(~is_step), self.reading)))
        if is_step.any() and not self.keys.isdisjoint(USAGE):
            steps = Cells(block, np.flatnonzero(is_step), self.reading)
            self._steps.append(read_steps(steps))

    def _sort_rows(self, block: Block) -> list[bool]:
        """Note each job's id and each step's job, and say which rows are steps."""
        job_ids, owners = self._job_ids, self._owners
        size = len(next(iter(block.values())))
        owned = block.get("user") or block.get("partition")  # steps have neither
        marked, unmarked = (
            (owned.lengths > 0, owned.lengths == 0) if owned else np.zeros((2, size), dtype=bool)
        )
        column = block.get("jobid") or block.get("jobidraw")
        if column is None:
            return self._sort_rows_without_ids(unmarked.tolist())
        ids = list(map(str.strip, column.strings()))
        if not unmarked.any() and "." not in "".join(ids):
            job_ids += ids
            return [False] * size
        latest = job_ids[-1] if job_ids else None
        is_step = []
        for text, of_job, of_step in zip(ids, marked.tolist(), unmarked.tolist(), strict=True):
            job_id, dot, step = (text, "", "") if "[" in text else text.partition(".")
            # A spreadsheet may turn step 77.0 into 77, and job 77 into 77.0.
            if (dot and not (of_job and step == "0")) or (of_step and job_id == latest):
                if job_id != latest:
                    self._strays[len(owners)] = job_id
                owners.append(len(job_ids) - 1)
                is_step.append(True)
            else:
                job_ids.append(latest := job_id)
                is_step.append(False)
        return is_step

    def _sort_rows_without_ids(self, is_step: list[bool]) -> list[bool]:
        for step in is_step:
            if step:
                self._owners.append(len(self._job_ids) - 1)
            else:
                self._job_ids.append(str(len(self._job_ids) + 1))
        return is_step

    def join(self) -> tuple[NDArray[np.void], Columns]:
        """Return the table, and the columns that have no place in it."""
        table = blank_runs(len(self._job_ids))
        table["job_id"] = self._job_ids
        done = 0
        for part in self.parts:  # a block at a time, which stays in the cache
            rows = table[done : done + len(part["broken"])]
            done += len(rows)
            for name in part.keys() & set(RUN.names or ()):
                rows[name] = part.pop(name)
        extra = {
            name: np.concatenate([part[name] for part in self.parts]) for name in self.parts[0]
        }
        owners = np.array(self._owners, dtype=np.intp)
        if self._strays:
            row_of = {job_id: row for row, job_id in enumerate(self._job_ids)}
            owners[list(self._strays)] = [row_of.get(job, -1) for job in self._strays.values()]
        self.orphans = int((owners < 0).sum())
        if self._steps:
            add_steps(table, owners, self._steps)
        share_among_gpus(table)
        for name in Usage._fields:
            table[name][table["run_s"] == UNKNOWN] = np.nan
        return table, extra


def _notes(collector: _Collector, extra: Columns) -> list[str]:
    notes = [
        f"Some values of {key} cannot be read, such as {text[:40]!r}."
        for key, text in collector.reading.unreadable.items()
    ]
    keys = collector.keys
    clusters = sorted(set(extra["cluster"].tolist()) - values.BLANK)
    if len(clusters) > 1:
        notes.append(f"Jobs of {len(clusters)} clusters are read as one; dump one with sacct -M.")
    if keys.isdisjoint(_SIZE_FIELDS):
        notes.append("No column gives CPUs, so a job counts as one CPU on each of its nodes.")
    if keys.isdisjoint(TIMES):
        notes.append("No column gives dates, so every job counts as submitted at one moment.")
    elif keys.isdisjoint(("submit", "eligible", "planned")):
        notes.append("No column gives submit times, so jobs count as submitted when they started.")
    if keys.isdisjoint(("timelimit", "timelimitraw")):
        notes.append("No column gives time limits.")
    return notes


def _undo_clock_changes(table: NDArray[np.void], end_s: NDArray[np.int64]) -> list[str]:
    changes = clock_changes(table["start_s"], end_s, table["run_s"])
    if not changes:
        return []
    for name in ("submit_s", "eligible_s", "start_s"):
        table[name] = on_first_clock(table[name], changes)
    left = table["cancelled_s"]
    left[left > 0] = on_first_clock(left[left > 0], changes)
    days = ", ".join(str(np.datetime64(moment, "s"))[:10] for moment, _ in changes[:6])
    return [f"The clocks changed ({days}); later times are kept on the earlier clock."]


def _order_times(table: NDArray[np.void]) -> None:
    """Make submit <= eligible <= start, or the time of cancelling."""
    submit, eligible, start = table["submit_s"], table["eligible_s"], table["start_s"]
    no_wait_known = submit == UNKNOWN
    submit[no_wait_known] = start[no_wait_known]
    start[no_wait_known] = UNKNOWN
    np.maximum(eligible, submit, out=eligible)
    started = start != UNKNOWN
    for earlier in (submit, eligible):
        earlier[:] = np.where(started, np.minimum(earlier, start), earlier)
    left = table["cancelled_s"]
    left[:] = np.where(left == 0, 0, np.maximum(left, eligible))


def _read_arrays(table: NDArray[np.void]) -> None:
    """Count the tasks of a row such as 9_[4-99%5], and give its throttle to the whole array."""
    job_ids, throttles = table["job_id"].tolist(), {}
    for row in [row for row, job_id in enumerate(job_ids) if "[" in job_id]:
        table["tasks"][row] = min(count_array_tasks(job_ids[row].partition("[")[2]), MAX_COUNT)
        in_id = _THROTTLE.search(job_ids[row])
        if throttle := min(int(in_id[1]), MAX_COUNT) if in_id else int(table["throttle"][row]):
            throttles[job_ids[row].partition("_")[0]] = throttle
    if throttles:
        stated = np.array([throttles.get(job_id.partition("_")[0], 0) for job_id in job_ids])
        table["throttle"] = np.where(stated, stated, table["throttle"])


def _repeats(table: NDArray[np.void], clusters: NDArray[np.object_]) -> NDArray[np.bool_]:
    """Mark all but the fullest row of each run, as overlapping dumps repeat them."""
    repeated = np.zeros(len(table), dtype=bool)
    hashes = np.fromiter(map(hash, table["job_id"].tolist()), np.int64, len(table))
    _, groups, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(sizes[groups] > 1)
    runs = table[rows]
    fullness = 4 * runs["finished"] + 2 * (runs["run_s"] != UNKNOWN) + (runs["cpu_time_s"] >= 0)
    starts_of: dict[tuple[str, str, int], set[int]] = {}
    for place in np.argsort(-fullness, kind="stable").tolist():
        run, row = runs[place], rows[place]
        starts = starts_of.setdefault((run["job_id"], clusters[row], run["submit_s"]), set())
        start = run["start_s"]
        # A requeue gives a new submit time, so a job seen waiting and then started is one run.
        seen_later = bool(starts) and start == UNKNOWN and run["run_s"] == UNKNOWN
        whole_id = run["job_id"][-1:] not in ("", "+")
        repeated[row] = whole_id and (start in starts or seen_later)
        starts.add(start)
    return repeated
