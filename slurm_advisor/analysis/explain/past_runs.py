"""What a user's earlier runs of a job needed. They are known by the job's name."""

import numpy as np

from slurm_advisor.analysis.explain.explanation import PastRuns
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job

_NAMELESS = ("", "wrap", "sbatch", "interactive", "bash", "sh")
_MOST_RUNS = 20  # the latest
_MARGIN = 1.25
_MEMORY_STEP_MIB = 256


def past_runs_of(job: Job, history: History) -> PastRuns | None:
    """Runs on as many CPUs go before the others, which tell little of this one."""
    if job.name in _NAMELESS:
        return None
    runs = history.where((history["user"] == job.user) & (history["name"] == job.name))
    telling = np.isin(runs["state"], np.array(["COMPLETED", "TIMEOUT", "OUT_OF_MEMORY"], object))
    runs = runs.where(telling & (runs["run_s"] >= 0))
    same_size = bool((is_alike := runs["cpus"] == job.request.cpus).any())
    runs = runs.where(is_alike) if same_size else runs
    runs = runs.where(runs["start_s"].argsort(kind="stable")[-_MOST_RUNS:])
    if not len(runs):
        return None
    runs_s = runs["run_s"][runs["state"] != "OUT_OF_MEMORY"]
    used_mib = runs["used_memory_mib"][runs["used_memory_mib"] > 0]
    return PastRuns(
        runs=len(runs),
        same_size=same_size,
        median_s=int(np.median(runs_s)) if len(runs_s) else None,
        longest_s=int(runs_s.max()) if len(runs_s) else None,
        most_memory_mib=int(np.ceil(used_mib.max())) if len(used_mib) else None,
        timed_out=int((runs["state"] == "TIMEOUT").sum()),
        out_of_memory=int((runs["state"] == "OUT_OF_MEMORY").sum()),
    )


def enough_s(past: PastRuns | None) -> int | None:
    """Return a time limit with room to spare. A run that was cut off proves none."""
    if not past or not past.same_size or past.timed_out or past.longest_s is None:
        return None
    return max(60, round(past.longest_s * _MARGIN))


def enough_mib(past: PastRuns | None, shares: int) -> int | None:
    """Return the memory, with room to spare, for each of so many nodes or CPUs."""
    if not past or not past.same_size or past.out_of_memory or past.most_memory_mib is None:
        return None
    return int(-(-past.most_memory_mib * _MARGIN / shares // _MEMORY_STEP_MIB)) * _MEMORY_STEP_MIB
