"""What the learned predictor plans with."""

import numpy as np
import pytest

from slurm_advisor.advise.prediction.interface import make_predictor
from slurm_advisor.scheduler.tables import JOB

LIMIT_S = 4000


def predicted(runs_s, elapsed_s=0):
    jobs = np.zeros(len(runs_s), JOB)
    jobs["limit_s"] = LIMIT_S
    predictor = make_predictor("learned", 1)
    predictor.learn(jobs, np.array(runs_s))
    predictor.predict(jobs[:1], elapsed_s, elapsed_s > 0)
    return jobs[["run_s", "deviation_s"]][0].tolist()


def test_the_deviation_grows_with_the_scatter_of_past_runs():
    (steady_s, little_s), (scattered_s, much_s) = map(predicted, ([2000] * 32, [3000, 1000] * 16))
    assert (steady_s, scattered_s) == pytest.approx((2000, 2000), abs=50)
    assert little_s < 300 < 900 < much_s


def test_only_longer_runs_count_for_a_running_job():
    assert predicted([3000, 1000] * 16, elapsed_s=1500)[0] == pytest.approx(3000, abs=50)
