"""Each predictor and ordering in the tables works live, in a replay and in `explain`."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.advise.placement.methods import make_chooser
from slurm_advisor.analysis.explain.explain import explain
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.model.methods import ORDERINGS, PREDICTORS
from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.replay.metrics import score
from slurm_advisor.replay.names import ORDERED
from slurm_advisor.replay.placement.job_usage import usages_of
from slurm_advisor.replay.placement.placed import Conditions, run_placed
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.scheduler.tables import LINK
from slurm_advisor.scheduler.workload import workload_of
from tests.support.asking import LONG, applied, ask, lifts
from tests.support.queues import HOUR, NOW, busy_node, waiting
from tests.support.replays import job, site, workload_for


def start_order(policy, runs, **order):
    settings = Settings(order=OrderSettings(**order))
    schedule = run_policy(policy, workload_for(site(4), runs), settings, print)
    return schedule.starts_s.argsort().tolist()


@pytest.mark.parametrize("method", ORDERINGS)
def test_every_ordering_advises_and_explain_tells_of_it(method):
    shorts = [waiting(number, limit_s=60 * number) for number in range(3, 9)]
    queue = busy_node(LONG, waiting(2, limit_s=9 * HOUR), *shorts)
    advice = ask(queue, method=method)
    assert advice.after.mean_wait_s < advice.before.mean_wait_s
    assert all(map(is_our_factor, lifts(advice).values()))
    lifted = next(iter(lifts(advice)))
    assert (
        "has raised its priority"
        in explain(applied(queue, advice), History.of(), lifted).advisor[0]
    )


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("easy", [0, 1, 2, 3]), ("sjf", [0, 3, 2, 1]), ("saf", [0, 2, 3, 1]), ("f1", [0, 1, 2, 3])],
)
def test_a_published_ordering_owns_the_queue(policy, expected):
    runs = [job(0, 1000, 4), job(1, 900, 4), job(2, 500, 3), job(3, 400, 4)]
    assert start_order(policy, runs) == expected


def test_an_ordering_advises_in_a_replay():
    runs = [job(0, 1000, 4), job(1, 9000, 3), job(2, 500, 3), job(3, 400, 4)]
    assert start_order("advisor", runs, method="sjf") == [0, 3, 2, 1]
    assert start_order("advisor", runs, method="saf") == [0, 2, 3, 1]


@pytest.mark.parametrize("policy", ORDERED)
def test_no_ordering_overfills_a_node(policy):
    rng = np.random.default_rng(0)
    runs = [job(at, int(rng.integers(9, 900)), 4, limit_s=900) for at in range(0, 3000, 50)]
    starts_s = run_policy(policy, workload_for(site(4), runs), Settings(), print).starts_s
    order = starts_s.argsort()
    assert (np.diff(starts_s[order]) >= np.array([run.run_s for run in runs])[order][:-1]).all()


def test_easy_plus_plus_gives_its_published_slowdown(shared_data):
    trace = read_trace(shared_data / "swf/kth-sp2.swf.gz")
    workload = workload_of(trace.history, trace.cluster)
    measures = score(workload, run_policy("easy++", workload, Settings(), print)).measures
    assert measures["mean_bounded_slowdown"] == pytest.approx(63.5, rel=0.1)


@pytest.mark.parametrize("name", PREDICTORS)
def test_explain_and_advice_go_by_the_configured_predictor(name):
    past = History.of([Run("", "ann", 0, 0, NOW - 9999, 900, limit_s=HOUR, cpus=4)] * 20)
    queue, settings = busy_node(waiting(1), waiting(2, "bob")), OrderSettings(predictor=name)
    predicted_s = ask(queue, history=past, predictor=name, evaluations=0).jobs[0].predicted_run_s
    run_s = HOUR if name == "limit" else 900
    assert predicted_s == pytest.approx(run_s, abs=60)
    ann, bob = (explain(queue, past, n, settings=Settings(order=settings)).estimate for n in "12")
    assert bob.start_s - ann.start_s == pytest.approx(run_s, abs=60)


def test_placement_and_dependencies_can_be_combined():
    cluster, runs, settings = site(4, 4, 4), [job(0, 100) for _ in range(9)], Settings()
    workload = replace(workload_for(cluster, runs), links=np.array([(0, 7), (7, 8)], LINK))
    conditions = Conditions(usages_of(History.of(runs), cluster, settings))
    chooser = make_chooser("round-robin", settings.placement, 0)
    schedule = run_placed("advisor", workload, settings, conditions, chooser)
    assert schedule.starts_s[7:].tolist() == [100, 200]
    assert schedule.sharing.measures["moved_jobs"] > 0
