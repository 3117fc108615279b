"""Join the blocks of a dump into one history."""

from collections import Counter
from collections.abc import Iterable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.history.sacct import self_check, values
from slurm_advisor.formats.history.sacct.arrays import read_arrays
from slurm_advisor.formats.history.sacct.blocks import Block
from slurm_advisor.formats.history.sacct.cells import CellReading, Cells
from slurm_advisor.formats.history.sacct.clusters import (
    ANY_CLUSTER,
    OTHER_CLUSTER,
    Choice,
    one_cluster,
)
from slurm_advisor.formats.history.sacct.date_check import check_dates
from slurm_advisor.formats.history.sacct.fields import TIMES, USAGE
from slurm_advisor.formats.history.sacct.jobs import Columns, read_jobs
from slurm_advisor.formats.history.sacct.local_times import undo_clock_changes
from slurm_advisor.formats.history.sacct.rows import RowSorter
from slurm_advisor.formats.history.sacct.runs_of_job import relate_runs
from slurm_advisor.formats.history.sacct.times import Calendar
from slurm_advisor.formats.history.sacct.usage import (
    Steps,
    Usage,
    add_steps,
    read_steps,
    share_among_gpus,
)
from slurm_advisor.model.history import RUN, UNBILLED, UNKNOWN, History, blank_runs
from slurm_advisor.model.trace import Trace

_SIZE_FIELDS = ("ncpus", "alloccpus", "reqcpus", "alloctres", "reqtres", "cputime", "cputimeraw")


def assemble(
    blocks: Iterable[Block],
    calendar: Calendar,
    skipped: Counter[str],
    zone: ZoneInfo | None = None,
    choice: Choice = ANY_CLUSTER,
) -> Trace:
    """Read every block. `skipped` may still grow while the blocks are made."""
    collector = _Collector(CellReading(calendar))
    for block in blocks:
        collector.add(block)
    if not collector.parts:
        return Trace(History.of(), skipped=dict(skipped))
    table, extra = collector.join()
    check_dates(table, extra, collector.reading.unreadable, zoneless=calendar.zoneless)
    _mark_unbilled(table, extra["billed"])
    own, name, warning = one_cluster(extra["cluster"], table, choice)
    if not own.all():
        skipped[OTHER_CLUSTER] += int((~own).sum())
        table, extra = table[own], {key: column[own] for key, column in extra.items()}
    dated = not collector.keys.isdisjoint(TIMES)
    notes = [warning] * bool(warning) + _notes(collector, extra)
    if calendar.zoneless:
        notes += undo_clock_changes(table, extra, collector.keys, zone)
    notes += self_check.mend_times(table, extra, exact=not calendar.zoneless)
    if not dated:
        table["submit_s"] = 0
    _order_times(table)
    stale, cut_lists = read_arrays(table)

    usable = np.ones(len(table), dtype=bool)

    def leave_out(reason: str, rows: NDArray[np.bool_]) -> None:
        skipped[reason] += int((rows & usable).sum())
        usable[rows] = False

    leave_out("a time or a size that cannot be read", extra["broken"])
    leave_out("no submit or start time", table["submit_s"] == UNKNOWN)
    repeats, remarks = relate_runs(table, usable)
    leave_out("repeats another row", repeats | stale)
    skipped["a step whose job is not in the file"] += collector.orphans
    runaways, warnings = self_check.runaways(table, usable)
    leave_out(self_check.RUNAWAY, runaways)
    notes += [*cut_lists, *remarks, *warnings]
    notes += self_check.mend_usage(table, extra["asked_gpus"])
    history = History(table if usable.all() else table[usable])
    return Trace(
        history, skipped=dict(+skipped), notes=tuple(notes), dated=dated, name=name, warning=warning
    )


class _Collector:
    def __init__(self, reading: CellReading) -> None:
        self.reading = reading
        self.parts: list[Columns] = []
        self.keys: set[str] = set()
        self.orphans = 0
        self._sorter = RowSorter()
        self._steps: list[Steps] = []

    def add(self, block: Block) -> None:
        self.keys.update(block)
        is_step = self._sorter.steps_in(block)
        if not is_step.all():
            columns = read_jobs(Cells(block, np.flatnonzero(~is_step), self.reading))
            self.parts.append({name: _compact(column) for name, column in columns.items()})
        if is_step.any() and not self.keys.isdisjoint(USAGE):
            self._steps.append(read_steps(Cells(block, np.flatnonzero(is_step), self.reading)))

    def join(self) -> tuple[NDArray[np.void], Columns]:
        """Return the table, and the columns that have no place in it."""
        table = blank_runs(len(self._sorter.job_ids))
        table["job_id"] = self._sorter.job_ids
        done = 0
        for part in self.parts:  # a block at a time, which stays in the cache
            rows = table[done : done + len(part["broken"])]
            done += len(rows)
            for name in part.keys() & set(RUN.names or ()):
                rows[name] = part.pop(name)
        extra = {
            name: np.concatenate([part[name] for part in self.parts]) for name in self.parts[0]
        }
        owners = self._sorter.owners(extra["cluster"])
        self.orphans = int((owners < 0).sum())
        extra["first_step_s"] = np.full(len(table), UNKNOWN)
        if self._steps:
            add_steps(table, owners, self._steps)
            starts = np.concatenate([part.start_s for part in self._steps])
            jobs, firsts = np.unique(owners, return_index=True)
            extra["first_step_s"][jobs[jobs >= 0]] = starts[firsts[jobs >= 0]]
        share_among_gpus(table)
        for name in Usage._fields:
            table[name][table["run_s"] == UNKNOWN] = np.nan
        return table, extra


def _compact(column: NDArray[Any]) -> NDArray[Any]:
    """Keep one value of a column that has no other, as half of them do."""
    words = np.frombuffer(column.tobytes(), f"u{column.itemsize}")  # of texts, their addresses
    return np.broadcast_to(column[:1].copy(), len(column)) if (words == words[0]).all() else column


def _notes(collector: _Collector, extra: Columns) -> list[str]:
    notes = [
        f"Some values of {key} cannot be read, such as {text[:40]!r}."
        for key, text in collector.reading.unreadable.items()
    ]
    keys = collector.keys
    if keys.isdisjoint(_SIZE_FIELDS):
        notes.append("No column gives CPUs, so a job counts as one CPU on each of its nodes.")
    elif unsized := int((extra["no_cpus"] & ~extra["broken"]).sum()):
        runs = self_check.some_runs(unsized)
        notes.append(f"For {runs} no column gives CPUs, so each node counts as one.")
    if keys.isdisjoint(TIMES):
        notes.append("No column gives dates, so every job counts as submitted at one moment.")
    elif keys.isdisjoint(("submit", "eligible", "planned")):
        notes.append("No column gives submit times, so jobs count as submitted when they started.")
    if keys.isdisjoint(("timelimit", "timelimitraw")):
        notes.append("No column gives time limits.")
    return notes


def _mark_unbilled(table: NDArray[np.void], billed: NDArray[np.int64]) -> None:
    """sacct leaves out a billing of zero. Where it shows none at all, the site records none."""
    is_zero = (billed == values.LEFT_OUT) & (billed == values.BILLED).any()
    table["billing"][is_zero | (billed == values.BILLED_ZERO)] = UNBILLED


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
