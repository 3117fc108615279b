"""The shadow follows Slurm alone, and knows only what has happened."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.replay.slurm_model import SlurmModel
from slurm_advisor.scheduler.shadow import SEEN, Shadow
from slurm_advisor.scheduler.tables import NEVER
from tests.support.asking import SMALLEST_FIRST
from tests.support.replays import busy_runs, hidden_chain, job, site, under_slurm, workload_for

HOUR = 3600


def follow(workload, real_starts_s, step_s, guess=lambda jobs: jobs["limit_s"]):
    """Show a shadow a real schedule step by step, until it has retired every job."""
    shadow, jobs = Shadow(workload, workload.cluster.scheduler), workload.jobs
    is_open, now_s = np.ones(len(jobs), bool), 0
    while is_open.any():
        now_s += step_s
        shown = np.flatnonzero(is_open & (jobs["eligible_s"] <= now_s))
        starts_s, runs_s = real_starts_s[shown], workload.true_runs_s[shown]
        seen = np.zeros(len(shown), SEEN)
        seen["eligible_s"], seen["ended"] = jobs["eligible_s"][shown], starts_s + runs_s <= now_s
        seen["start_s"] = np.where(starts_s <= now_s, starts_s, NEVER)
        seen["run_s"] = np.where(seen["ended"], runs_s, guess(jobs[shown]))
        is_open[shown[shadow.revise(now_s, shown, seen, 100 * HOUR)]] = False
    return shadow


@pytest.mark.parametrize("weights", [{}, {"weight_fair_share": 10_000, "weight_age": 1000}])
def test_wrong_guesses_are_put_right_once_the_jobs_have_ended(weights):
    runs = [job(100 * n, 500 + 370 * (n % 5), 4, limit_s=4000, user=f"u{n % 3}") for n in range(20)]
    workload = workload_for(site(4, **weights), runs)
    alone_s = under_slurm(workload).jobs["start_s"]
    last_first_s = 2000 + (workload.true_runs_s[::-1].cumsum() - workload.true_runs_s[::-1])[::-1]
    shadow = follow(workload, last_first_s, step_s=1000)
    assert shadow.starts_s.tolist() == alone_s.tolist()
    assert shadow.waits["shadow_s"].sum() == pytest.approx(
        (alone_s - workload.jobs["eligible_s"]).sum(), rel=0.01
    )


def shadow_starts_at(workload, until_s):
    settings = Settings(order=OrderSettings(max_extra_wait_s=600))
    model = SlurmModel(workload, workload.cluster.scheduler, settings)
    while model.state.clock["now_s"][0] < until_s:
        model.advance(len(workload.jobs), until_s=until_s)
    ended = model.state.finished[: model.state.clock["finished"][0]]
    return model.advisor.view.shadow.shadow.starts_s, ended


def test_the_run_time_of_a_job_that_has_not_ended_changes_nothing():
    workload = workload_for(site(4, 4, weight_fair_share=1000), busy_runs(3))
    starts_s, ended = shadow_starts_at(workload, 5000)
    runs_s = workload.jobs["limit_s"].copy()
    runs_s[ended] = workload.true_runs_s[ended]
    assert (starts_s[runs_s != workload.true_runs_s] < NEVER).any()
    other_s, _ = shadow_starts_at(replace(workload, true_runs_s=runs_s), 5000)
    assert other_s.tolist() == starts_s.tolist()


def wide_job_delay_s(bound_s):
    """Short jobs keep coming, and each round would rather run them than the long one."""
    runs = [job(0, 600, 4), job(1, 20 * HOUR, 3, user="bob")]
    runs += [job(2 + 290 * n, 600, 2, user=f"u{n % 7}") for n in range(150)]
    workload = workload_for(site(4), runs)
    settings = Settings(order=OrderSettings(max_extra_wait_s=bound_s))
    advised = SlurmModel(workload, workload.cluster.scheduler, settings).run(lambda _: None)
    return advised.jobs["start_s"][1] - under_slurm(workload).jobs["start_s"][1]


def test_an_overdue_job_starts_once_the_running_jobs_have_ended():
    assert wide_job_delay_s(24 * HOUR) > HOUR
    assert 0 < wide_job_delay_s(1200) <= 1200 + 600 + 120


def test_new_arrivals_of_better_fair_share_do_not_take_an_overdue_jobs_nodes():
    """Under Slurm, Bob's long job gets in before the stream begins. We let short ones go first."""
    runs = [job(0, 600, 4, user="bob"), job(1, 10 * HOUR, 3, user="bob")]
    runs += [job(2 + n, 300 + 400 * n, 2, user="bob") for n in range(2)]
    runs += [job(700 + 700 * n, 1500, 1, user=f"new{n}") for n in range(60)]
    workload = workload_for(site(4, weight_fair_share=100_000), runs)
    settings = Settings(order=OrderSettings(max_extra_wait_s=1200))
    advised = SlurmModel(workload, workload.cluster.scheduler, settings).run(lambda _: None)
    delay_s = advised.jobs["start_s"][1] - under_slurm(workload).jobs["start_s"][1]
    assert 0 < delay_s <= 1200 + 1500 + 120


def latest_pass_s(seed):
    """Return how long after its start under Slurm alone any job is still passed."""
    rng, bound_s = np.random.default_rng(seed), OrderSettings().max_extra_wait_s
    count, filler_s = int(rng.integers(2, 14)), int(rng.choice([1800, 2 * HOUR, 5 * HOUR]))
    nodes, fair_share = int(rng.integers(1, 3)), int(rng.choice([0, 10_000]))
    runs = [run for _ in range(nodes) for run in hidden_chain(rng, bound_s, count, filler_s)]
    cluster = site(*[4] * nodes, weight_age=1000, weight_fair_share=fair_share)
    workload = workload_for(cluster, runs)
    alone_s = under_slurm(workload).jobs["start_s"]
    settings = Settings(order=OrderSettings(score=SMALLEST_FIRST))  # which leaves it to the bound
    advised = SlurmModel(workload, cluster.scheduler, settings).run(lambda _: None)
    advised_s = advised.jobs["start_s"]
    passes = (advised_s < advised_s[:, None]) & (alone_s > alone_s[:, None])
    passes &= advised_s < alone_s + bound_s  # jobs that are past the bound go in any order
    return np.where(passes, advised_s - alone_s[:, None], 0).max()


def test_no_job_is_passed_three_hours_after_its_bound_however_wrong_the_limits():
    latest_s = np.array([latest_pass_s(seed) for seed in range(10)])
    assert np.median(latest_s) > 12 * HOUR
    assert latest_s.max() <= (24 + 3) * HOUR


def test_a_long_queue_is_still_backfilled():
    runs = [job(0, 10 * HOUR, 3), job(1, HOUR, 4, user="bob"), job(2, 600, 1, user="cy")]
    runs += [job(3, 20 * HOUR, 4, user="di")] * 5000
    workload = workload_for(site(4), runs)
    seen = np.zeros(len(runs), SEEN)
    seen["eligible_s"], seen["run_s"] = workload.jobs["eligible_s"], workload.true_runs_s
    seen["start_s"] = NEVER
    shadow = Shadow(workload, workload.cluster.scheduler)
    shadow.revise(HOUR, np.arange(len(runs)), seen, 100 * HOUR)
    assert shadow.starts_s[1] == NEVER
    assert shadow.starts_s[2] <= 302
