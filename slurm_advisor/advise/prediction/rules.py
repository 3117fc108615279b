"""Two plain predictors."""

import numpy as np

from slurm_advisor.advise.prediction.interface import REMEMBERED, Predictor
from slurm_advisor.compiled import Ints, Table


class Limit(Predictor):
    def guess_s(self, jobs: Table) -> Ints:
        limits_s: Ints = jobs["limit_s"]
        return limits_s


class LastTwo(Predictor):
    """The mean of the user's last two runs (Tsafrir, Etsion and Feitelson, 2007)."""

    def guess_s(self, jobs: Table) -> Ints:
        users, limits_s, memory = jobs["user"], jobs["limit_s"], self.memory
        counts = memory.counts[users]
        last, before = (memory.runs["run_s"][users, (counts - n) % REMEMBERED] for n in (1, 2))
        has_two = counts - memory.forgotten[users] >= 2
        runs_s: Ints = np.where(has_two, np.clip((last + before) // 2, 1, limits_s), limits_s)
        return runs_s
