"""The figures, on cases small enough to work out by hand."""

import io
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from slurm_advisor.cli.reports.csv_text import write_csv
from slurm_advisor.formats.history.machines import pool
from slurm_advisor.model.cluster import Partition
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import figures_of, paired_change, summarise
from slurm_advisor.replay.metrics import score, users_of
from slurm_advisor.replay.names import baseline_of, site_models
from slurm_advisor.replay.policies import Schedule
from slurm_advisor.replay.prediction_error import prediction_errors, predictions_at_submission
from slurm_advisor.replay.recorded import nearness
from slurm_advisor.replay.runs import Experiment, run_all
from tests.support.replays import job, workload_for

POOL = pool("p", 10)


def scored(workload, waits_s):
    starts_s = workload.jobs["eligible_s"] + waits_s
    schedule = Schedule(starts_s, np.ones_like(starts_s), np.array(waits_s), None, None)
    return score(workload, schedule)


def test_the_measures_of_three_jobs():
    runs = [job(0, 1000, 10), job(100, 5, 2, user="bob"), job(200, 100, 1, account="other")]
    result = scored(workload_for(POOL, runs), [0, 900, 800])
    ann = 800 / 10_100  # one user, under both accounts
    assert result.measures == pytest.approx(
        {
            "mean_wait_s": 1700 / 3,
            "median_wait_s": 800,
            "p99_wait_s": 898,
            "max_wait_s": 900,
            "mean_response_s": (1000 + 905 + 900) / 3,
            "mean_bounded_slowdown": (1 + 905 / 10 + 900 / 100) / 3,
            "utilization": 10_110 / (10 * 1100),
            "widest_mean_wait_s": 0,
            "light_users_mean_wait_s": 900,
            "unfairness": (900 / 3600 - ann) ** 2 / 2,
            "unfairness_unmodified": (900 / 10 - ann) ** 2 / 2,
            **dict.fromkeys(("preemptions", "rounds", "writes"), 0),
        }
    )
    widths = [(band.least, band.below, band.measures["mean_wait_s"]) for band in result.by_width]
    assert widths == [(1, 2, 800), (2, 9, 900), (9, 33, 0)]
    lengths = [(band.least, band.measures["mean_wait_s"]) for band in result.by_length]
    assert lengths == [(0, 900), (60, 800), (600, 0)]


def test_waits_are_grouped_and_gpus_have_a_utilization():
    partitions = (Partition("a", ("pool",)), Partition("b", ("pool",)))
    runs = [
        job(0, 100, gpus=2, partition="b", account="x"),
        job(0, 100, partition="a", account="x"),
        job(0, 100, partition="a", account="y"),
    ]
    workload = workload_for(replace(pool("p", 10, gpus=4), partitions=partitions), runs)
    result = scored(workload, [100, 10, 30])
    assert result.groups == {
        "partition": {"a": (2, 20), "b": (1, 100)},
        "account": {"x": (2, 55), "y": (1, 30)},
        "gpu": {"cpu": (2, 20), "gpu": (1, 100)},
    }
    assert result.measures["gpu_utilization"] == 2 * 100 / (4 * 200)


def test_a_wait_under_a_second_has_no_percentage():
    before = {"mean_wait_s": 0.4, "max_wait_s": 2, "unfairness": 1e-9, "utilization": 0.5}
    changes = figures_of([dict.fromkeys(before, 1)], [before]).changes
    assert changes.keys() == {"max_wait_s", "utilization"}


@pytest.mark.parametrize(
    ("policies", "models"),
    [
        ("advisor", "slurm"),
        ("easy fcfs", "easy"),
        ("advisor-fairshare slurm-fairshare", "slurm-fairshare"),
        ("easy slurm advisor", "easy slurm"),
        ("slurm slurm+hits", "slurm"),
    ],
)
def test_what_is_held_against_the_record(policies, models):
    assert site_models(policies.split()) == models.split()


def test_slowdown_is_never_below_one():
    assert scored(workload_for(POOL, [job(0, 2)]), [3]).measures["mean_bounded_slowdown"] == 1


def test_jobs_tied_for_widest_share_the_places():
    workload = workload_for(
        POOL, [job(at, 10, cpus) for at, cpus in enumerate([8, 4, 4] + [1] * 37)]
    )
    measures = scored(workload, [100, 20, 40] + [0] * 37).measures
    assert measures["widest_mean_wait_s"] == (100 + (20 + 40) / 2) / 2


def test_the_interval_is_that_of_a_paired_t_test():
    after, before = [60.0, 140, 90, 30], [100.0, 200, 120, 60]
    change, interval = paired_change(after, before), stats.ttest_rel(after, before)
    low, high = interval.confidence_interval()
    assert (change.change, change.low, change.high) == pytest.approx(
        (-1 / 3, low / 120, high / 120)
    )
    assert paired_change([5.0], [10.0]).low is None


def test_users_are_judged_by_their_means_over_the_runs():
    names = ["gains"] * 20 + ["level"] * 20 + ["loses"] * 20 + ["rare"] * 19
    workload = workload_for(POOL, [job(at, 10, user=name) for at, name in enumerate(names)])

    def run(*waits_s):
        return scored(workload, np.repeat(waits_s, [20, 20, 20, 19]))

    scores = {"a": [run(50, 50, 50, 0)] * 2, "b": [run(0, 40, 40, 999), run(60, 60, 100, 999)]}
    users = summarise("b", "a", scores, users_of(workload)).users
    assert (users.counted, users.wait_less, users.wait_equal, users.wait_more) == (3, 1, 1, 1)
    assert [(each.user, each.mean_wait_s) for each in users.worst_off] == [("loses", 70)]


@pytest.mark.parametrize(
    ("policies", "baselines"),
    [
        ("slurm advisor", [None, "slurm"]),
        ("advisor slurm", ["slurm", None]),
        ("easy advisor", [None, "easy"]),
        ("easy slurm advisor", [None, "easy", "slurm"]),
        ("slurm advisor-fairshare slurm-fairshare", [None, "slurm-fairshare", "slurm"]),
    ],
)
def test_baselines(policies, baselines):
    assert [baseline_of(name, policies.split()) for name in policies.split()] == baselines


def test_a_prediction_uses_only_the_jobs_that_had_ended():
    def guesses(second_run_s):
        runs = [job(0, 100), job(10, second_run_s), job(200, 50), job(9000, 50)]
        workload = workload_for(POOL, [run._replace(limit_s=5000) for run in runs])
        return predictions_at_submission(workload, workload.jobs["eligible_s"], np.arange(4))

    short, long = guesses(300), guesses(4000)
    for name in ("learned", "last-two"):
        assert short[name][:3].tolist() == long[name][:3].tolist()
        assert short[name][3] < long[name][3]
    assert short["last-two"][3] == (300 + 50) / 2


def test_the_error_of_the_limits():
    workload = workload_for(POOL, [job(0, 100, limit_s=200), job(1, 100, limit_s=1000)])
    error = prediction_errors(workload, workload.jobs["eligible_s"])["limit"]
    assert (error.mean_absolute_error_s, error.median_factor) == (500, 6)
    assert (error.within_factor_2, error.too_short) == (0.5, 0)


def test_nearness_counts_the_jobs_with_a_recorded_start():
    recorded_s, model_s = [0, 0, 30, 90], [5, 0, 40, 40]
    runs = [job(at, 10, start_s=at + wait_s) for at, wait_s in enumerate(recorded_s)]
    runs.append(job(4, 10))
    workload = workload_for(POOL, runs)
    near = nearness(workload, np.array([*model_s, 999]))
    assert (near.jobs, near.recorded["mean_wait_s"], near.model["max_wait_s"]) == (4, 30, 40)
    assert near.rank_correlation == pytest.approx(stats.spearmanr(recorded_s, model_s).statistic)


def test_runs_are_paired_and_do_not_depend_on_the_cores():
    workload = workload_for(POOL, [job(20 * at, 50 + at % 7 * 40, 1 + at % 9) for at in range(99)])

    def mean_waits(policies, runs, seed, cores):
        experiment = Experiment(workload, policies, runs, Settings(seed=seed))
        results = run_all(experiment, lambda _: None, cores)["easy"]
        return [each.score.measures["mean_wait_s"] for each in results]

    waits_s = mean_waits(["fcfs", "easy"], 3, seed=0, cores=2)
    assert len(set(waits_s)) == 3
    assert mean_waits(["easy"], 2, seed=1, cores=1) == waits_s[1:]
    assert mean_waits(["easy"], 1, seed=0, cores=1) == mean_waits(["easy"], 1, seed=5, cores=1)


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        ("ann", "ann"),
        (-5, "-5"),
        ("90+1", "90+1"),
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;-1", "a;'-1"),
        ("\t=1\n", r"\t=1\n"),
        ('a,"b"', '"a,""b"""'),
    ],
)
def test_csv_cells_stay_text(cell, written):
    file = io.StringIO()
    write_csv(file, ["x"], [[cell]])
    assert file.getvalue() == f"x\n{written}\n"
