"""Check a dump's records against themselves. Each check returns notes on what it found."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.history.sacct.times import DAY_S, HOUR_S
from slurm_advisor.model.history import UNKNOWN

Table = NDArray[np.void]
Flags = NDArray[np.bool_]

RUNAWAY = "a runaway record, far past its time limit"
SLACK_S = 60  # a spreadsheet drops the seconds of dates
_LONG_S = 90 * DAY_S  # for a run that has no limit
# OverTimeLimit lets jobs run on. It shows where this many, and this part, did so and ended.
_MANY_OVERRUNS, _MANY_OVERRUNS_PART = 5, 0.01
# No node has more, so a job that seems to have used more shows a counter that overflowed.
_NODE_CPUS, _NODE_MIB = 4096, 64 << 20
_ENOUGH_GPU_RUNS = 20  # to tell GPUs that are not sampled from GPUs that were idle
_MIG = re.compile(r"\dg\.\d+gb")


def some_runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"


def _noted(rows: Flags, what: str) -> list[str]:
    return [f"{some_runs(int(rows.sum()))} {what}."] if rows.any() else []


def mend_times(table: Table, extra: dict[str, NDArray[Any]], *, exact: bool) -> list[str]:
    """Make start, run time and end agree. Times are `exact` if they have a zone."""
    start, run, eligible = (table[name].copy() for name in ("start_s", "run_s", "eligible_s"))
    end, sure = extra["end_s"], extra["suspension_known"]  # the end is less the time suspended
    ran, timed = run != UNKNOWN, start != UNKNOWN
    excess = np.where(ran & timed & (end != UNKNOWN), end - start - run, 0)
    # The JSON of 21.08 to 22.05.7 has the eligible time as every job's start.
    copied = exact and bool(((start == eligible) & sure)[ran].all() and (excess > 0).any())
    off = np.abs(excess) > (0 if copied else SLACK_S)
    no_time = off & (excess > 0) & (run == 0) & (not copied)
    table["run_s"][no_time] = excess[no_time]
    unexplained = off & (excess > 0) & ~sure & ~no_time
    table["suspended_s"][unexplained] = excess[unexplained]
    wrong = (off & ~no_time & ~unexplained) | (ran & ~timed & (end != UNKNOWN))
    wrong |= copied & ran & (end == UNKNOWN)
    truth = np.where(end == UNKNOWN, extra["first_step_s"], end - run)
    proved = truth >= np.maximum(np.maximum(table["submit_s"], eligible) - SLACK_S, 1)
    table["start_s"][wrong] = np.where(proved, truth, UNKNOWN)[wrong]
    unplaced = wrong & ~proved & (table["submit_s"] == UNKNOWN)
    table["submit_s"][unplaced] = start[unplaced]
    return [
        *_noted(wrong & proved, "had a wrong start, now taken from the end and the elapsed time"),
        *_noted(wrong & ~proved, "had a start that the record disproves, and so no known wait"),
        *_noted(no_time, "had no elapsed time, now taken from the start and the end"),
        *_noted(
            unexplained,
            "took longer from Start to End than Elapsed, and are read as suspended for the "
            "rest; the column Suspended would tell",
        ),
    ]


def runaways(table: Table, usable: Flags) -> tuple[Flags, list[str]]:
    """Find the records that slurmdbd never closed, or closed long after their job had gone."""
    run, limit, ended = table["run_s"].copy(), table["limit_s"].copy(), table["finished"].copy()
    limited = usable & (limit != UNKNOWN) & (run > 0)
    over = np.where(limited, run - limit, 0)
    late = np.sort(over[ended & (over > HOUR_S)])
    many = max(_MANY_OVERRUNS, int(_MANY_OVERRUNS_PART * (limited & ended).sum()))
    usual_s = 4 * int(late[-many]) if len(late) >= many else 0
    grace = np.where(ended, np.maximum(DAY_S, 2 * limit), np.maximum(HOUR_S, limit // 2))
    found = over > np.maximum(grace, usual_s)
    notes, advice = [], "`sacctmgr show runawayjobs` lists and mends records that never closed"
    if found.any():
        worst = int(np.where(found, over, 0).argmax())
        days = f"{run[worst] / DAY_S:,.1f} days on a limit of {limit[worst] / DAY_S:,.2g}"
        example = f"job {table['job_id'][worst][:40]!r}, with {days}"
        notes += _noted(found, f"left out, far past the time limit, such as {example}; {advice}")
    doubtful = usable & ~ended & (limit == UNKNOWN) & (run > _LONG_S)
    kept = f"with no known limit, still running after {_LONG_S // DAY_S} days, counted in full"
    return found, [*notes, *_noted(doubtful, f"{kept}; {advice}")]


def mend_usage(table: Table, asked_gpus: Flags) -> list[str]:
    """Make unknown what cannot be true, and zeros that only mean that nothing was gathered."""
    nodes = np.where(table["nodes"] > 0, table["nodes"], table["cpus"]).astype(float)
    cpus = np.maximum(2.0 * table["cpus"], _NODE_CPUS * nodes)
    cpu = table["cpu_time_s"] > (table["run_s"] + SLACK_S) * cpus
    memory = table["used_memory_mib"] > _NODE_MIB * nodes
    table["cpu_time_s"][cpu] = table["used_memory_mib"][memory] = np.nan
    notes = _noted(cpu | memory, "used more CPU time or memory than any node has; that is left out")

    on_gpus = asked_gpus | (table["used_gpu_memory_mib"] > 0)
    if on_gpus.any() and table["gpus_known"].any() and not (table["gpus"] | table["shards"]).any():
        table["gpus_known"] = False
        advice = "so GPUs are unknown; AccountingStorageTRES may lack gres/gpu"
        notes += _noted(on_gpus, f"asked for GPUs or used them, but no TRES names one, {advice}")

    idle = (table["gpu_utilization"] == 0) & ~(table["used_gpu_memory_mib"] > 0)
    rows = np.flatnonzero(idle)
    if len(rows) < _ENOUGH_GPU_RUNS or len(rows) < (table["gpu_utilization"] >= 0).sum():
        idle[rows] = [_MIG.search(kind) is not None for kind in table["gpu_type"][rows].tolist()]
    table["gpu_utilization"][idle] = table["used_gpu_memory_mib"][idle] = np.nan
    why = "Slurm samples only whole GPUs, under AutoDetect=nvml or rsmi"
    return notes + _noted(idle, f"had only zeros for GPU usage, read as unknown: {why}")
