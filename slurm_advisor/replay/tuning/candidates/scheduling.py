"""Other settings of backfill and of priority. None turns fair-share off."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from shlex import quote

import numpy as np

from slurm_advisor.formats.cluster_file.overrides import slurm_value
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.replay.tuning.change import Change, Choice, Kind, conf_lines, conf_undo, shell
from slurm_advisor.replay.tuning.diagnosis import Diagnosis
from slurm_advisor.replay.tuning.today import Today
from slurm_advisor.scheduler.workload import Workload

# The model's passes take no time, so values that would load a real controller are left out.
_BACKFILL = {
    "bf_window": (2880, 1440, 5760, 10_080, 20_160),
    "bf_max_job_test": (500, 1000, 2000, 100),
    "bf_max_job_user": (0, 5, 20, 50),
    "bf_resolution": (60, 300, 600),
    "bf_interval": (30, 60),
    "bf_min_age_reserve": (0, 600, 3600),
    "bf_job_part_count_reserve": (0, 10, 50),
}
_WITH_ARRAYS = {"bf_max_job_array_resv": (5, 20, 100)}
_WITH_PARTITIONS = {"bf_max_job_part": (0, 100), "bf_max_job_user_part": (0, 20)}
_MAIN = {"default_queue_depth": (100, 500), "sched_interval": (60,)}
_DAYS = ("1-00:00:00", "3-00:00:00", "7-00:00:00", "14-00:00:00")
_LEAST_SCALE = 10_000
_MOST_WEIGHT = 100_000_000  # leaves room for site factors in a 32-bit priority
_ACCRUING_JOBS = 10
_ASSUMED = "Today's value is our guess. Check it, and keep the other items of your own line."
_WATCH = "The model's passes take no time, so watch sdiag afterwards."


def scheduling_changes(diagnosis: Diagnosis) -> list[Change]:
    """Every key gets a turn before any gets a second, so that a small budget skips none."""
    today = diagnosis.today
    if not diagnosis.is_short_of_nodes:
        return []
    cluster, groups, ample = today.cluster, [], _ample(today)
    for settings in _slurm_changes(cluster.scheduler, today.subject.workload):
        group = []
        for keys in settings:
            was = {key: slurm_value(cluster.scheduler, key) for key, _ in keys}
            key, value = keys[0]
            if was == dict(keys) or (key in ample and min(int(was[key]), int(value)) >= ample[key]):
                continue
            kind: Kind = "priority" if key.startswith("Priority") else "backfill"
            title = "Change " + " and ".join(f"{k} from {was[k]} to {new}" for k, new in keys)
            note = _WATCH * (kind == "backfill") if today.given.config else _ASSUMED
            lines, undo = conf_lines(cluster, keys), conf_undo(cluster, keys)
            family = kind if kind == "priority" else key
            is_longer = key == "bf_window" and int(value) > int(was[key])
            group.append(Change(kind, family, title, Choice(keys), lines, undo, note, 0, is_longer))
        groups.append(group)
    groups.append(list(_of_accrual(diagnosis)))
    return [each for each in chain.from_iterable(zip_longest(*groups)) if each is not None]


def _ample(today: Today) -> dict[str, int]:
    """Return the values above which a setting binds nothing on this history."""
    starts_s, waits_s = today.schedule.starts_s, today.schedule.waits_s
    arrivals_s = np.sort(starts_s - waits_s)
    queue = int((np.arange(len(waits_s)) + 1 - np.sort(starts_s).searchsorted(arrivals_s)).max())
    ahead_s = int(waits_s.max() + today.subject.workload.jobs["limit_s"].max())
    return {"bf_window": ahead_s // 60, "bf_max_job_test": 2 * queue, "default_queue_depth": queue}


def _of_accrual(diagnosis: Diagnosis) -> Iterator[Change]:
    """Keep one user's flood from gaining age all at once."""
    cluster, used = diagnosis.today.given, set(diagnosis.jobs["qos"])
    names = [q.name for q in cluster.qos if q.name in used and q.per_user.jobs_accrue is None]
    if names and cluster.scheduler.enforces_limits and cluster.scheduler.weight_age:
        forth, back = (
            f"sacctmgr -i modify qos {quote(','.join(names))} set MaxJobsAccruePerUser={most}"
            for most in (_ACCRUING_JOBS, -1)
        )
        title = f"Let only {_ACCRUING_JOBS} jobs of each user gain age"
        yield Change("priority", "priority", title, Choice((), (forth,)), shell(forth), shell(back))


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
                f"{n}={max(-_MOST_WEIGHT, min(round(w * factor), _MOST_WEIGHT))}"
                for n, w in scheduler.weight_tres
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
