"""Take running totals at each interval, and turn the last few into a sample."""

import re
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import psutil

from slurm_advisor.cluster.load.wire import Sample
from slurm_advisord.agent.counters import NODE_EVENTS, NodeCounters
from slurm_advisord.agent.host import DEVICE, host_totals
from slurm_advisord.agent.jobs import Jobs
from slurm_advisord.agent.processes import read_file
from slurm_advisord.agent.steps import OwnJobs

_INTERVALS = 6  # that a sample is the mean of
_SEES_JOBS = 1 << 19 | 1 << 2  # CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH


class Sampler:
    def __init__(self, cgroup_root: Path, own: OwnJobs | None, *, use_counters: bool) -> None:
        self._own = own
        self._counters = NodeCounters(NODE_EVENTS if use_counters else ())
        count_misses = use_counters and "cache_misses" not in self._counters.missing
        if own:
            self._counters.close()  # they were opened only to see which exist
        self._jobs = Jobs(cgroup_root, own, count_misses=count_misses)
        self._taken: deque[tuple[float, dict[str, float]]] = deque(maxlen=_INTERVALS + 1)
        self._used_mib: float | None = None
        self._memory_mib = None if own else psutil.virtual_memory().total / 2**20

    def limits(self) -> Iterator[str]:
        """Say what cannot be measured here."""
        missing = self._counters.missing
        for why in dict.fromkeys(missing.values()):
            events = ", ".join(e.replace("_", " ") for e in missing if missing[e] == why)
            yield f"not counting {events}: {why}"
        if not read_file("/proc/pressure/cpu"):
            yield "no pressure stall figures: the kernel lacks them, or needs psi=1"
        held = re.search(rb"\nCapEff:\t(\w+)", read_file("/proc/self/status"))
        if held and _SEES_JOBS & ~int(held[1], 16):
            yield "other users' jobs are hidden: it needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"

    def take(self) -> None:
        now_s = _since_boot_s()
        self._jobs.update(now_s)
        if self._own:
            totals = dict.fromkeys(("cpu_time_s", "cpu_wait_s", "io_bytes", "page_faults"), 0.0)
            totals |= self._jobs.totals
            # The host's other nodes keep its jobs waiting, which must not make it look idle.
            totals["cpu_time_s"] += totals["cpu_wait_s"]
            self._used_mib = self._jobs.resident_mib
        else:
            totals = host_totals() | self._counters.totals()
            memory = psutil.virtual_memory()
            self._used_mib = (memory.total - memory.available) / 2**20
        self._taken.append((now_s, totals))

    def sample(self, reach_s: float) -> Sample:
        """Rates are unknown until `take` has run twice."""
        now_s = _since_boot_s()
        (first_s, first), (last_s, last) = self._taken[0], self._taken[-1]
        rates = {
            name: round(max(0, last[name] - first[name]) / (last_s - first_s), 4)
            for name in last.keys() & first.keys()
            if last_s > first_s and last[name] >= first[name] - 1e-3  # else it was reset
        }
        devices = (rate for name, rate in rates.items() if name.startswith(DEVICE))
        return Sample(
            age_s=round(now_s - last_s, 2),
            cpus=None if self._own else psutil.cpu_count(),
            memory_mib=self._memory_mib,
            busy_cpus=rates.get("cpu_time_s"),
            used_memory_mib=self._used_mib,
            io_busy=max(devices, default=None),
            io_bytes_per_s=rates.get("io_bytes"),
            cpu_pressure=rates.get("cpu_stall_s"),
            memory_pressure=rates.get("memory_stall_s"),
            io_pressure=rates.get("io_stall_s"),
            instructions_per_s=rates.get("instructions"),
            cycles_per_s=rates.get("cycles"),
            cache_misses_per_s=rates.get("cache_misses"),
            page_faults_per_s=rates.get("page_faults"),
            context_switches_per_s=rates.get("context_switches"),
            jobs=self._jobs.usage(now_s, reach_s),
        )


def _since_boot_s() -> float:
    """The clock of processes' start times."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
