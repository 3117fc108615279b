"""SPSLAM and its paper's baselines, which choose a task's host once its parents have finished.

See docs/reference/workflows.md.
"""

import heapq
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Floats
from slurm_advisor.errors import InputError
from slurm_advisor.workflows.evaluator import EARLIEST, new_state, place
from slurm_advisor.workflows.measures import cost
from slurm_advisor.workflows.problem import (
    Budget,
    Options,
    Problem,
    Result,
    TaskSchedule,
    schedule_of,
)
from slurm_advisor.workflows.spslam_load import (
    RESOURCES,
    HostUse,
    capacities,
    demands,
    fuzzy_classes,
    hard_classes,
    load_balance,
    usage_of,
)

_FLEETS = 12  # sizes tried for a deadline


class Load(NamedTuple):
    """By host, at the moment that a task becomes ready."""

    active: Floats  # tasks running or queued
    free_s: Floats  # when the last of those finishes; for an idle host, now
    given: Floats  # tasks so far, finished or not
    given_s: Floats  # by host and resource: their demand


# Scores by host for a task. The lowest wins, and each further score breaks the ties left.
Rule = Callable[[int, Load], tuple[Floats, ...]]


def spslam(problem: Problem, seed: int, budget: Budget, options: Options) -> Result:
    return _staggered(problem, fuzzy_classes(demands(problem), seed).tolist(), options)


def mipsm(problem: Problem, seed: int, budget: Budget, options: Options) -> Result:
    return _staggered(problem, hard_classes(demands(problem)).tolist(), options)


def least_connections(problem: Problem, seed: int, budget: Budget, options: Options) -> Result:
    """Ties fall by lot."""
    rng = np.random.default_rng(seed)
    return planned(problem, lambda _, load: (load.active, rng.random(len(load.active))), options)


def fctlbs(problem: Problem, seed: int, budget: Budget, options: Options) -> Result:
    """The hosts of a task's class take turns, in proportion to their capacity."""
    classes, capacity = fuzzy_classes(demands(problem), seed), capacities(problem)
    host_classes = fuzzy_classes(capacity, seed)

    def rule(task: int, load: Load) -> tuple[Floats, ...]:
        return 1.0 * (host_classes != classes[task]), (load.given + 1) / capacity[:, classes[task]]

    return planned(problem, rule, options)


def lightest(classes: list[int]) -> Rule:
    """Of the hosts that are free, or else free first, the least used in the task's resource."""
    return lambda task, load: (load.free_s, load.given_s[:, classes[task]])


def success_rate(schedule: TaskSchedule, deadline_s: float) -> float:
    """Equation (13): the share of tasks that finish by the deadline."""
    return float((schedule.finish <= deadline_s).mean())


def planned(problem: Problem, rule: Rule, options: Options) -> Result:
    """With a deadline, keep the cheapest of the plans that meet it, or else that come nearest."""
    usage, figures = usage_of(problem), {}
    if "deadline" in options:
        deadline_s = _seconds(options["deadline"])
        schedule = cheapest_in_time(problem, fleet_plans(problem, rule), deadline_s)
        figures = {"deadline_s": deadline_s, "success_rate": success_rate(schedule, deadline_s)}
    else:
        schedule = _dispatch(problem, usage, rule, problem.eligible)
    return Result(schedule, {"load_variance": load_balance(usage, schedule), **figures})


def fleet_plans(problem: Problem, rule: Rule) -> list[TaskSchedule]:
    """Plan on all the hosts, then on fewer and fewer of those that give most for their price."""
    usage, speed = usage_of(problem), capacities(problem)[:, 0]
    by_value = np.lexsort((-speed, problem.of_hosts("price_per_hour") / speed))
    plans = []
    for size in np.unique(np.geomspace(1, len(speed), _FLEETS).round().astype(int))[::-1]:
        allowed = problem.eligible & np.isin(np.arange(len(speed)), by_value[:size])
        stranded = ~allowed.any(axis=1)
        allowed[stranded] = problem.eligible[stranded]
        plans.append(_dispatch(problem, usage, rule, allowed))
    return plans


def cheapest_in_time(
    problem: Problem, plans: list[TaskSchedule], deadline_s: float
) -> TaskSchedule:
    return min(
        plans,
        key=lambda plan: (-success_rate(plan, deadline_s), cost(problem, plan), plan.makespan),
    )


def _staggered(problem: Problem, classes: list[int], options: Options) -> Result:
    result = planned(problem, lightest(classes), options)
    counts = {f"{name}_bound_tasks": classes.count(at) for at, name in enumerate(RESOURCES)}
    return Result(result.schedule, {**result.figures, **counts})


def _dispatch(problem: Problem, usage: HostUse, rule: Rule, allowed: Flags) -> TaskSchedule:
    """Follow the run from finish to finish. Of the hosts that tie, the earliest finish wins."""
    arrays = problem.arrays._replace(time_s=np.where(allowed, problem.arrays.time_s, np.inf))
    state, waiting = new_state(arrays), np.diff(arrays.parent_at)
    active, free_s, given = np.zeros((3, len(problem.server)))
    load = Load(active, free_s, given, np.zeros_like(usage.capacity))
    ready = np.flatnonzero(waiting == 0).tolist()
    running: list[tuple[float, int]] = []
    while ready or running:
        for task in ready:
            time_s = arrays.time_s[task]
            for scores in rule(task, load):
                time_s[scores > scores[time_s < np.inf].min()] = np.inf
            heapq.heappush(running, (place(arrays, state, task, EARLIEST), task))
            host = state.host[task]
            free_s[host] = max(free_s[host], state.finish[task])
            active[host] += 1
            given[host] += 1
            load.given_s[host] += usage.seconds(task, host)
        now_s, ready = running[0][0], []
        np.maximum(free_s, now_s, out=free_s)
        while running and running[0][0] == now_s:
            task = heapq.heappop(running)[1]
            active[state.host[task]] -= 1
            children = arrays.children[arrays.child_at[task] : arrays.child_at[task + 1]]
            waiting[children] -= 1
            ready += children[waiting[children] == 0].tolist()
    return schedule_of(state)


def _seconds(given: str) -> float:
    try:
        if 0 < (seconds := float(given)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise InputError(f"--option deadline: {given[:40]!r} is not a number of seconds above 0")
