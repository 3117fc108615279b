"""Add up what each job uses, as its processes and steps come and go."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from slurm_advisor.cluster.load.wire import LONGEST_REACH_S, MAX_JOBS, JobUsage
from slurm_advisord.agent.cgroups import JobGroup, job_groups
from slurm_advisord.agent.counters import Probe
from slurm_advisord.agent.processes import Process, read_process
from slurm_advisord.agent.steps import OwnJobs, StepTrees

_MOST_PROCESSES = 4096  # of one job, so that a fork bomb cannot make us its like
_MOST_ENDED = 256
_INHERITED = ("cpu_time_s", "page_faults", "io_bytes")  # a parent takes these over
_WIDEST_GUESS = 4  # how far the waits of first threads are taken to stand for the others'


class JobMeter:
    def __init__(self, now_s: float, probe: Probe | None) -> None:
        self.began_s = self.seen_s = now_s  # since boot
        self.totals: dict[str, float] = {"cpu_time_s": 0.0, "page_faults": 0.0}
        self.resident_mib = self._peak_mib = 0.0
        self._processes: dict[int, Process] = {}
        self._banked = dict.fromkeys(_INHERITED, 0.0)
        self._probe = probe

    def update(self, now_s: float, group: JobGroup) -> None:
        # In order of pid, which is mostly parents first: a child that ends now counts once.
        read = ((pid, read_process(pid)) for pid in group.pids[:_MOST_PROCESSES])
        live = {pid: process for pid, process in read if process}
        kept = {
            pid: old
            for pid, old in self._processes.items()
            if pid in live and live[pid].start_s == old.start_s
        }
        self._bank(kept)
        cpu_before_s = self.totals["cpu_time_s"]
        for name in _INHERITED:
            known = [value for p in live.values() if (value := getattr(p, name)) is not None]
            if known:
                self._raise(name, self._banked[name] + sum(known))
        self._raise("cpu_time_s", group.cpu_time_s or 0)
        self._add_waits(live, kept, self.totals["cpu_time_s"] - cpu_before_s)
        self.resident_mib = group.resident_mib or sum(p.resident_mib for p in live.values())
        self._peak_mib = max(self._peak_mib, self.resident_mib)
        self._processes = live
        if live:
            self.began_s = min(self.began_s, *(process.start_s for process in live.values()))
            self.seen_s = now_s

    @property
    def is_running(self) -> bool:
        return bool(self._processes)

    def usage(self, raw_id: int, now_s: float) -> JobUsage:
        def total(name: str) -> float | None:
            return round(self.totals[name], 2) if name in self.totals else None

        return JobUsage(
            raw_id,
            age_s=round(now_s - self.seen_s, 2),
            span_s=round(self.seen_s - self.began_s, 2),
            cpu_time_s=total("cpu_time_s") or 0,
            used_memory_mib=round(self._peak_mib, 1),
            io_bytes=total("io_bytes"),
            cpu_wait_s=total("cpu_wait_s"),
            page_faults=total("page_faults") or 0,
            cache_misses=total("cache_misses"),
        )

    def _raise(self, name: str, total: float) -> None:
        self.totals[name] = max(self.totals.get(name, 0.0), total)

    def _bank(self, kept: Mapping[int, Process]) -> None:
        """Keep the totals of the ended processes that have left no ancestor to carry them."""
        for pid in self._processes.keys() - kept.keys():
            line, ancestor = set(), pid
            while ancestor in self._processes and ancestor not in kept and ancestor not in line:
                line.add(ancestor)
                ancestor = self._processes[ancestor].parent
            if ancestor not in kept:
                for name in _INHERITED:
                    self._banked[name] += getattr(self._processes[pid], name) or 0

    def _add_waits(
        self, live: Mapping[int, Process], kept: Mapping[int, Process], cpu_s: float
    ) -> None:
        ran_s = {pid: p.ran_s - (kept[pid].ran_s if pid in kept else 0) for pid, p in live.items()}
        waits_s = [
            p.waited_s - ((kept[pid].waited_s or 0) if pid in kept else 0)
            for pid, p in live.items()
            if p.waited_s is not None
        ]
        if waits_s:
            guess = min(_WIDEST_GUESS, max(1.0, cpu_s / max(sum(ran_s.values()), 1e-9)))
            self._raise("cpu_wait_s", self.totals.get("cpu_wait_s", 0) + guess * sum(waits_s))
        if self._probe:
            self._probe.follow(max(ran_s, key=ran_s.__getitem__, default=0))
            if (rate := self._probe.per_cpu_s) is not None:
                self.totals["cache_misses"] = rate * self.totals["cpu_time_s"]


class Jobs:
    """The running jobs, and the latest that have ended."""

    def __init__(self, cgroup_root: Path, own: OwnJobs | None, *, count_misses: bool) -> None:
        self._root, self._node = cgroup_root, own.node if own else None
        self._trees, self._count_misses = StepTrees(own), count_misses
        self._meters: dict[int, JobMeter] = {}
        self.totals: Counter[str] = Counter()  # over every job so far

    def update(self, now_s: float) -> None:
        trees = self._trees.pids_by_job()
        groups = {job: JobGroup(pids, None, None) for job, pids in trees.items()}
        groups |= {job: g for job, g in job_groups(self._root, self._node).items() if g.pids}
        for job in groups.keys() - self._meters.keys():
            probe = Probe("cache_misses") if self._count_misses else None
            self._meters[job] = JobMeter(now_s, probe)
        for job, meter in self._meters.items():
            if job in groups or meter.is_running:
                self.totals.subtract(meter.totals)
                meter.update(now_s, groups.get(job, JobGroup([], None, None)))
                self.totals.update(meter.totals)
        ended = [job for job in self._latest_first() if not self._meters[job].is_running]
        for place, job in enumerate(ended):
            if place >= _MOST_ENDED or now_s - self._meters[job].seen_s > LONGEST_REACH_S:
                del self._meters[job]

    @property
    def resident_mib(self) -> float:
        return sum(meter.resident_mib for meter in self._meters.values())

    def usage(self, now_s: float, reach_s: float) -> tuple[JobUsage, ...]:
        """Return the jobs that were seen in the last `reach_s`."""
        every = (self._meters[job].usage(job, now_s) for job in self._latest_first()[:MAX_JOBS])
        return tuple(usage for usage in every if usage.age_s <= reach_s)

    def _latest_first(self) -> list[int]:
        return sorted(self._meters, key=lambda job: -self._meters[job].seen_s)
