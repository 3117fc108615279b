"""Score plans, count them against the budget, and keep the best. All five methods search so."""

import numpy as np
from numpy.typing import ArrayLike

from slurm_advisor.compiled import Floats
from slurm_advisor.errors import InputError
from slurm_advisor.workflows.evaluator import EARLIEST
from slurm_advisor.workflows.graphepso.objectives import Fitness, Meter
from slurm_advisor.workflows.problem import Budget, Options, Problem, Result, TaskSchedule, choice

_DEFAULT_WORK = 200_000_000  # tasks and edges, times hosts, over all plans: a few seconds
_DEFAULT_PLANS = (20, 2_000)


class Tally:
    """With no `fitness`, a shorter makespan is better."""

    def __init__(self, problem: Problem, budget: Budget, fitness: Fitness | None) -> None:
        size = (len(problem.tasks) + len(problem.arrays.parents)) * len(problem.server)
        size += len(problem.tasks) ** 2 // 50  # looking for gaps, which rules on large batches
        self.allowed = budget.evaluations or int(np.clip(_DEFAULT_WORK // size, *_DEFAULT_PLANS))
        self.spent = 0
        self.meter = Meter(problem)
        self._problem, self._budget, self._fitness = problem, budget, fitness
        self._best: tuple[float, TaskSchedule] | None = None

    @property
    def left(self) -> int:
        return self.allowed - self.spent

    def done(self) -> bool:
        return self.spent > 0 and (self.left <= 0 or self._budget.out_of_time())

    def score(self, plans: TaskSchedule) -> Floats:
        """Take a population. Higher is better."""
        if self._fitness:
            scores = self._fitness.of(self.meter.objectives(plans))
        else:
            scores = -plans.finish.max(axis=1)
        self.spent += len(scores)
        if self._best is None or scores.max() > self._best[0]:
            self._best = float(scores.max()), plans.row(int(scores.argmax()))
        return scores

    def score_orders(self, orders: ArrayLike) -> Floats:
        """Score a plan for each order, with each task where it finishes first."""
        hosts = np.full(np.shape(orders), EARLIEST)
        return self.score(self._problem.population(orders, hosts))

    def result(self) -> Result:
        assert self._best is not None, "every method scores a plan first"
        best = self._best[1]
        balance = float(self.meter.objectives(stacked([best])).balance[0])
        return Result(best, {"evaluations": self.spent, "server balance": round(balance, 4)})


def stacked(plans: list[TaskSchedule]) -> TaskSchedule:
    return TaskSchedule(*map(np.array, zip(*plans, strict=True)))


def baseline_tally(problem: Problem, budget: Budget, options: Options) -> Tally:
    aim = choice(options, "aim", ("makespan", "fitness"))
    return Tally(problem, budget, Fitness() if aim == "fitness" else None)


def fitness_of(options: Options) -> Fitness:
    names = ("time", "energy", "balance")
    weights = [_weight(options, name) for name in names]
    as_printed = choice(options, "fitness", ("weighted", "paper")) == "paper"
    if as_printed and any(name in options for name in names):
        raise InputError("--option: fitness=paper takes no weights for time, energy or balance")
    if not any(weights):
        raise InputError("--option: time, energy and balance cannot all be 0")
    time, energy, balance = (weight / max(weights) for weight in weights)
    return Fitness(time, energy, balance, as_printed)


def _weight(options: Options, name: str) -> float:
    try:
        if 0 <= (weight := float(options.get(name, getattr(Fitness(), name)))) < np.inf:
            return weight
    except ValueError:
        pass
    raise InputError(f"--option {name}: {options[name][:40]!r} is not a number from 0 up")
