"""The single changes that a search may make and combine."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from slurm_advisor.formats.overrides import config_value, slurm_value
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.tuning.trials import Choice
from slurm_advisor.scheduler.workload import Workload

# The model's passes take no time, so values that would load a real controller are left out.
_BACKFILL = {
    "bf_window": (1440, 2880, 5760, 10_080, 20_160),
    "bf_max_job_test": (100, 500, 1000, 2000),
    "bf_max_job_user": (0, 5, 20, 50),
    "bf_resolution": (60, 300, 600),
    "bf_interval": (30, 60),
    "bf_min_age_reserve": (0, 600, 3600),
    "bf_job_part_count_reserve": (0, 10, 50),
}
_WITH_ARRAYS = {"bf_max_job_array_resv": (5, 20, 100)}
_WITH_PARTITIONS = {"bf_max_job_part": (0, 100), "bf_max_job_user_part": (0, 20)}
_MAIN = {"default_queue_depth": (100, 500), "sched_interval": (60,)}
_OURS = {
    "order.max_extra_wait_s": (12 * 3600, 24 * 3600, 48 * 3600),
    "order.window_jobs": (32, 64, 100),
    "order.user_jobs": (8, 32, 64),
}
_DAYS = ("1-00:00:00", "3-00:00:00", "7-00:00:00", "14-00:00:00")
_LEAST_SCALE = 10_000
_MOST_WEIGHT = 100_000_000  # leaves room for site factors in a 32-bit priority


def slurm_moves(workload: Workload, rng: np.random.Generator) -> list[Choice]:
    scheduler = site_scheduler(workload)
    groups = [
        [
            Choice(slurm=change)
            for change in changes
            if any(slurm_value(scheduler, key) != value for key, value in change)
        ]
        for changes in _slurm_changes(scheduler, workload)
    ]
    return _in_turns(groups, rng)


def our_moves(settings: Settings, rng: np.random.Generator) -> list[Choice]:
    groups = [
        [Choice(ours=((key, value),)) for value in values if value != config_value(settings, key)]
        for key, values in _OURS.items()
    ]
    return _in_turns(groups, rng)


def _slurm_changes(
    scheduler: Scheduler, workload: Workload
) -> Iterator[list[tuple[tuple[str, str], ...]]]:
    """QOS and partition weights say whom the site favours, so they are not ours to move."""
    backfill = _BACKFILL | (_WITH_ARRAYS if workload.jobs["array"].any() else {})
    backfill |= _WITH_PARTITIONS if len(workload.cluster.partitions) > 1 else {}
    for key, values in (backfill | _MAIN if scheduler.backfill else _MAIN).items():
        yield [((key, str(value)),) for value in values]
    if not scheduler.backfill:
        yield [(("SchedulerType", "sched/backfill"),)]
    if not scheduler.multifactor:
        return
    scale = max(scheduler.weight_age, scheduler.weight_fair_share, _LEAST_SCALE)
    sizes = _weights(scale, 0.1, 0.3, 1)
    yield [(("PriorityWeightJobSize", "0"),)]
    for small in ("no", "yes"):
        same = slurm_value(scheduler, "PriorityFavorSmall") == small
        switch = () if same else (("PriorityFavorSmall", small),)
        yield [(*switch, ("PriorityWeightJobSize", size)) for size in sizes]
    if scheduler.weight_tres:  # scaled together, so that the resources keep the site's proportions
        lines = (
            ",".join(
                f"{n}={min(round(w * factor), _MOST_WEIGHT)}" for n, w in scheduler.weight_tres
            )
            for factor in (0.3, 3)
        )
        yield [(("PriorityWeightTRES", line),) for line in lines]
    if scheduler.accounting:
        ages = _weights(scheduler.weight_age or scale, 0.3, 3, 10)
        yield [(("PriorityWeightAge", weight),) for weight in ages]
        yield [(("PriorityMaxAge", days),) for days in _DAYS]
        shares = _weights(scheduler.weight_fair_share or scale // 3, 0.3, 3, 10)
        yield [(("PriorityWeightFairShare", weight),) for weight in shares]
        if scheduler.weight_fair_share and scheduler.decay_half_life_s:
            yield [(("PriorityDecayHalfLife", days),) for days in _DAYS]


def _weights(base: int, *factors: float) -> list[str]:
    rounded = (max(1, int(float(f"{base * factor:.2g}"))) for factor in factors)
    return [str(weight) for weight in rounded if weight <= _MOST_WEIGHT]


def _in_turns(groups: list[list[Choice]], rng: np.random.Generator) -> list[Choice]:
    """Every key gets a turn before any gets a second, so that a small budget skips none."""
    shuffled = ([group[at] for at in rng.permutation(len(group))] for group in groups)
    return [move for move in chain.from_iterable(zip_longest(*shuffled)) if move is not None]
