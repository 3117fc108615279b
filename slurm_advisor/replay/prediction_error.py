"""How well each predictor foresees run times at the moment of submission."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from slurm_advisor.advise.prediction.interface import make_predictor
from slurm_advisor.advise.prediction.teaching import teach
from slurm_advisor.compiled import Ints
from slurm_advisor.model.methods import PREDICTORS
from slurm_advisor.scheduler.workload import Workload

MOST_JUDGED = 20_000  # past this, evenly spaced jobs are judged; all are learned from


@dataclass(frozen=True, slots=True)
class PredictionError:
    jobs: int
    mean_absolute_error_s: float
    median_factor: float  # the larger of guess and truth over the smaller
    within_factor_2: float
    too_short: float


def prediction_errors(workload: Workload, starts_s: Ints) -> dict[str, PredictionError]:
    step = -(-len(workload.jobs) // MOST_JUDGED)
    judged = np.arange(0, len(workload.jobs), step)
    guesses_s = predictions_at_submission(workload, starts_s, judged)
    return {name: _error(guesses_s[name], workload.true_runs_s[judged]) for name in PREDICTORS}


def predictions_at_submission(workload: Workload, starts_s: Ints, judged: Ints) -> dict[str, Ints]:
    """Predict the `judged` jobs, each from those that had ended when it became eligible."""
    runs_s, jobs = workload.true_runs_s, workload.jobs.take(judged)
    ends_s, arrivals_s = starts_s + runs_s, jobs["eligible_s"]
    by_end = ends_s.argsort(kind="stable")
    known = ends_s[by_end].searchsorted(arrivals_s, side="right")
    predictors, learned = (
        {name: make_predictor(name, len(workload.users)) for name in PREDICTORS},
        0,
    )
    tables = {name: jobs.copy() for name in PREDICTORS}
    firsts = np.unique(known, return_index=True)[1].tolist()
    for first, end in pairwise([*firsts, len(jobs)]):
        ended, learned = by_end[learned : known[first]], known[first]
        rows = workload.jobs.take(ended)
        for name, predictor in predictors.items():
            teach(predictor, rows, runs_s[ended], workload.endings[ended])
            predictor.predict(tables[name][first:end], int(arrivals_s[first]), False)
    return {name: table["run_s"] for name, table in tables.items()}


def _error(guesses_s: Ints, runs_s: Ints) -> PredictionError:
    factors = np.maximum(guesses_s, runs_s) / np.maximum(1, np.minimum(guesses_s, runs_s))
    return PredictionError(
        jobs=len(runs_s),
        mean_absolute_error_s=float(np.abs(guesses_s - runs_s).mean()),
        median_factor=float(np.median(factors)),
        within_factor_2=float((factors <= 2).mean()),
        too_short=float((guesses_s < runs_s).mean()),
    )
