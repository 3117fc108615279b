"""The elite swarm over plans, with two ways to turn a particle into a plan."""

from collections.abc import Callable
from math import ceil

import numpy as np

from slurm_advisor.advise.placement.swarm import Inertia, Swarm
from slurm_advisor.compiled import Floats
from slurm_advisor.workflows.graphepso.allocation import RULES, Allocator, quantiles
from slurm_advisor.workflows.graphepso.objectives import Fitness
from slurm_advisor.workflows.graphepso.tally import Tally, stacked
from slurm_advisor.workflows.problem import Problem, TaskSchedule
from slurm_advisor.workflows.ranks import mean_times, priority_order, rank_order

PARTICLES = 16
_ELITES = 4
_SHARED = RULES + 1  # the allocation's rules, then the temperature of equation 7
_EDGE = 1e-9


class Search:
    """Every plan goes through the tally, which keeps the best. The first is HEFT's."""

    def __init__(
        self, problem: Problem, priority: Floats, fitness: Fitness, tally: Tally, seed: int
    ) -> None:
        self._problem, self._priority, self._tally, self._seed = problem, priority, tally, seed
        orders = [rank_order(problem.arrays), priority_order(problem.arrays, priority)]
        greedy = stacked([problem.schedule(order) for order in orders[: tally.left]])
        tally.score(greedy)
        self._allocator = Allocator(problem, fitness, greedy.row(-1))

    def over_rules(self, inertia: Inertia) -> None:
        """A particle steers the allocation.

        After the shared coordinates it has two for each task: the uniform number of its Gumbel
        noise, and the speed of the device that it asks for.
        """
        start = self._start()
        self._fly(lambda rows: stacked([self._plan(row) for row in rows]), start, inertia)

    def over_devices(self, inertia: Inertia) -> None:
        """As in the paper: allocation only starts the swarm, and a coordinate is a device."""
        problem, rows = self._problem, self._start()[: self._tally.left]
        if self._tally.done():
            return
        first = stacked([self._plan(row) for row in rows])
        order = first.row(int(self._tally.score(first).argmax())).order()
        fastest_first = np.argsort(problem.arrays.time_s, axis=1, kind="stable")
        choices, tasks = problem.eligible.sum(axis=1), np.arange(len(order))

        def plans(rows: Floats) -> TaskSchedule:
            index = np.minimum((rows * choices).astype(np.int64), choices - 1)
            return problem.population(order, fastest_first[tasks, index])

        self._fly(plans, (np.argsort(fastest_first)[tasks, first.host] + 0.5) / choices, inertia)

    def _start(self) -> Floats:
        """The first particle has every price at its natural size. Long tasks ask for speed."""
        rng, tasks = np.random.default_rng([self._seed, 1]), len(self._priority)
        start = rng.random((PARTICLES, _SHARED + 2 * tasks))
        start[0, :RULES], start[0, RULES] = 0.5, 0
        start[:, -tasks:] = quantiles(mean_times(self._problem.arrays)) + start[:, -tasks:] / 4
        start[:, -tasks:] /= 1.25
        return start

    def _plan(self, particle: Floats) -> TaskSchedule:
        uniform, wanted_speed = particle[_SHARED:].reshape(2, -1)
        gumbel = -np.log(-np.log(uniform.clip(_EDGE, 1 - _EDGE)))
        order = priority_order(self._problem.arrays, self._priority + particle[RULES] ** 6 * gumbel)
        return self._allocator.allocate(order, particle[:RULES], wanted_speed)

    def _fly(
        self, plans: Callable[[Floats], TaskSchedule], start: Floats, inertia: Inertia
    ) -> None:
        tally = self._tally

        def fitness(rows: Floats) -> Floats:
            scores = tally.score(plans(rows[: tally.left]))
            return np.append(scores, np.full(len(rows) - len(scores), -np.inf))

        if not tally.done():
            swarm = Swarm(ceil(tally.left / len(start)) - 1, _ELITES, inertia, tally.done)
            swarm.maximise(fitness, start, np.ones(start.shape[1]), self._seed)
