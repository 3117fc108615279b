"""ROA-CONS as an advisor: search for an order, express it as factors, and put it to selection."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.cost import Goal, total_cost
from slurm_advisor.advise.ordering.factors import are_allowed, ceilings_of, factors_for, order_under
from slurm_advisor.advise.ordering.precedence import legalize, set_barriers
from slurm_advisor.advise.ordering.raccoon import Raccoon, search
from slurm_advisor.advise.ordering.selection import Measures, measure, selection_weight
from slurm_advisor.advise.ordering.window import Weighing, choose_window, weigh
from slurm_advisor.compiled import Floats, Ints, Table, inner, kernel, leaf, variable
from slurm_advisor.model.settings import OrderSettings
from slurm_advisor.scheduler.backfill_plan import BackfillPlan
from slurm_advisor.scheduler.forecast import Forecaster, forecast, make_forecaster
from slurm_advisor.scheduler.sorting import filled, ranking, rows_of
from slurm_advisor.scheduler.tables import NEVER, Queue


class Recipe(NamedTuple):
    """Constants of the method, the same for every site."""

    goal: Goal = Goal(wait_curve=1 / 86_400, late_curve=1 / 14_400)
    weighing: Weighing = Weighing()
    least_gain: float = 0.002  # of the cost still to come, to replace advice that stands
    fairness_floor: float = 1.0  # for each user; see `selection_weight`


RECIPE = Recipe()
_SHORT_WINDOW = 7


class Bounds(NamedTuple):
    """`OrderSettings`, as a kernel can take them."""

    boosted_jobs: int
    delay_s: int
    window_jobs: int
    user_jobs: int
    forecast_jobs: int
    evaluations: int
    site_factor: int
    fair_share_gap: float


def bounds_of(settings: OrderSettings) -> Bounds:
    return Bounds(
        settings.max_boosted_jobs,
        settings.max_delay_s,
        min(settings.window_jobs, max(1, settings.max_boosted_jobs)),
        settings.user_jobs,
        settings.forecast_jobs,
        settings.evaluations,
        settings.max_site_factor,
        float(settings.max_fair_share_gap),
    )


class OrderForecast(NamedTuple):
    """One way to run the queue. Its arrays go by `Decision.jobs`."""

    factors: Ints
    order: Ints
    starts_s: Ints
    measures: Measures
    cost: float


class Decision(NamedTuple):
    ranks: Ints  # of the planned jobs, in Queue.pending
    jobs: Table  # their rows, with `due_s` brought up to date
    own: OrderForecast  # Slurm's order
    advised: OrderForecast  # `own` again where nothing better passed
    weight: float  # by which it passed


@kernel
def reorder(queue: Queue, bounds: Bounds, recipe: Recipe, places: Floats, seed: int) -> Decision:
    """Choose site factors for a queue that has a job pending and run times predicted.

    `places` propose an order, from 1. With none, the Raccoon search finds one.
    """
    now_s, options, overlap = queue.now_s, queue.machine.options, queue.machine.overlap
    keys = weigh(queue, recipe.weighing, recipe.goal, bounds.delay_s)
    keys = places if len(places) else keys
    set_barriers(queue.pending, options, overlap, now_s, bounds.fair_share_gap)
    ranks, jobs, starts = _survey(queue.pending, keys, len(queue.users), bounds)
    forecaster = make_forecaster(queue, jobs)
    own = outcome_under(forecaster, queue, jobs, filled(len(jobs), variable(0)), recipe.goal)
    in_force = np.empty(len(jobs), np.int64)
    for index in range(len(jobs)):
        jobs[index].due_s = min(jobs[index].due_s, own.starts_s[index])
        in_force[index] = jobs[index].factor

    if len(places):
        order = _as_proposed(jobs, starts[0])
    else:
        raccoon, plan = raccoon_for(len(starts[0]), bounds.evaluations), forecaster.plan
        search(forecaster.timeline, plan, jobs, starts, recipe.goal, raccoon, now_s, seed)
        order = _for_slurm(jobs, plan)
    ceilings = ceilings_of(
        jobs, queue.pending, options, overlap, bounds.site_factor, bounds.fair_share_gap
    )
    found = factors_for(jobs, order, ceilings, options, overlap)

    advised, passed_by, bar = own, 0.0, own.cost
    still_to_come = own.cost - total_cost(jobs, filled(len(jobs), now_s), recipe.goal)
    floor = recipe.fairness_floor * _active_users(queue.users)
    # Advice that stands goes first, and gives way only to a clearly better one.
    for factors in (in_force, found):
        if are_allowed(jobs, factors, ceilings, options, overlap, bounds.boosted_jobs, now_s):
            outcome = outcome_under(forecaster, queue, jobs, factors, recipe.goal)
            weight = selection_weight(own.measures, outcome.measures, floor)
            if outcome.cost < bar and weight > 0:
                advised, passed_by = outcome, weight
                bar = outcome.cost - recipe.least_gain * still_to_come
        if _are_equal(in_force, found):
            break
    return Decision(ranks, jobs, own, advised, passed_by)


@kernel
def _survey(
    pending: Table, keys: Floats, users: int, bounds: Bounds
) -> tuple[Ints, Table, tuple[Ints, Ints]]:
    """Return the ranks and rows of the jobs to forecast, and the search's two starting orders."""
    in_window = choose_window(pending, keys, users, bounds.window_jobs, bounds.user_jobs)
    ranks, planned_up_to = np.empty(len(pending), np.int64), np.empty(len(pending), np.int64)
    window, window_keys = np.empty(bounds.window_jobs, np.int64), np.empty(bounds.window_jobs)
    planned = searched = 0
    for rank in range(len(pending)):
        if in_window[rank]:
            window[searched], window_keys[searched] = planned, keys[rank]
            searched += 1
        if in_window[rank] or pending[rank].factor or rank < bounds.forecast_jobs:
            ranks[planned] = rank
            planned += 1
        planned_up_to[rank] = planned - 1
    jobs = rows_of(pending, ranks[:planned])
    for job in jobs:
        job.barrier = planned_up_to[job.barrier] if job.barrier >= 0 else -1
    by_merit = ranking(window_keys[:searched])
    for position in range(searched):
        by_merit[position] = window[by_merit[position]]
    return ranks[:planned], jobs, (by_merit, window[:searched])


@leaf
def raccoon_for(window: int, evaluations: int) -> Raccoon:
    """Up to seven jobs are cheap to plan, so they get what it takes to find their best order."""
    budget = evaluations
    if window <= _SHORT_WINDOW and evaluations:
        orders = 1
        for count in range(2, window + 1):
            orders *= count
        budget = min(max(evaluations, 8 * window * window), 2 * orders - 2)
    return Raccoon(budget, variable(3), variable(1), variable(8))


@inner
def _are_equal(some: Ints, others: Ints) -> bool:
    differences = 0
    for index in range(len(some)):
        differences += some[index] != others[index]
    return differences == 0


@kernel
def _for_slurm(jobs: Table, plan: BackfillPlan) -> Ints:
    """Order all `jobs`: the planned ones by their starts, then the rest as Slurm has them.

    With those that start now on top, Slurm starts them even where their time limits forbid the
    backfill. Jobs that start together keep their order, which spares factors.
    """
    places = np.empty(len(jobs))
    for index in range(len(jobs)):
        places[index] = NEVER
    for slot in plan.slots[: plan.size[0]]:
        places[slot.job] = slot.start_s
    order = ranking(places)
    legalize(jobs, order)
    return order


@kernel
def _as_proposed(jobs: Table, window: Ints) -> Ints:
    places = np.empty(len(jobs))
    for index in range(len(jobs)):
        places[index] = NEVER
    for place in range(len(window)):
        places[window[place]] = place
    order = ranking(places)
    legalize(jobs, order)
    return order


@kernel
def outcome_under(
    forecaster: Forecaster, queue: Queue, jobs: Table, factors: Ints, goal: Goal
) -> OrderForecast:
    order = order_under(jobs, factors)
    _swap_factors(jobs, factors)
    starts_s = forecast(forecaster, jobs, order, queue.rules, queue.now_s)
    _swap_factors(jobs, factors)
    measures = measure(jobs, starts_s, queue.users, np.empty((len(queue.users), 2)))
    return OrderForecast(factors, order, starts_s, measures, total_cost(jobs, starts_s, goal))


@inner
def _swap_factors(jobs: Table, factors: Ints) -> None:
    for index in range(len(jobs)):
        jobs[index].factor, factors[index] = factors[index], jobs[index].factor


@inner
def _active_users(users: Table) -> int:
    count = 1
    for user in users:
        count += user.used_cpu_s > 0
    return count
