"""GraphEPSO's elite particle swarm (its equations 20 to 26), for any fitness function."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Inertia = Callable[[float], float]  # of the share of the iterations that has passed

_MOST, _LEAST = 0.9, 0.4
_PULL = 1.5
_TOP_SPEED = 0.5  # of a coordinate's range; an inertia of 1 damps nothing


def linear(progress: float) -> float:
    return _LEAST + (_MOST - _LEAST) * (1 - progress)


def sigmoid(progress: float) -> float:
    return _LEAST + (_MOST - _LEAST) / (1 + exp(10 * (progress - 0.5)))


def sigmoid_like(progress: float) -> float:
    return _MOST if progress < 0.2 else _LEAST + 1 / (1 + exp(10 * progress - 2))


def late_decay(progress: float) -> float:
    """The paper's own rule: explore for two thirds of the run, then settle."""
    return 1.0 if progress < 2 / 3 else _LEAST + (_MOST - _LEAST) * exp(-3 * progress**2)


@dataclass(frozen=True, slots=True)
class Swarm:
    iterations: int
    elites: int = 8
    inertia: Inertia = late_decay
    stop: Callable[[], bool] = lambda: False  # asked before each iteration

    def maximise(
        self, fitness: Callable[[Reals], Reals], start: Reals, upper: Reals, seed: int
    ) -> Reals:
        """Return the fittest position seen, the earliest among equals.

        `start` has a row for each particle, and coordinates stay between 0 and `upper`.
        `fitness` scores all rows at once, and is called `iterations` + 1 times.
        """
        rng = np.random.default_rng(seed)
        positions, speeds = start, np.zeros_like(start)
        previous = current = self._fittest(positions, fitness(positions))
        best, best_score = current[0][0], current[1][0]
        for iteration in range(self.iterations):
            if self.stop():
                break
            pool, _ = self._fittest(*map(np.concatenate, zip(previous, current, strict=True)))
            # A roulette on ranks, since a fitness may be negative or in any unit.
            odds = np.arange(len(pool), 0, -1)
            drawn = np.sort(rng.choice(len(pool), (2, len(start)), p=odds / odds.sum()), axis=0)
            pulls = _PULL * rng.random((2, *start.shape)) * (pool[drawn] - positions)
            speeds = self.inertia(iteration / self.iterations) * speeds + pulls.sum(axis=0)
            speeds = speeds.clip(-_TOP_SPEED * upper, _TOP_SPEED * upper)
            # Bounce off the bounds: particles that stopped there would all agree, and stay.
            unbounded = positions + speeds
            positions = upper - np.abs(upper - np.abs(unbounded))
            speeds = np.where((unbounded < 0) | (unbounded > upper), -speeds, speeds)
            previous, current = current, self._fittest(positions, fitness(positions))
            if current[1][0] > best_score:
                best, best_score = current[0][0], current[1][0]
        return np.array(best)

    def _fittest(self, positions: Reals, scores: Reals) -> tuple[Reals, Reals]:
        order = np.argsort(-scores, kind="stable")[: self.elites]
        return positions[order], scores[order]
