"""ROA-CONS as an advisor: search for an order, express it as factors, and put it to selection."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.cost import Goal, total_cost
from slurm_advisor.advise.ordering.factors import (
    are_allowed,
    ceilings_of,
    factors_for,
    keep_the_front,
    order_under,
)
from slurm_advisor.advise.ordering.precedence import legalize, set_barriers
from slurm_advisor.advise.ordering.raccoon import Raccoon, search
from slurm_advisor.advise.ordering.selection import Measures, measure, selection_weight
from slurm_advisor.advise.ordering.window import (
    Weighing,
    choose_window,
    find_floods,
    find_likes,
    set_groups,
    weigh,
)
from slurm_advisor.compiled import Floats, Ints, Table, inner, kernel, leaf, variable
from slurm_advisor.model.settings import OrderSettings
from slurm_advisor.scheduler.forecast import Forecaster, forecast, make_forecaster
from slurm_advisor.scheduler.sorting import filled, ranking, rows_of
from slurm_advisor.scheduler.tables import NEVER, Queue


class Recipe(NamedTuple):
    """Constants of the method, the same for every site."""

    goal: Goal = Goal(wait_curve=1 / 129_600, late_curve=1 / 3600)
    weighing: Weighing = Weighing()
    least_gain: float = 0.0005  # of the cost still to come, to replace advice that stands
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
    set_barriers(queue.pending, options, overlap, bounds.fair_share_gap)
    groups = set_groups(queue.pending, options, overlap)
    like_size = len(keys) if len(places) else recipe.weighing.like_jobs
    ranks, jobs, windows = _survey(queue.pending, keys, len(queue.users), groups, like_size, bounds)
    forecaster = make_forecaster(queue, jobs)
    own = outcome_under(forecaster, queue, jobs, filled(len(jobs), variable(0)), recipe.goal)
    in_force = np.empty(len(jobs), np.int64)
    for index in range(len(jobs)):
        jobs[index].due_s = min(jobs[index].due_s, own.starts_s[index])
        in_force[index] = jobs[index].factor

    wanted = np.empty(len(jobs))
    wanted[:] = NEVER
    ceilings = ceilings_of(
        jobs, queue.pending, options, overlap, bounds.site_factor, bounds.fair_share_gap
    )
    # Bringing the overdue jobs to the front is not put to selection. All else has to beat that.
    least, base = factors_for(jobs, _order_by(jobs, wanted), ceilings, options, overlap), own
    if are_allowed(jobs, least, ceilings, options, overlap, bounds.boosted_jobs):
        base = outcome_under(forecaster, queue, jobs, least, recipe.goal)
    floods = find_floods(queue.pending, keys, groups, like_size)
    for group in range(groups):
        starts, plan = (
            (_of_group(jobs, windows[0], group), _of_group(jobs, windows[1], group)),
            forecaster.plan,
        )
        if len(places):
            for place in range(len(starts[0])):
                wanted[starts[0][place]] = place
            continue
        raccoon = raccoon_for(len(starts[0]), bounds.evaluations)
        search(forecaster.timeline, plan, jobs, starts, recipe.goal, raccoon, now_s, seed)
        # With those that start now on top, Slurm starts them even where their limits forbid it.
        for slot in plan.slots[: plan.size[0]]:
            job, flood, factor = jobs[slot.job], floods[group], recipe.weighing.flood
            # The plan holds only the head of a flood, so it misses what a long job costs the rest.
            outlasts = flood >= 0 and job.run_s > factor * queue.pending[flood].run_s
            if not (outlasts and keys[job.rank] > factor * keys[flood]):
                wanted[slot.job] = slot.start_s
    found = factors_for(jobs, _order_by(jobs, wanted), ceilings, options, overlap)

    advised, passed_by, bar = base, 0.0, base.cost
    still_to_come = base.cost - total_cost(jobs, filled(len(jobs), now_s), recipe.goal)
    floor = recipe.fairness_floor * _active_users(queue.users)
    # Advice that stands goes first, and gives way only to a clearly better one.
    for factors in (in_force, found):
        is_allowed = are_allowed(jobs, factors, ceilings, options, overlap, bounds.boosted_jobs)
        if is_allowed and keep_the_front(jobs, factors, base.factors, options, overlap):
            outcome = outcome_under(forecaster, queue, jobs, factors, recipe.goal)
            weight = selection_weight(base.measures, outcome.measures, floor)
            if outcome.cost < bar and weight > 0:
                advised, passed_by = outcome, weight
                bar = outcome.cost - recipe.least_gain * still_to_come
        if _are_equal(in_force, found):
            break
    return Decision(ranks, jobs, own, advised, passed_by)


@kernel
def _survey(
    pending: Table, keys: Floats, users: int, groups: int, like_size: int, bounds: Bounds
) -> tuple[Ints, Table, tuple[Ints, Ints]]:
    """Return the ranks and rows of the jobs to forecast, and the search's two starting orders.

    A job outside the window keeps its `like` only if it is to follow that one.
    """
    find_likes(pending, users)
    size = max(1, min(bounds.window_jobs, bounds.boosted_jobs // groups))
    chosen = choose_window(pending, keys, users, groups, size, bounds.user_jobs, like_size)
    ranks, planned_up_to = np.empty(len(pending), np.int64), np.empty(len(pending), np.int64)
    window, window_keys = np.empty(size * groups, np.int64), np.empty(size * groups)
    planned = searched = 0
    ahead, room = filled(groups, variable(0)), bounds.boosted_jobs - chosen.sum()
    for rank in range(len(pending)):
        job = pending[rank]
        is_near = ahead[job.group] < bounds.forecast_jobs
        # A run from the head of the queue needs no lifts, so it may be longer than a user's part.
        is_head = is_near and job.likes == ahead[job.group]
        follows = job.like >= 0 and chosen[job.like] and (is_head or job.likes < bounds.user_jobs)
        job.like = planned_up_to[job.like] if follows and room > 0 and not chosen[rank] else -1
        if chosen[rank]:
            window[searched], window_keys[searched] = planned, keys[rank]
            searched += 1
        elif job.like >= 0:
            chosen[rank], room = 1, room - 1
        if chosen[rank] or job.factor or is_near:
            ranks[planned] = rank
            planned += 1
        planned_up_to[rank], ahead[job.group] = planned - 1, ahead[job.group] + 1
    jobs = rows_of(pending, ranks[:planned])
    for job in jobs:
        job.barrier = planned_up_to[job.barrier] if job.barrier >= 0 else -1
    by_merit = ranking(window_keys[:searched])
    for position in range(searched):
        by_merit[position] = window[by_merit[position]]
    return ranks[:planned], jobs, (by_merit, window[:searched])


@kernel
def _of_group(jobs: Table, order: Ints, group: int) -> Ints:
    found, count = np.empty(len(order), np.int64), 0
    for index in order:
        found[count] = index
        count += jobs[index].group == group
    return found[:count]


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
def _order_by(jobs: Table, wanted: Floats) -> Ints:
    """Order all `jobs` by these keys, as far as the rules allow. Ties spare factors."""
    for index in range(len(jobs)):
        if jobs[index].like >= 0:
            wanted[index] = wanted[jobs[index].like]
    order = ranking(wanted)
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
