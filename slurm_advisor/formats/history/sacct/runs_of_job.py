"""Several rows with one id: repeats, requeued runs, and the parts of a resized job."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.history.sacct.self_check import SLACK_S, some_runs
from slurm_advisor.model.history import UNKNOWN

# A job goes on after a row in one of these states.
_NOT_THE_LAST = ("REQUEUED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "RESIZING")


class _Row(NamedTuple):
    place: int
    submit_s: int
    start_s: int
    run_s: int
    finished: bool
    state: str
    cpu_time_s: float

    @property
    def fullness(self) -> tuple[bool, int, bool]:
        return self.finished, self.run_s, self.cpu_time_s >= 0


def relate_runs(
    table: NDArray[np.void], usable: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], list[str]]:
    """Return which rows repeat another, and notes. Mend the rest by what their job did next."""
    repeated, closed = np.zeros(len(table), dtype=bool), 0
    for job_id, rows in _by_job(table, usable).items():
        if job_id[-1:] in ("", "+"):  # cut short, so these may be several jobs
            _link_by_time(table, rows)
            continue
        kept = _distinct(rows)
        repeated[[row.place for row in rows]] = True
        repeated[[row.place for row in kept]] = False
        kept.sort(key=lambda row: (row.submit_s, row.start_s, row.place))
        for earlier, later in pairwise(kept):
            if earlier.state == "RESIZING" and later.run_s != UNKNOWN:
                _link(table, earlier.place, later.place)
            elif _outlasts(earlier, later):
                run = table[earlier.place]
                run["run_s"] = later.submit_s - earlier.start_s
                run["finished"], run["state"] = True, "REQUEUED"
                closed += 1
    note = f"{some_runs(closed)} never closed, and ended when the job was submitted again."
    return repeated, [note] * (closed > 0)


def _by_job(table: NDArray[np.void], usable: NDArray[np.bool_]) -> dict[str, list[_Row]]:
    hashes = np.fromiter(map(hash, table["job_id"].tolist()), np.int64, len(table))
    _, groups, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    places = np.flatnonzero((sizes[groups] > 1) & usable)
    keys = table["job_id"][places].tolist()
    columns = (table[name][places].tolist() for name in _Row._fields[1:])
    found = defaultdict(list)
    for key, row in zip(keys, map(_Row, places.tolist(), *columns), strict=True):
        found[key].append(row)
    return found


def _distinct(rows: list[_Row]) -> list[_Row]:
    """Keep the fullest row of each run, as overlapping dumps repeat them."""
    kept: list[_Row] = []
    seen: dict[int, set[int]] = defaultdict(set)  # starts, by submit time
    # Without starts only its state tells a run. The last one shows how often the job was dumped.
    lasts = Counter(row.submit_s for row in rows if row.finished and row.state not in _NOT_THE_LAST)
    alike: Counter[tuple[int, str, int]] = Counter()
    for row in sorted(rows, key=lambda row: row.fullness, reverse=True):
        starts, dumps = seen[row.submit_s], lasts[row.submit_s]
        if row.start_s != UNKNOWN:
            repeats = row.start_s in starts
        elif row.finished and row.run_s != UNKNOWN:
            key = row.submit_s, row.state, row.run_s
            repeats = alike[key] % max(dumps, 1) > 0
            alike[key] += 1
        else:
            # A requeue gives a new submit time, so a job seen waiting and then started is one run.
            goes_on = not dumps and (row.submit_s, "", UNKNOWN) not in alike
            repeats = bool(starts) and not (goes_on and starts == {UNKNOWN})
            alike[row.submit_s, "", UNKNOWN] += 1
        starts.add(row.start_s)
        if not repeats:
            kept.append(row)
    return kept


def _outlasts(earlier: _Row, later: _Row) -> bool:
    still_runs = not earlier.finished and earlier.start_s != UNKNOWN
    return (
        still_runs and earlier.start_s < later.submit_s < earlier.start_s + earlier.run_s - SLACK_S
    )


def _link_by_time(table: NDArray[np.void], rows: list[_Row]) -> None:
    resized = {row.start_s + row.run_s: row.place for row in rows if row.state == "RESIZING"}
    for row in rows:
        if row.submit_s == row.start_s and resized.get(row.start_s, row.place) != row.place:
            _link(table, resized.pop(row.start_s), row.place)


def _link(table: NDArray[np.void], earlier: int, later: int) -> None:
    """Steps that outlive a resize are booked to one part, so share their totals by size."""
    table["resized"][later] = True
    both = [earlier, later]
    held = table["cpus"][both] * table["run_s"][both].clip(0).astype(float)
    for name in ("cpu_time_s", "io_bytes"):
        if held.sum() and not np.isnan(figures := table[name][both]).all():
            table[name][both] = np.nansum(figures) * held / held.sum()
