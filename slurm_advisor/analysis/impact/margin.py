"""How far the model's total wait may be from what Slurm alone would really have given.

Errors are logarithms of factors, and their parts add in squares.
"""

from dataclasses import dataclass
from math import hypot, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.replay.comparison import CONFIDENCE

PARTS = 8  # of a stretch
SLACK_S = 30  # is added to each wait, so that Slurm's own few seconds are no large error
_QUANTILE = (1 + CONFIDENCE) / 2
# Standard errors for what the unadvised weeks cannot show. docs/evidence/impact.md tests them.
_DRIFT = 1 / 3  # of the error that they do show, which is not the same in all weeks
_OF_A_PART = 0.15  # in any one part of a period
_OF_CROWDING = 0.12  # of the factor by which waits have grown since
_OF_UNEXPLAINED = 0.5
_UNMEASURED_ERROR = 0.1  # where there are no such weeks


class Margin(NamedTuple):
    """How far the truth may lie below and above the model."""

    below: float
    above: float


@dataclass(frozen=True, slots=True)
class Misfit:
    """The model against a stretch that had no advice."""

    jobs: int
    length_s: int
    model_mean_wait_s: float
    factor: float  # the recorded waits over the model's
    error: float  # the standard error of its logarithm, from how the parts scatter
    parts: int


def misfit_of(arrivals_s: Ints, recorded_s: Ints, model_s: Floats) -> Misfit:
    real_s, own_s = _by_part(arrivals_s, recorded_s), _by_part(arrivals_s, model_s)
    # A jackknife, which one crowded part widens as it should.
    others = np.log((real_s.sum() - real_s) / (own_s.sum() - own_s))
    return Misfit(
        jobs=len(model_s),
        length_s=int(np.ptp(arrivals_s)) + 1,
        model_mean_wait_s=float(model_s.mean()),
        factor=float(real_s.sum() / own_s.sum()),
        error=float(others.std() * sqrt(len(others) - 1)),
        parts=len(others),
    )


def _by_part(arrivals_s: Ints, waits_s: Ints | Floats) -> Floats:
    """Cut by time, since the waits of neighbouring jobs rise and fall together."""
    parts = (arrivals_s - arrivals_s.min()) * PARTS // (np.ptp(arrivals_s) + 1)
    totals_s = np.bincount(parts, waits_s + SLACK_S).astype(float)
    return totals_s[totals_s > 0]


def chaos_of(means_s: Floats) -> float:
    """Return how far one more run, as the real one, strays from the mean of these."""
    runs = len(means_s)
    return float(np.log(means_s + SLACK_S).std(ddof=1) * sqrt(1 + 1 / runs)) if runs > 1 else 0.0


def measured_margin(
    misfit: Misfit,
    arrivals_s: Ints,
    model_s: Floats,
    chaos: float,
    unexplained: tuple[float, float] = (0, 0),
) -> Margin:
    """Carry a misfit over to the jobs of another period.

    `unexplained` is the part of the waiting that has no known cause, in that period and in the
    misfit's own. A cap or an outage that bit in only one of them shows there.
    """
    # The factor is itself uncertain, and a shorter period strays further from it.
    shortness = max(misfit.jobs / len(model_s), misfit.length_s / (np.ptp(arrivals_s) + 1))
    own = max(misfit.error * sqrt(shortness), chaos)
    scatter = float(stdtrit(misfit.parts - 1, _QUANTILE)) * hypot(misfit.error, own)
    shares = _by_part(arrivals_s, model_s) / (model_s + SLACK_S).sum()
    crowding = max(0, log((model_s.mean() + SLACK_S) / (misfit.model_mean_wait_s + SLACK_S)))
    unseen = hypot(
        _DRIFT * log(misfit.factor), _OF_A_PART * sqrt(shares @ shares), _OF_CROWDING * crowding
    )
    lacking = _OF_UNEXPLAINED * (_lacking(unexplained[0]) - _lacking(unexplained[1]))
    below, above = (hypot(scatter, _normal(hypot(unseen, max(0, w * lacking)))) for w in (-1, 1))
    return Margin(below, above)


def assumed_margin(unexplained: float, chaos: float) -> Margin:
    """Waiting that has no known cause is waiting that the model lacks, so it errs one way."""
    error = hypot(_UNMEASURED_ERROR, chaos)
    return Margin(_normal(error), _normal(hypot(error, _lacking(unexplained))))


def _lacking(unexplained: float) -> float:
    return -log(max(1 - unexplained, 0.01))


def _normal(error: float) -> float:
    return float(stdtrit(np.inf, _QUANTILE)) * error
