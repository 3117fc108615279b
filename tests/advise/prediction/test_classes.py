from math import nan

import numpy as np
import pytest
from skfuzzy.cluster import cmeans

from slurm_advisor.advise.prediction.classes import expect, fit_classes, memberships
from slurm_advisor.advise.prediction.demand import demands_of, levels_of, measured_rows
from slurm_advisor.advise.prediction.fuzzy import fit_centres, memberships_of, partition_coefficient
from slurm_advisor.cli.demo import demo
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.advice import JobClass
from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import Job, Request
from slurm_advisor.model.measured import MeasuredHistory

CLUSTER = Cluster("c", (Node("n1", 16, 64_000),), ())  # 4,000 MiB a CPU
USAGE = {"crunch": (0.98, 300, 0), "graph": (0.8, 3800, 0), "copy": (0.2, 200, 30e6)}


def runs(*programs):
    rng = np.random.default_rng(0)
    return History.of(
        Run(
            str(number),
            "ann",
            0,
            0,
            run_s=100,
            name=f"{program}_{number}",
            cpu_time_s=100 * USAGE[program][0] * rng.uniform(0.9, 1),
            used_memory_mib=USAGE[program][1] * rng.uniform(0.9, 1.1),
            io_bytes=100 * USAGE[program][2] * rng.uniform(0.5, 2),
        )
        for number, program in enumerate(programs)
    )


def job(name, user="ann", **request):
    return Job("1", 1, user, name=name, request=Request(**request))


def classes(jobs, history, cluster=CLUSTER):
    rows = memberships(jobs, history, cluster)
    assert rows.sum(axis=1) == pytest.approx(1)
    return [list(JobClass)[at] for at in rows.argmax(axis=1)]


def test_memberships_fall_with_squared_distance():
    centres = np.array([[0.0], [3.0]])
    shares = memberships_of(np.array([[1.0], [3.0]]), centres)
    assert shares == pytest.approx(np.array([[4 / 5, 1 / 5], [0, 1]]))


def test_centres_are_found_and_are_a_fixed_point():
    rng = np.random.default_rng(1)
    points = np.repeat(np.eye(3), 50, axis=0) + rng.normal(0, 0.05, (150, 3))
    centres = fit_centres(points, rng.dirichlet(np.ones(3), 150))
    assert centres[centres.argmax(axis=0)] == pytest.approx(np.eye(3), abs=0.03)
    weights = memberships_of(points, centres) ** 2
    for centre, column in zip(centres, weights.T, strict=True):
        assert centre == pytest.approx(np.average(points, axis=0, weights=column), abs=1e-4)


def test_a_job_takes_the_class_of_its_like_whatever_it_requests():
    jobs = [job(f"{program}_999", memory_per_cpu_mib=16_000) for program in USAGE]
    assert classes(jobs, runs(*list(USAGE) * 30)) == ["cpu", "memory", "io"]


def test_a_class_that_the_site_lacks_is_not_invented():
    history = runs(*["crunch"] * 60)
    assert memberships([job("crunch_1")], history, CLUSTER)[0] == pytest.approx([1, 0, 0], abs=0.01)
    rows = memberships([job("crunch_1"), job("graph_1")], runs(*["crunch", "graph"] * 30), CLUSTER)
    assert rows.argmax(axis=1).tolist() == [0, 1]
    assert rows[:, 2].max() < 0.01


def test_one_run_is_enough():
    found = [classes([job(f"{name}_7")], runs(name)) for name in USAGE]
    assert found == [["cpu"], ["memory"], ["io"]]


@pytest.mark.parametrize("history", [History.of(), runs(*list(USAGE) * 5)])
def test_a_job_with_no_like_is_classed_by_its_request(history):
    jobs = [
        job("copy_1", user="bob"),
        job("new", memory_per_cpu_mib=9000),
        job("new", cpus=2, memory_per_node_mib=32_000),
        job("new", cpus=16, memory_per_node_mib=32_000),
    ]
    assert classes(jobs, history) == ["cpu", "memory", "memory", "cpu"]


def test_runs_without_usage_and_wild_records_do_no_harm():
    odd = [
        Run("a", "ann", 0, 0, run_s=0, name="copy_1", cpu_time_s=0, used_memory_mib=1),
        Run("b", "ann", 0, 0, run_s=9, name="copy_1", cpu_time_s=nan),
        Run("c", "eve", 0, 0, run_s=1, cpu_time_s=1e12, used_memory_mib=1e13, io_bytes=1e19),
    ]
    history = History.of([*runs(*list(USAGE) * 30), *odd])
    assert classes([job(f"{name}_1") for name in USAGE], history) == ["cpu", "memory", "io"]


def test_no_jobs():
    assert memberships([], runs("copy"), CLUSTER).shape == (0, 3)


def test_the_demos_programs_are_classed_by_their_habits():
    snapshot, history = demo()
    found = classes(snapshot.jobs, history, snapshot.cluster)
    named = dict(zip((job.name for job in snapshot.jobs), found, strict=True))
    assert [named[name] for name in ("md_sweep", "assemble", "align")] == ["cpu", "memory", "io"]


def levels(history):
    return levels_of(demands_of(history, measured_rows(history)), 4096)


@pytest.fixture(scope="module")
def mason(shared_data):
    history = read_trace(shared_data / "sacct/mason-2017-usage-converted.sacct.gz").history
    return history.where(measured_rows(history))


@pytest.mark.parametrize("seed", range(3))
def test_memberships_match_scikit_fuzzy_from_the_same_start(shared_data, seed):
    rng = np.random.default_rng(seed)
    fox = levels(read_trace(shared_data / "sacct/fox-2025-05-03-usage.sacct.gz").history)
    for points in (fox, np.repeat(np.eye(3), 40, axis=0) + rng.normal(0, 0.3, (120, 3))):
        start = rng.dirichlet(np.ones(3), len(points))
        centres, theirs, *_, coefficient = cmeans(points.T, 3, 2, 1e-10, 1000, init=start.T)
        ours = fit_centres(points, start)
        assert np.abs(memberships_of(points, ours) - theirs.T).max() < 1e-6
        assert np.abs(ours - centres).max() < 1e-6
        assert partition_coefficient(memberships_of(points, ours)) == pytest.approx(coefficient)


def test_a_weight_counts_as_repeats():
    rng = np.random.default_rng(0)
    points, start = rng.random((30, 3)), rng.dirichlet(np.ones(3), 30)
    counts = rng.integers(1, 5, 30)
    repeated = fit_centres(points.repeat(counts, axis=0), start.repeat(counts, axis=0))
    assert fit_centres(points, start, counts) == pytest.approx(repeated)


def test_daily_refits_on_mason_keep_names_and_members(mason):
    points, ends_s = levels(mason), mason["start_s"] + mason["run_s"]
    days = (ends_s - ends_s.min()) // 86_400
    windows = [points[(days > day - 14) & (days <= day)] for day in range(14, days.max() + 1)]
    fits = [fit_classes(window) for window in windows]
    kept = [
        (old.memberships(window).argmax(axis=1) == new.memberships(window).argmax(axis=1)).mean()
        for old, new, window in zip(fits, fits[1:], windows[1:], strict=False)
    ]
    assert np.mean(kept) > 0.99 and min(kept) > 0.9
    assert {tuple(fit.names[:3]) for fit in fits} == {(0, 1, 0)}  # Mason has no I/O figures


def test_the_order_of_runs_and_a_huge_array_move_no_class():
    points = levels(runs(*list(USAGE) * 30))
    fit = fit_classes(points)
    assert fit_classes(points[::-1]).centres == pytest.approx(fit.centres)
    swamped = fit_classes(np.vstack([points, np.tile([0.1, 0.2, 0], (10_000, 1))]))
    assert swamped.memberships(points).argmax(axis=1).tolist() == [0, 1, 2] * 30


def test_confidence_grows_with_runs_that_agree():
    mixed = [run._replace(name="mixed") for run in runs("crunch", "crunch", "copy")]
    history = History.of([*runs("graph", *["crunch"] * 9), *mixed])
    found = expect([job(n) for n in ("new", "graph_", "crunch_", "mixed")], history, CLUSTER)
    assert found.like_runs.tolist() == [0, 1, 9, 3]
    assert found.confidence == pytest.approx([1 / 3, (4 / 3) / 2, (28 / 3) / 10, (7 / 3) / 4])


def test_confidence_foretells_the_next_week_on_mason(mason):
    weeks = (mason["start_s"] - mason["start_s"].min()) // (7 * 86_400)
    confidence, right = [], []
    for week in range(2, weeks.max() + 1):
        past, coming = mason.where((weeks >= week - 2) & (weeks < week)), mason.where(weeks == week)
        found = expect([job(run.name, run.user) for run in coming], past, Cluster("", (), ()))
        if len(past) and (known := found.like_runs > 0).any():
            actual = fit_classes(levels(past)).memberships(levels(coming)).argmax(axis=1)
            confidence += found.confidence[known].tolist()
            right += (found.memberships.argmax(axis=1) == actual)[known].tolist()
    confidence, right = np.array(confidence), np.array(right)
    sure = confidence >= 0.9
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.03)
    assert right[sure].mean() > 0.95
    assert right[sure].mean() > right[~sure].mean()


def by_agent(history, **totals):
    measured = MeasuredHistory.widened(history)
    for name, total in totals.items():
        measured[name][:] = total
    return measured


@pytest.mark.parametrize("totals", [{"cache_misses": 100 * 3e7}, {"page_faults": 100 * 4e5}])
def test_a_small_job_is_memory_bound_by_its_traffic(totals):
    assert classes([job("crunch_1")], by_agent(runs("crunch"), **totals)) == ["memory"]


def test_waiting_for_a_cpu_changes_no_level():
    def run(run_s):
        usage = {"cpu_time_s": 50, "used_memory_mib": 90, "io_bytes": 8e8}
        return History.of([Run("1", "ann", 0, 0, run_s=run_s, **usage)])

    assert levels(by_agent(run(400), cpu_wait_s=300)) == pytest.approx(levels(run(100)))
    assert levels(run(400)) != pytest.approx(levels(run(100)))
