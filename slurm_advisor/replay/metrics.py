"""Measure one run of one policy."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.selection import fairness_factor
from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.model.codes import codes_of
from slurm_advisor.replay.groups import Groups, grouped
from slurm_advisor.replay.policies import Schedule
from slurm_advisor.scheduler.tables import GPUS
from slurm_advisor.scheduler.workload import Workload

SLOWDOWN_BOUND_S = 10
WIDEST_SHARE = 0.05
# The least value in each band.
WIDTH_BANDS = (1, 2, 9, 33, 129, 513, 4097)
LENGTH_BANDS_S = (0, 60, 600, 3600, 6 * 3600, 86_400)
BAND_MEASURES = ("mean_wait_s", "p99_wait_s", "max_wait_s", "mean_bounded_slowdown")


class Band(NamedTuple):
    least: int
    below: int | None
    jobs: int
    measures: dict[str, float]


class Score(NamedTuple):
    measures: dict[str, float]
    by_width: list[Band]  # only the bands that hold jobs
    by_length: list[Band]
    user_waits_s: Floats  # means, in the order of `users_of`
    groups: Groups


class Users(NamedTuple):
    """User names, whatever accounts they ran under."""

    names: list[str]
    of_job: Ints
    jobs: Ints
    cpu_s: Floats


def users_of(workload: Workload) -> Users:
    codes, names = codes_of(name for name, _ in workload.users)
    present, of_job = np.unique(codes[workload.jobs["user"]], return_inverse=True)
    cpu_s = np.bincount(of_job, workload.true_runs_s * workload.jobs["cpus"].astype(float))
    return Users(
        [names[code] for code in present], of_job, np.bincount(of_job), cpu_s.astype(float)
    )


def runs_of(workload: Workload, schedule: Schedule) -> Ints:
    return schedule.sharing.runs_s if schedule.sharing else workload.true_runs_s


def ends_in(workload: Workload, schedule: Schedule) -> Ints:
    return schedule.starts_s + runs_of(workload, schedule) + schedule.suspended_s


def score(workload: Workload, schedule: Schedule) -> Score:
    cpus, runs_s, users = workload.jobs["cpus"], runs_of(workload, schedule), users_of(workload)
    waits_s = schedule.waits_s
    span_s = int(ends_in(workload, schedule).max() - workload.jobs["eligible_s"].min())
    capacity = sum(node.cpus for node in workload.cluster.nodes if node.usable)
    waited_s = np.bincount(users.of_job, waits_s)
    lighter = users.cpu_s.argsort(kind="stable")[: max(1, len(users.names) // 2)]
    measures = {
        **wait_measures(waits_s),
        "mean_response_s": float((waits_s + runs_s + schedule.suspended_s).mean()),
        "mean_bounded_slowdown": _slowdown(waits_s, runs_s),
        "utilization": float((cpus.astype(float) * runs_s).sum() / (capacity * span_s)),
        "widest_mean_wait_s": _mean_of_widest(waits_s, cpus),
        "light_users_mean_wait_s": float(waited_s[lighter].sum() / users.jobs[lighter].sum()),
        "unfairness": float(fairness_factor(np.column_stack((waited_s, users.cpu_s)))),
        "unfairness_unmodified": float(np.var(waited_s / users.cpu_s) * len(users.names)),
        "preemptions": schedule.preemptions,
        "rounds": schedule.rounds,
        "writes": schedule.writes,
        **(schedule.sharing.measures if schedule.sharing else {}),
    }
    if gpus := sum(node.gpus for node in workload.cluster.nodes if node.usable):
        taken = workload.jobs["per_node"][:, GPUS] * workload.jobs["nodes"].astype(float)
        measures["gpu_utilization"] = float((taken * runs_s).sum() / (gpus * span_s))
    by_width = _bands(cpus, WIDTH_BANDS, waits_s, runs_s)
    by_length = _bands(workload.true_runs_s, LENGTH_BANDS_S, waits_s, runs_s)
    groups = grouped(workload, np.arange(len(waits_s)), waits_s)
    return Score(measures, by_width, by_length, waited_s / users.jobs, groups)


def wait_measures(waits_s: Ints) -> dict[str, float]:
    median_s, p99_s = np.percentile(waits_s, (50, 99)).tolist()
    return {
        "mean_wait_s": float(waits_s.mean()),
        "median_wait_s": median_s,
        "p99_wait_s": p99_s,
        "max_wait_s": float(waits_s.max()),
    }


def _slowdown(waits_s: Ints, runs_s: Ints) -> float:
    return float(np.maximum(1, (waits_s + runs_s) / np.maximum(runs_s, SLOWDOWN_BOUND_S)).mean())


def _mean_of_widest(waits_s: Ints, cpus: Ints) -> float:
    """Jobs as wide as the last one to get in share the places that are left equally."""
    places = int(np.ceil(WIDEST_SHARE * len(cpus)))
    last = np.partition(cpus, -places)[-places]
    wider = waits_s[cpus > last]
    return float((wider.sum() + (places - len(wider)) * waits_s[cpus == last].mean()) / places)


def _bands(values: Ints, edges: tuple[int, ...], waits_s: Ints, runs_s: Ints) -> list[Band]:
    bands, places = [], np.searchsorted(edges, values, side="right") - 1
    for place, (least, below) in enumerate(zip(edges, (*edges[1:], None), strict=True)):
        if (inside := places == place).any():
            measures = wait_measures(waits_s[inside])
            measures["mean_bounded_slowdown"] = _slowdown(waits_s[inside], runs_s[inside])
            kept = {name: measures[name] for name in BAND_MEASURES}
            bands.append(Band(least, below, int(inside.sum()), kept))
    return bands
