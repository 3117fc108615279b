"""What jobs used, from their own rows and those of their steps."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.history.sacct import values
from slurm_advisor.formats.history.sacct.cells import Cells, Reader, first_above
from slurm_advisor.model.history import UNKNOWN

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
USED: dict[str, Reader] = {
    "cpu": values.cpu_seconds,
    "mem": values.size_bytes,
    "fs/disk": values.size_bytes,
    "gres/gpuutil": values.percent,
    "gres/gpumem": values.size_bytes,
}


class Usage(NamedTuple):
    """NaN where nothing was measured."""

    cpu_time_s: Floats
    used_memory_mib: Floats
    io_bytes: Floats
    gpu_utilization: Floats  # summed over the GPUs, until `share_among_gpus`
    used_gpu_memory_mib: Floats


class Steps(NamedTuple):
    start_s: Ints
    run_s: Ints
    usage: Usage


def read_usage(cells: Cells, *, of_steps: bool) -> Usage:
    """Total each row over its tasks. Figures on a job's own row are totals already."""
    tasks = np.ones(cells.size, dtype=np.int64)
    if of_steps:
        counts = (cells.read(key, values.count) for key in ("ntasks", "nnodes", "reqnodes"))
        tasks = first_above(0, *counts, tasks)

    def listed(way: str, readers: Mapping[str, Reader]) -> Floats:
        total, mean, most = (
            cells.listed(f"tresusage{way}{kind}", readers) for kind in ("tot", "ave", "max")
        )
        return _first_measured(total, mean * tasks, most * tasks)

    def time(key: str) -> Floats:
        return cells.figures(key, values.cpu_seconds)

    def size(key: str) -> Floats:
        return cells.figures(key, values.size_bytes)

    listed_cpu, listed_memory, listed_read, gpu_percent, gpu_memory = listed("in", USED)
    in_parts = _sum(time("usercpu"), time("systemcpu"))
    cpu = _first_measured(time("totalcpu"), in_parts, listed_cpu, time("avecpu") * tasks)
    largest = size("maxrss")
    memory = first_above(0, listed_memory, size("averss") * tasks, largest * tasks)
    read = _first_measured(listed_read, size("avediskread") * tasks, size("maxdiskread") * tasks)
    written = _first_measured(
        listed("out", {"fs/disk": values.size_bytes})[0],
        size("avediskwrite") * tasks,
        size("maxdiskwrite") * tasks,
    )
    # Zero is also what sacct prints where it has no figure: under -X, or before a step ends.
    return Usage(
        np.where((cpu > 0) | ~np.isnan(memory), cpu, np.nan),
        np.where(memory > 0, np.fmax(memory, largest) / 2**20, np.nan),
        _sum(read, written),
        gpu_percent / 100,
        gpu_memory / 2**20,
    )


def read_steps(cells: Cells) -> Steps:
    start, end = cells.times("start"), cells.times("end")
    elapsed = cells.figures("elapsedraw" if "elapsedraw" in cells else "elapsed", values.seconds)
    run = np.where((start != UNKNOWN) & (end >= start), end - start, elapsed)
    start = np.where((start == UNKNOWN) & (end >= run) & (run != UNKNOWN), end - run, start)
    return Steps(start, run, read_usage(cells, of_steps=True))


def add_steps(table: NDArray[np.void], owners: NDArray[np.intp], parts: Sequence[Steps]) -> None:
    """Fill in jobs' usage. A step's owner is a row of the table, or -1 for none."""
    owned = owners >= 0
    owners = owners[owned]
    start, run, *usage = (
        np.concatenate(column)[owned]
        for column in zip(*((*part[:2], *part.usage) for part in parts), strict=True)
    )
    for name, figures in zip(Usage._fields, usage, strict=True):
        measured = ~np.isnan(figures)
        jobs, figures = owners[measured], figures[measured]
        if name in ("cpu_time_s", "io_bytes"):
            found = np.full(len(table), np.nan)
            found[jobs] = np.bincount(jobs, figures)[jobs]
        else:
            found = _peaks(table["run_s"], jobs, figures, start[measured], run[measured])
        if name == "used_memory_mib":
            # Steps need not peak together, so only one step alone can prove a job over its request.
            most = np.where(table["memory_mib"] > 0, table["memory_mib"], np.inf)
            np.maximum.at(most, jobs, figures)
            found = np.minimum(found, most)
        table[name] = np.fmax(table[name], found)


def _peaks(
    job_run_s: Ints, jobs: NDArray[np.intp], figures: Floats, start: Ints, run: Ints
) -> Floats:
    """Return for each job the most that its steps held side by side."""
    peaks = np.full(len(job_run_s), np.nan)
    np.fmax.at(peaks, jobs, figures)
    timed = (start != UNKNOWN) & (run > 0)
    # Where steps have no start, their mean over the job's time is what can be proved.
    shares = np.where(timed, 0, np.clip(run / np.maximum(job_run_s[jobs], 1), 0, 1))
    peaks = np.maximum(peaks, np.bincount(jobs, figures * shares, len(peaks)))
    owners, moments = np.tile(jobs[timed], 2), np.r_[(start + run)[timed], start[timed]]
    order = np.lexsort((moments, owners))  # stable, so within a second ends come first
    # Whole numbers, so that no job inherits the rounding of those before it.
    held = np.rint(np.minimum(figures[timed], 2**36) * 2**20).astype(np.int64)
    together = np.zeros(len(peaks), np.int64)
    np.maximum.at(together, owners[order], np.cumsum(np.r_[-held, held][order]))
    return np.where(together - 1 > peaks * 2**20, together / 2**20, peaks)


def share_among_gpus(table: NDArray[np.void]) -> None:
    gpus = np.where(table["shards"] > 0, np.maximum(table["nodes"], 1), table["gpus"])
    shares = np.minimum(table["gpu_utilization"] / np.maximum(gpus, 1), 1)
    table["gpu_utilization"] = np.where(gpus > 0, shares, np.nan)
    table["used_gpu_memory_mib"][(gpus == 0) & (table["used_gpu_memory_mib"] == 0)] = np.nan


def _first_measured(*choices: Floats) -> Floats:
    """Take a zero only where no other column has a figure."""
    return first_above(0, *choices, reduce(np.fmax, choices))


def _sum(left: Floats, right: Floats) -> Floats:
    return np.where(np.isnan(left), right, left + np.nan_to_num(right))
