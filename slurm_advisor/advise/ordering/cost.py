"""What a plan costs. The search lowers this; the paper's selection has the last word."""

from typing import NamedTuple

from slurm_advisor.compiled import Ints, Row, Table, leaf
from slurm_advisor.scheduler.tables import NEVER


class Goal(NamedTuple):
    """With both curves at zero and weights of 1, this is the paper's mean response."""

    wait_curve: float  # per second squared of waiting: it keeps the tail down
    late_curve: float  # per second squared past a job's deadline


@leaf
def job_cost(job: Row, start_s: int, goal: Goal) -> float:
    if start_s == NEVER:
        return 0.0  # in every order alike
    wait_s, late_s = float(start_s - job.eligible_s), float(max(0, start_s - job.deadline_s))
    cost: float = wait_s * (job.weight + wait_s * goal.wait_curve)
    return cost + late_s * late_s * goal.late_curve


@leaf
def total_cost(jobs: Table, starts_s: Ints, goal: Goal) -> float:
    total = 0.0
    for index in range(len(jobs)):
        total += job_cost(jobs[index], starts_s[index], goal)
    return total


@leaf
def urgency(job: Row, now_s: int, goal: Goal) -> float:
    """Return what one more second of this job's wait costs."""
    wait_s, late_s = now_s - job.eligible_s, max(0, now_s - job.deadline_s)
    return float(job.weight + 2 * (wait_s * goal.wait_curve + late_s * goal.late_curve))
