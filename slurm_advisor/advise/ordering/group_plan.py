"""ROA-CONS on one window: the score's order, a search from it, and the selection between them."""

from math import exp
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.bounds import Bounds
from slurm_advisor.advise.ordering.cost import Goal, plan_cost
from slurm_advisor.advise.ordering.raccoon import Raccoon, search, spell_out
from slurm_advisor.advise.ordering.selection import Measures, measure, selection_weight
from slurm_advisor.advise.ordering.window import Window
from slurm_advisor.compiled import Ints, Table, inner, kernel, variable
from slurm_advisor.model.score import Planning
from slurm_advisor.scheduler.backfill_plan import BackfillPlan
from slurm_advisor.scheduler.fit import find_start
from slurm_advisor.scheduler.sorting import ranking
from slurm_advisor.scheduler.tables import NEVER, Queue
from slurm_advisor.scheduler.timeline import Timeline

_ROUNDING = 1e-6


class Planned(NamedTuple):
    order: Ints  # of the window's entries
    stands: bool  # the order in force is nearly as good, and is the one that is left booked


@kernel
def plan_window(
    queue: Queue,
    timeline: Timeline,
    plan: BackfillPlan,
    window: Window,
    planning: Planning,
    bounds: Bounds,
    seed: int,
) -> Planned:
    jobs, copies, order, _ = window
    now_s, rows = queue.now_s, np.empty(len(window.jobs), np.int64)
    # Running jobs can end at any time, so the cost fades only from the first start.
    goal = Goal(_first_start_s(timeline, window, now_s), 3600 * exp(planning.log_fade), 0.0)
    in_force = _in_force(jobs)
    bar = plan_cost(timeline, plan, jobs, in_force, goal, now_s)
    bar -= _least_gain(jobs, bar, goal, planning)
    spell_out(order, copies, rows)
    cost = plan_cost(timeline, plan, jobs, rows, goal, now_s)
    # The search earns its time where a job can start, or factors are to be written anyway.
    if bar > 0 and (goal.from_s == now_s or cost < bar) and len(order) > 1 and bounds.evaluations:
        fixed = _measures(plan, jobs, queue.users)
        raccoon = raccoon_for(len(order), bounds.evaluations)
        flexible = search(timeline, plan, jobs, copies, order, goal, raccoon, now_s, seed)
        floor = float(_active_users(queue.users))
        gain = selection_weight(fixed, _measures(plan, jobs, queue.users), floor)
        order = flexible if gain > 0 or not bounds.selects else order
        spell_out(order, copies, rows)
        cost = plan_cost(timeline, plan, jobs, rows, goal, now_s)
    if cost >= bar:
        plan_cost(timeline, plan, jobs, in_force, goal, now_s)
    return Planned(order, cost >= bar)


@inner
def raccoon_for(entries: int, evaluations: int) -> Raccoon:
    orders = 1
    for count in range(2, min(entries, 12) + 1):
        orders *= count
    return Raccoon(min(evaluations, 2 * orders - 2), variable(3), variable(1), variable(8))


@inner
def _first_start_s(timeline: Timeline, window: Window, now_s: int) -> int:
    first_s = NEVER
    for row in window.fixed:
        if first_s > now_s:
            job = window.jobs[row]
            first_s = min(first_s, find_start(timeline, job, now_s, first_s - 1, job.run_s)[0])
    return first_s


@kernel
def _in_force(jobs: Table) -> Ints:
    """Return the rows in the order that Slurm has now, but with the overdue in front."""
    keys = np.empty(len(jobs))
    for row in range(len(jobs)):
        job = jobs[row]
        keys[row] = -(job.tier * 2.0**34 + (job.overdue_by_s > 0) * 2.0**33)
        keys[row] -= job.priority + job.factor
    return ranking(keys)


@inner
def _least_gain(jobs: Table, cost: float, goal: Goal, planning: Planning) -> float:
    """Where most jobs are far off, their cost has faded and no order can change it."""
    most = 0.0
    for job in jobs:
        most += job.weight * goal.fade_s
    return exp(planning.log_least_gain) * min(cost, most - cost) + _ROUNDING


@kernel
def _measures(plan: BackfillPlan, jobs: Table, users: Table) -> Measures:
    starts_s = np.empty(len(jobs), np.int64)
    for slot in plan.slots[: len(jobs)]:
        starts_s[slot.job] = slot.start_s
    return measure(jobs, starts_s, users, np.empty((len(users), 2)))


@inner
def _active_users(users: Table) -> int:
    count = 1
    for user in users:
        count += user.used_cpu_s > 0
    return count
