"""The Raccoon Optimization Algorithm, over orders of the queue.

Each iteration samples a reachable zone (1 or 2 moves away) and a visible one (3 to 8), and
goes to the best order found. After too many iterations with no gain it migrates beyond both.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.cost import Goal, job_cost
from slurm_advisor.advise.ordering.precedence import legalize, move
from slurm_advisor.compiled import Floats, Ints, Table, inner, kernel, leaf, variable
from slurm_advisor.scheduler.backfill_plan import (
    BackfillPlan,
    book_earliest,
    keep_common_start,
    replan,
    unbook,
)
from slurm_advisor.scheduler.fit import find_start
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.timeline import Timeline

_MIGRATION_MOVES = 12
_ROUNDING = 1e-6  # a smaller gain is an artefact of the order of a sum


class Raccoon(NamedTuple):
    evaluations: int
    reachable: int  # candidates an iteration
    visible: int
    patience: int  # the paper's MF


@kernel
def search(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    copies: Ints,
    fixed: Ints,
    goal: Goal,
    raccoon: Raccoon,
    now_s: int,
    seed: int,
) -> Ints:
    """Return the cheapest legal order found from the `fixed` one, and leave its plan booked.

    An order names only the first row of each entry, whose `copies` follow each other in `jobs`.
    """
    count, floors, rows = len(fixed), np.empty(len(jobs)), np.empty(len(jobs), np.int64)
    best, here = np.empty(count, np.int64), np.empty(count, np.int64)
    leader, candidate = np.empty(count, np.int64), np.empty(count, np.int64)
    copy_order(fixed, best)
    copy_order(fixed, here)
    np.random.seed(seed)
    _set_floors(timeline, plan, jobs, copies, fixed, floors, goal, now_s)
    spell_out(fixed, copies, rows)
    best_cost = cost = _excess_cost(timeline, plan, jobs, rows, floors, goal, now_s, np.inf)
    population = raccoon.reachable + raccoon.visible
    left, stalled = raccoon.evaluations, 0
    while left > 0 and best_cost > _ROUNDING:
        migrating = stalled >= raccoon.patience
        stalled += 1
        if migrating:
            cost = np.inf
        for member in range(min(left, 1 if migrating else population)):
            left -= 1
            copy_order(here, candidate)
            _wander(candidate, _distance(member < raccoon.reachable, migrating))
            legalize(jobs, candidate)
            spell_out(candidate, copies, rows)
            found = _excess_cost(timeline, plan, jobs, rows, floors, goal, now_s, cost)
            if found < cost - _ROUNDING:
                cost, stalled = found, 0
                copy_order(candidate, leader)
        if stalled == 0:
            copy_order(leader, here)
        if cost < best_cost - _ROUNDING:
            best_cost = cost
            copy_order(here, best)
    spell_out(best, copies, rows)
    replan(timeline, plan, jobs, rows, now_s)
    return best


@leaf
def spell_out(order: Ints, copies: Ints, rows: Ints) -> None:
    """Turn an order of entries into one of their rows."""
    count = 0
    for first in order:
        for row in range(first, first + copies[first]):
            rows[count], count = row, count + 1


@inner
def _distance(reachable: bool, migrating: bool) -> int:
    if migrating:
        return _MIGRATION_MOVES + draw(variable(2))
    return 1 + draw(variable(2)) if reachable else 3 + draw(variable(6))


@inner
def _wander(order: Ints, moves: int) -> None:
    for _ in range(moves):
        source, target = draw(len(order)), draw(len(order) - 1)
        target += target >= source
        if np.random.random() < 0.25:
            order[source], order[target] = order[target], order[source]
        else:
            move(order, source, target)


@leaf
def draw(below: int) -> int:
    return int(np.random.random() * below)


@leaf
def copy_order(source: Ints, target: Ints) -> None:
    for position in range(len(source)):
        target[position] = source[position]


@inner
def _set_floors(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    copies: Ints,
    order: Ints,
    floors: Floats,
    goal: Goal,
    now_s: int,
) -> None:
    """Work out what each job costs if it goes first, which no order can better."""
    unbook(timeline, plan, variable(0))
    for index in order:
        job = jobs[index]
        start_s, _, _ = find_start(timeline, job, now_s, variable(NEVER - 1), job.run_s)
        for row in range(index, index + copies[index]):
            floors[row] = job_cost(jobs[row], start_s, goal)


@inner
def _excess_cost(
    timeline: Timeline,
    plan: BackfillPlan,
    jobs: Table,
    order: Ints,
    floors: Floats,
    goal: Goal,
    now_s: int,
    bar: float,
) -> float:
    """Return an order's cost above the floors, giving up once that reaches `bar`."""
    kept = keep_common_start(timeline, plan, order)
    excess = 0.0
    for position in range(len(order)):
        index = order[position]
        if position >= kept:
            book_earliest(timeline, plan, jobs, index, now_s)
        excess += job_cost(jobs[index], plan.slots[position].start_s, goal) - floors[index]
        if excess >= bar:
            break
    return excess
