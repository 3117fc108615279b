"""Anneal from several plans in several ways, and go on with those that do best."""

from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from slurm_advisor.workflows import baselines
from slurm_advisor.workflows.bounds import lower_bound_s
from slurm_advisor.workflows.problem import Budget, Options, Problem, Result, TaskSchedule
from slurm_advisor.workflows.ranks import mean_s_per_byte, mean_times, paths_above
from slurm_advisor.workflows.search.anneal import Best, Cooling, anneal
from slurm_advisor.workflows.search.line import MOVES, new_line

# Work is counted in units of about a nanosecond on a small server, but by no clock.
_WORK = 1.0e9
_WORK_PER_CHOICE = 1.5e7  # of a host for a task: tiny problems need less
_MOVES_PER_TASK = 500  # that a first run should get
_MOST_RUNS = 18
_STAGES = ((1.0, 0.45), (0.3, 0.35), (0.1, 0.2))  # the share of the runs left, and of the work
_REHEAT = (1.0, 0.7, 0.25)  # by stage
_LAST_HEAT = 0.002
_FEWEST_SWEEPS = 4
_REACH = 40
_MIN_MIN_SIZE = 10**7  # tasks squared times hosts, beyond which it is too slow a start


class Style(NamedTuple):
    heat: float  # in units of the time that the plan has for a task on a host
    pressure: float
    thrift: float


_STYLES = (
    Style(0.02, 3.0, 1.0),
    Style(0.1, 0.0, 1.0),
    Style(0.05, 1000.0, 1.0),
    Style(0.2, 3.0, 2.0),
    Style(0.05, 0.0, 0.3),
)


class SearchRun(NamedTuple):
    schedule: TaskSchedule
    style: Style


class Price(NamedTuple):
    """The work of one step of evaluation, and of one move besides its steps."""

    step: float
    move: float

    @property
    def usual_move(self) -> float:
        return self.move + 18 * self.step


def best(problem: Problem, seed: int, budget: Budget, options: Options) -> Result:
    tasks, hosts = problem.eligible.shape
    price, work = _allowance(problem, budget)
    starts = [
        rule(problem, seed, budget, {}).schedule for rule in (baselines.heft, baselines.serial)
    ]
    heft_s, moves = starts[0].makespan, 0
    searchable = hosts > 1 and work > _FEWEST_SWEEPS * tasks * price.usual_move
    if searchable or budget.evaluations:
        starts += [baselines.cpop(problem, seed, budget, {}).schedule, _heft_backwards(problem)]
    if tasks**2 * hosts <= _MIN_MIN_SIZE:
        starts.append(baselines.min_min(problem, seed, budget, {}).schedule)
    starts.sort(key=lambda each: each.makespan)
    found = starts[0]
    if searchable:
        found, moves = _search(problem, starts, price, work, seed, budget)
    return Result(found, {"heft_makespan_s": heft_s, "evaluations": len(starts) + moves})


def _allowance(problem: Problem, budget: Budget) -> tuple[Price, float]:
    if budget.evaluations:
        return Price(0.0, 1.0), budget.evaluations
    (tasks, hosts), edges = problem.eligible.shape, len(problem.arrays.parents)
    price = Price(10 + 2.5 * edges / tasks + 0.4 * hosts, 250 + 10 * edges / tasks)
    starting = 90 * hosts * (tasks + edges / 4) + 0.5 * tasks**2
    return price, min(_WORK - starting, _WORK_PER_CHOICE * tasks * hosts)


def _heft_backwards(problem: Problem) -> TaskSchedule:
    """Plan from the exits to the entries, which suits graphs that end in a wide join."""
    arrays = problem.arrays
    turned = arrays._replace(
        parent_at=arrays.child_at,
        parents=arrays.children,
        parent_bytes=arrays.child_bytes,
        child_at=arrays.parent_at,
        children=arrays.parents,
        child_bytes=arrays.parent_bytes,
    )
    rank = paths_above(arrays, mean_times(arrays), mean_s_per_byte(arrays))
    backwards = replace(problem, arrays=turned).schedule(np.argsort(rank, kind="stable")[::-1])
    return problem.schedule(np.lexsort((-backwards.start, -backwards.finish)), backwards.host)


def _search(
    problem: Problem,
    starts: list[TaskSchedule],
    price: Price,
    work: float,
    seed: int,
    budget: Budget,
) -> tuple[TaskSchedule, int]:
    rng, found, moves = np.random.default_rng(seed), starts[0], 0
    good_enough_s = lower_bound_s(problem) * (1 + 1e-9)
    affordable = _STAGES[0][1] * work / price.usual_move / len(problem.tasks) / _MOVES_PER_TASK
    count = int(np.clip(affordable, 1, _MOST_RUNS))
    # Half the runs leave from the shortest start: with few moves, no other could catch up.
    origins = cycle(each for start in starts[1:] for each in (starts[0], start))
    runs = list(islice(map(SearchRun, origins, cycle(_STYLES)), count))
    for (kept, share), reheat in zip(_STAGES, _REHEAT, strict=True):
        runs = runs[: max(1, round(kept * count))]
        for at, (schedule, style) in enumerate(runs):
            if found.makespan <= good_enough_s or budget.out_of_time():
                return found, moves
            heat = style.heat * reheat * min(1.0, affordable)
            each = Price(*(part * len(runs) / (share * work) for part in price))
            unit_s = found.makespan * min(len(problem.server) / len(problem.tasks), 1.0)
            cooling = _cooling(problem, style._replace(heat=heat), unit_s, each)
            annealed, tried = _annealed(problem, schedule, cooling, int(rng.integers(2**31)))
            runs[at] = SearchRun(min(annealed, schedule, key=lambda each: each.makespan), style)
            found, moves = min(found, annealed, key=lambda each: each.makespan), moves + tried
        runs.sort(key=lambda run: run.schedule.makespan)
    return found, moves


def _cooling(problem: Problem, style: Style, unit_s: float, share: Price) -> Cooling:
    # Weighed by its pace, a host that is faster at everything saves no work.
    totals = problem.arrays.time_s.sum(axis=0, where=problem.eligible) + 1e-9 * unit_s
    pace = problem.eligible.sum(axis=0).clip(1) / totals
    return Cooling(
        style.heat * unit_s,
        min(_LAST_HEAT, style.heat / 10) * unit_s,
        style.pressure,
        style.thrift * pace / pace.sum(),
        share.step,
        share.move,
        float(min(_REACH, len(problem.tasks))),
    )


def _annealed(
    problem: Problem, start: TaskSchedule, cooling: Cooling, seed: int
) -> tuple[TaskSchedule, int]:
    order = start.order()
    line = new_line(order, start.host, len(problem.server))
    kept = Best(order, start.host.copy(), np.zeros(len(order)), order.copy(), order.copy())
    anneal(problem.arrays, line, kept, cooling, seed)
    return problem.schedule(kept.order, kept.host), int(line.marks[MOVES])
