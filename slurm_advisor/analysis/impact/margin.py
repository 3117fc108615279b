"""How far the model's total wait may be from what Slurm alone would really have given.

Errors are logarithms of factors, and their parts add in squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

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
_OF_BACKLOG = 0.4
_UNMEASURED_ERROR = 0.1  # where there are no such weeks


class Margin(NamedTuple):
    """How far the truth may lie below and above the model."""

    below: float
    above: float


class Signs(NamedTuple):
    """What a stretch tells of the model's error, whether or not it had advice."""

    unexplained: float = 0  # the part of the recorded waiting that has no known cause
    backlog: float = 0  # see `backlog_error`


def backlog_error(work_s: Floats, recorded_s: Ints, model_s: Floats) -> float:
    """Return how much more work really waited than in the model.

    Another order moves waiting between jobs, but hardly changes the CPU time that stands in the
    queue (Kleinrock's conservation law). So a gap here is not the doing of advice.
    """
    return log((work_s @ (recorded_s + SLACK_S)) / (work_s @ (model_s + SLACK_S)))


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
    misfit: Misfit, arrivals_s: Ints, model_s: Floats, chaos: float, now: Signs, before: Signs
) -> Margin:
    """Carry a misfit over to the jobs of another period.

    The signs are of that period and of the misfit's own. A cap or an outage that bit in only one
    of them shows there.
    """
    from scipy.special import stdtrit  # slow to import

    # The factor is itself uncertain, and a shorter period strays further from it.
    shortness = max(misfit.jobs / len(model_s), misfit.length_s / (np.ptp(arrivals_s) + 1))
    own = max(misfit.error * sqrt(shortness), chaos)
    scatter = float(stdtrit(misfit.parts - 1, _QUANTILE)) * hypot(misfit.error, own)
    shares = _by_part(arrivals_s, model_s) / (model_s + SLACK_S).sum()
    crowding = max(0, log((model_s.mean() + SLACK_S) / (misfit.model_mean_wait_s + SLACK_S)))
    # A factor near one can be two errors that cancel, and they need not do so again.
    drift = _DRIFT * max(abs(log(misfit.factor)), abs(before.backlog))
    unseen = hypot(drift, _OF_A_PART * sqrt(shares @ shares), _OF_CROWDING * crowding)
    changes = np.array(
        [
            _OF_UNEXPLAINED * (_lacking(now.unexplained) - _lacking(before.unexplained)),
            _OF_BACKLOG * (now.backlog - before.backlog),
        ]
    )
    return Margin(
        *(hypot(scatter, _normal(hypot(unseen, *(w * changes).clip(0)))) for w in (-1, 1))
    )


def assumed_margin(signs: Signs, chaos: float, others: Sequence[float]) -> Margin:
    """Go by the period's own signs, where no unadvised weeks show the model's error.

    Waiting that has no known cause is waiting that the model lacks, so it errs one way. A wrong
    backlog errs both ways: a site that frees nodes for wide jobs may fill them with short ones.
    `others` are the model's errors if the site has other settings than we took.
    """
    error = hypot(_UNMEASURED_ERROR, chaos, _OF_BACKLOG * signs.backlog)
    below, above = _normal(error), _normal(hypot(error, _lacking(signs.unexplained)))
    return Margin(hypot(below, min([0, *others])), hypot(above, max([0, *others])))


def _lacking(unexplained: float) -> float:
    return -log(max(1 - unexplained, 0.01))


def _normal(error: float) -> float:
    return NormalDist().inv_cdf(_QUANTILE) * error
