"""CONS-Tabu's search (Klusáček and Rudová): move a random job into a gap, and keep gains."""

import numpy as np

from slurm_advisor.advise.ordering.precedence import move
from slurm_advisor.advise.ordering.raccoon import copy_order, draw
from slurm_advisor.advise.ordering.selection import Measures, measure, selection_weight
from slurm_advisor.compiled import Floats, Ints, Table, leaf
from slurm_advisor.scheduler.backfill_plan import BackfillPlan, replan
from slurm_advisor.scheduler.timeline import Timeline

_TABU_JOBS = 10


def tabu_search(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    users: Table,
    present: Measures,
    evaluations: int,
    now_s: int,
    seed: int,
) -> None:
    """Improve on the plan that has `jobs` in the order of their rows, and leave the best booked."""
    scratch = np.empty((4, len(jobs)), np.int64), np.empty((len(users), 2))
    _search(timeline, plan, jobs, users, present, *scratch, evaluations, now_s, seed)


@leaf
def _search(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    users: Table,
    present: Measures,
    scratch: Ints,
    totals: Floats,
    evaluations: int,
    now_s: int,
    seed: int,
) -> None:
    best, candidate, starts_s, tabu_until = scratch[0], scratch[1], scratch[2], scratch[3]
    np.random.seed(seed)
    for index in range(len(jobs)):
        best[index], tabu_until[index] = index, 0
    for evaluation in range(evaluations):
        position = draw(len(jobs))
        while tabu_until[best[position]] > evaluation:
            position = draw(len(jobs))
        tabu_until[best[position]] = evaluation + 1 + min(_TABU_JOBS, len(jobs) // 2)
        # Planned last, the job takes the first gap that is left once the others have closed up.
        copy_order(best, candidate)
        move(candidate, position, len(jobs) - 1)
        replan(timeline, plan, jobs, candidate, now_s)
        if read_starts(plan, jobs, starts_s):
            proposed = measure(jobs, starts_s, users, totals)
            if selection_weight(present, proposed) > 0:
                present = proposed
                copy_order(candidate, best)
    replan(timeline, plan, jobs, best, now_s)


@leaf
def read_starts(plan: BackfillPlan, jobs: Table, starts_s: Ints) -> bool:
    """Fill in each job's planned start, and return whether none is past its `due_s`."""
    in_time = True
    for slot in plan.slots[: len(jobs)]:
        starts_s[slot.job] = slot.start_s
        in_time &= slot.start_s <= jobs[slot.job].due_s
    return in_time
