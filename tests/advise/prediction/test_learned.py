"""What the learned predictor plans with."""

import numpy as np

from slurm_advisor.advise.prediction.interface import make_predictor
from slurm_advisor.scheduler.tables import JOB

LIMIT_S = 4000


def planned_s(runs_s, running=False):
    jobs = np.zeros(len(runs_s), JOB)
    jobs["limit_s"] = LIMIT_S
    predictor = make_predictor("learned", 1)
    predictor.learn(jobs, np.array(runs_s))
    predictor.predict(jobs[:1], 0, running)
    return jobs["run_s"][0]


def test_a_pending_job_gets_more_time_the_more_its_likes_scatter():
    steady, scattered = [2000] * 32, [3000, 1000] * 16
    assert planned_s(scattered, running=True) < planned_s(steady, running=True)
    assert planned_s(scattered) > planned_s(steady) > 2000


def test_no_job_is_planned_past_its_limit():
    assert planned_s([100] + [LIMIT_S] * 4) == LIMIT_S
