"""How hard a run leaned on CPU, memory and I/O, on scales that do not move with the data."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.advise.prediction.fuzzy import Matrix
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.model.load import CACHE_MISSES_PER_CPU_S, IO_BYTES_PER_CPU_S
from slurm_advisor.model.measured import MeasuredHistory

USUAL_MIB_PER_CPU = 4096.0  # where no node states its memory
_CACHED_MIB = 32.0  # a processor's cache holds about this much
_FAULTS_PER_CPU_S = (1e4, 5e5)  # at a microsecond or two each, from 1% of the time to most of it
_MISSES_PER_CPU_S = (CACHE_MISSES_PER_CPU_S / 20, CACHE_MISSES_PER_CPU_S)
_BYTES_PER_CPU_S = (IO_BYTES_PER_CPU_S / 8, IO_BYTES_PER_CPU_S * 2)


class Demands(NamedTuple):
    """Columns of use per allocated CPU, with NaN for what was not measured."""

    cpu_share: Matrix
    memory_mib_per_cpu: Matrix
    io_bytes_per_cpu_s: Matrix
    page_faults_per_cpu_s: Matrix
    cache_misses_per_cpu_s: Matrix


def measured_rows(history: History) -> NDArray[np.intp]:
    """Find the finished runs whose usage was gathered."""
    ran = history["finished"] & (history["run_s"] > 0) & (history["cpus"] > 0)
    return np.flatnonzero(ran & (history["cpu_time_s"] >= 0) & (history["used_memory_mib"] > 0))


def demands_of(history: History, rows: NDArray[np.intp]) -> Demands:
    def by_agent(name: str) -> Matrix:
        is_there = isinstance(history, MeasuredHistory)
        return history[name][rows] if is_there else np.full(len(rows), np.nan)

    cpus, cpu_time_s = history["cpus"][rows].astype(np.float64), history["cpu_time_s"][rows]
    allocated_s = cpus * history["run_s"][rows]
    # Time spent waiting for a CPU says how busy the node was, and nothing of the job.
    had_s = np.fmax(allocated_s - np.nan_to_num(by_agent("cpu_wait_s")), cpu_time_s)
    had_s = had_s.clip(allocated_s / 20, allocated_s)
    return Demands(
        cpu_time_s / had_s,
        history["used_memory_mib"][rows] / cpus,
        history["io_bytes"][rows] / had_s,
        by_agent("page_faults") / had_s,
        by_agent("cache_misses") / had_s,
    )


def levels_of(demands: Demands, mib_per_cpu: float) -> Matrix:
    """Return rows of CPU, memory and I/O, each from 0 (negligible, or unknown) to 1 (full)."""
    memory = (
        _level(demands.memory_mib_per_cpu, _CACHED_MIB, max(mib_per_cpu, 16 * _CACHED_MIB)),
        _level(demands.page_faults_per_cpu_s, *_FAULTS_PER_CPU_S),
        _level(demands.cache_misses_per_cpu_s, *_MISSES_PER_CPU_S),
    )
    io = _level(demands.io_bytes_per_cpu_s, *_BYTES_PER_CPU_S)
    return np.column_stack((demands.cpu_share.clip(0, 1), np.max(memory, axis=0), io))


def typical_mib_per_cpu(cluster: Cluster) -> float:
    # Slurm gives a node with no RealMemory 1 MiB.
    shares = [
        node.memory_mib / node.cpus for node in cluster.nodes if 0 < node.cpus < node.memory_mib
    ]
    return float(np.median(shares)) if shares else USUAL_MIB_PER_CPU


def _level(amounts: Matrix, negligible: float, full: float) -> Matrix:
    """Logarithmic, as demands are heavy-tailed."""
    ratios = np.fmin(np.fmax(amounts, negligible), full) / negligible
    levels: Matrix = np.log(ratios) / np.log(full / negligible)
    return levels
