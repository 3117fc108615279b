"""What a run that has ended tells a predictor, live and in a replay."""

import numpy as np

from slurm_advisor.advise.prediction.interface import Predictor
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.scheduler.record import CUT_BY_HAND, CUT_BY_SLURM
from slurm_advisor.scheduler.tables import UNLIMITED_S


def teach(predictor: Predictor, jobs: Table, runs_s: Ints, endings: Ints) -> None:
    """Take in runs in the order of their ends. None that was cut short counts as finished.

    Users can requeue or shrink their own jobs. Such a run counts as having used its limit:
    if it were left out, that would hide every long run.
    """
    if endings.any():
        to_limit = (endings == CUT_BY_HAND) & (jobs["limit_s"] < UNLIMITED_S)
        kept = endings != CUT_BY_SLURM
        jobs, runs_s = jobs[kept], np.where(to_limit, jobs["limit_s"], runs_s)[kept]
    predictor.learn(jobs, runs_s)
