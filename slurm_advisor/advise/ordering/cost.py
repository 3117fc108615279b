"""What a plan costs. The search lowers this; the paper's selection has the last word."""

from math import expm1
from typing import NamedTuple

from slurm_advisor.compiled import Ints, Row, Table, leaf
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, replan
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.timeline import Timeline


class Goal(NamedTuple):
    """With no fading and weights of 1, this is the paper's mean response."""

    from_s: int
    fade_s: float  # a plan in which no job arrives says little of the far future
    late_curve: float  # per second squared past a job's `due_s`


@leaf
def job_cost(job: Row, start_s: int, goal: Goal) -> float:
    if start_s == NEVER:
        return 0.0  # in every order alike
    late_s = float(max(0, start_s - job.due_s))
    cost: float = -job.weight * goal.fade_s * expm1((goal.from_s - start_s) / goal.fade_s)
    return cost + late_s * late_s * goal.late_curve


@leaf
def plan_cost(
    timeline: Timeline, plan: BackfillPlan, jobs: Table, order: Ints, goal: Goal, now_s: int
) -> float:
    """Book the jobs in this order, and leave them booked."""
    replan(timeline, plan, jobs, order, now_s)
    cost = 0.0
    for slot in plan.slots[: len(order)]:
        cost += job_cost(jobs[slot.job], slot.start_s, goal)
    return cost
