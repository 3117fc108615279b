"""How many GPUs each owner held, and how many of them stood idle."""

import numpy as np

from slurm_advisor.analysis.fairness.jobs import Names, PeriodRuns, ratio
from slurm_advisor.compiled import Floats

IDLE = 0.05  # a run whose GPUs were used less than this held them idle


def gpu_use(jobs: PeriodRuns, owners: Names) -> dict[str, Floats]:
    history, chosen, held_h = jobs.history, jobs.chosen, jobs.ran_s * jobs.gpus / 3600
    unknown = np.where(owners.total(chosen & ~history["gpus_known"]) > 0, np.nan, 0)
    on_gpus = chosen & (held_h > 0)
    utilization = history["gpu_utilization"].copy()
    measured = on_gpus & ~np.isnan(utilization)
    measured_h = owners.total(measured, held_h)
    idle_h = owners.total(measured & (utilization < IDLE), held_h)
    each_mib = ratio(history["used_gpu_memory_mib"], jobs.gpus)
    sized = on_gpus & ~np.isnan(each_mib)
    return {
        "gpu_hours": owners.total(chosen, held_h) + unknown,
        "shard_hours": owners.total(chosen, jobs.ran_s * history["shards"] / 3600) + unknown,
        "measured_gpu_hours": measured_h + unknown,
        "idle_gpu_hours": np.where(measured_h > 0, idle_h, np.nan),
        "gpu_utilization": ratio(owners.total(measured, held_h * utilization), measured_h),
        "gpu_memory_mib": ratio(
            owners.total(sized, held_h * each_mib), owners.total(sized, held_h)
        ),
    }
