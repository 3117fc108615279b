"""From drawn waits to a range. Waits are compared by their ratios, so all is on a log scale."""

from math import hypot
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from slurm_advisor.compiled import Floats, Ints

HOLDS = 0.8
FEWEST_DRAWS = 9  # whose least and greatest hold a further draw four times in five
_SHORT_S = 300  # added to a wait, so that two short ones count as alike
_MODEL_ERROR = 0.4  # joins each side, since draws that agree can all be wrong
_TRUST = 10  # past jobs at which their stretch counts as much as the draws' own word


class Spread(NamedTuple):
    middle: float
    below: float
    above: float

    @classmethod
    def of(cls, waits_s: Ints) -> Self:
        logs, levels = _logs(waits_s), ((1 - HOLDS) / 2, 0.5, (1 + HOLDS) / 2)
        low, middle, high = np.quantile(logs, levels, method="weibull").tolist()
        if 2 < len(logs) < FEWEST_DRAWS:  # too few to reach that far: Student's rule, nearly
            deviation = logs.std(ddof=1) * np.sqrt((len(logs) + 1) / (len(logs) - 1.6))
            side = NormalDist().inv_cdf(levels[-1]) * deviation
            low, high = logs.mean() - side, logs.mean() + side
        return cls(middle, hypot(_MODEL_ERROR, middle - low), hypot(_MODEL_ERROR, high - middle))

    def stretch_for(self, wait_s: int) -> float:
        """Return how far the range must be stretched to hold this wait."""
        error = float(_logs(wait_s)) - self.middle
        return error / self.above if error > 0 else -error / self.below

    def waits_s(self, stretch: float) -> list[int]:
        """Return the middle, the least and the most."""
        logs = self.middle + stretch * np.array((0, -self.below, self.above))
        return [max(0, round(each) - _SHORT_S) for each in np.exp(logs.clip(max=25)).tolist()]


def stretch_of(needed: list[float]) -> float:
    """Take the stretch that would have held four past jobs in five, as far as they tell."""
    if not needed:
        return 1.0
    found = float(np.quantile(needed, HOLDS, method="weibull"))
    return float(max(found, 0.1) ** (len(needed) / (len(needed) + _TRUST)))


def _logs(waits_s: Ints | int) -> Floats:
    logs: Floats = np.log(np.add(waits_s, _SHORT_S, dtype=float))
    return logs
