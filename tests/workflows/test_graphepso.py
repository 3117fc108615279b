"""GraphEPSO, its training, and its paper's baselines. test_every_method.py checks their plans."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

from slurm_advisor.cli.workflow import command
from slurm_advisor.errors import InputError
from slurm_advisor.formats.weights_file import LearnedWeights, write_weights
from slurm_advisor.model.workflow import Host, Platform, Task, workflow_of
from slurm_advisor.workflows import weights
from slurm_advisor.workflows.graphepso import encoder, training
from slurm_advisor.workflows.graphepso.baselines.ql_heft import best_next
from slurm_advisor.workflows.graphepso.batches import cloud, random_batch
from slurm_advisor.workflows.graphepso.method import INERTIAS
from slurm_advisor.workflows.graphepso.objectives import Fitness, Meter, Objectives
from slurm_advisor.workflows.graphepso.orders import by_rule
from slurm_advisor.workflows.graphepso.tally import stacked
from slurm_advisor.workflows.methods import solve
from slurm_advisor.workflows.planning import plan
from slurm_advisor.workflows.problem import Budget, problem_of
from slurm_advisor.workflows.ranks import priority_order
from tests.support.workflows import awkward_case, check_plan, paper_example

SEARCHES = ("graphepso", "mggs", "hdpso", "ql-heft")


@pytest.fixture(scope="module")
def batch():
    rng = np.random.default_rng(5)
    platform = cloud(rng, 12)
    return problem_of(random_batch(rng, platform, 20, 0.5, skew=1), platform)


def objectives(problem, method, **options):
    return Meter(problem).objectives(
        stacked([solve(method, problem, 0, Budget(200), options).schedule])
    )


def test_objectives_of_a_plan_worked_by_hand():
    hosts = tuple(Host(name, idle_watts=3, busy_watts=10) for name in "ab")
    unusable = Host("gpu", device="gpu")
    tasks = [Task("x", 30.0, dag="1"), Task("y", 10.0, dag="2")]
    problem = problem_of(workflow_of("w", tasks, []), Platform((*hosts, unusable)))
    found = Meter(problem).objectives(problem.population([0, 1], [[0, 1], [0, 0]]))
    assert found.time_s.tolist() == [20, 35]
    assert found.energy_j.tolist() == [6 * 30 + 7 * 40, 6 * 40 + 7 * 40]
    # Apart, the servers carry 1.5 and 0.5 of the mean; together, 2 and the floor of 0.01.
    assert found.balance == pytest.approx([(1 / 3 + (2 / 3 + 0.5) / 2) / 2, (0.5 + 0.01) / 2 / 2])


def test_the_papers_fitness():
    found = Objectives(np.array([16.0]), np.array([1024.0]), np.array([1.0]))
    assert Fitness(as_printed=True).of(found) == pytest.approx(1 / 4 + 1 / 10 + 1)


def test_it_is_fitter_than_heft_and_every_baseline(batch):
    rivals = [objectives(batch, name, aim="fitness") for name in ("msjf", *SEARCHES[1:])]
    best = max(Fitness().of(each) for each in [objectives(batch, "heft"), *rivals])
    assert Fitness().of(objectives(batch, "graphepso")) > best


def test_each_weight_steers_its_own_objective(batch):
    names = ("time", "energy", "balance")
    found = np.hstack(
        [objectives(batch, "graphepso", **dict.fromkeys(names, "0") | {n: "1"}) for n in names]
    )
    assert [found[0].argmin(), found[1].argmin(), found[2].argmax()] == [0, 1, 2]


def test_each_option_changes_the_plan(batch):
    choices = [{"inertia": name} for name in INERTIAS]
    choices += [
        {"order": "rank"},
        {"order": "rule"},
        {"fitness": "paper"},
        {"particles": "devices"},
    ]
    times = {objectives(batch, "graphepso", **options).time_s[0] for options in choices}
    assert len(times) == len(choices)


@pytest.mark.parametrize("options", [{"particles": "devices"}, {"fitness": "paper"}, {"time": "0"}])
def test_plans_under_other_options_pass_the_checker(options):
    for seed in range(6):
        case = awkward_case(seed)
        check_plan(*case, plan(problem_of(*case), "graphepso", seed, Budget(60), options))


@pytest.mark.parametrize("method", SEARCHES)
def test_a_search_spends_its_budget_exactly_and_stops_when_told(batch, method):
    for allowed in (1, 2, 3, 47):
        assert solve(method, batch, 0, Budget(allowed)).figures["evaluations"] == allowed
    assert solve(method, batch, 0, Budget(10**9, lambda: True)).figures["evaluations"] <= 20


@pytest.mark.parametrize("method", SEARCHES)
def test_a_search_starts_from_heft_and_improves_on_it(method):
    problem = problem_of(*paper_example())
    assert solve(method, problem, 0, Budget(1)).schedule.makespan == 80
    assert solve(method, problem, 0, Budget(400)).schedule.makespan < 80


def test_msjf_runs_short_jobs_first():
    tasks = [Task(name, run_s, dag=name) for name, run_s in (("a", 9.0), ("b", 1.0), ("c", 4.0))]
    problem = problem_of(workflow_of("w", tasks, []), Platform((Host("h"),)))
    assert solve("msjf", problem).schedule.start.tolist() == [5, 0, 1]


def test_q_learning_looks_at_exactly_the_ready_tasks(batch):
    rng, parents, children = np.random.default_rng(0), batch.arrays.parents, batch.edge_children()
    value = rng.random(len(batch.tasks))
    order = priority_order(batch.arrays, rng.random(len(value)))
    found, left = best_next(order, parents, children, value), np.ones(len(value), bool)
    for task in order:
        left[task] = False
        ready = left.copy()
        ready[children[left[parents]]] = False
        assert found[task] == value[ready].max(initial=0)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"inertia": "fast"}, "'fast' is not one of"),
        ({"time": "-1"}, "time: '-1' is not a number"),
        ({"energy": "nan"}, "energy: 'nan' is not a number"),
        ({"time": "0", "energy": "0", "balance": "0"}, "cannot all be 0"),
        ({"fitness": "paper", "time": "2"}, "takes no weights"),
        ({"graphepso-weights": "absent.json"}, "absent.json"),
    ],
)
def test_bad_options_are_named(batch, options, complaint):
    with pytest.raises(InputError, match=complaint):
        solve("graphepso", batch, options=options)


def test_weights_of_another_shape_are_refused(batch, tmp_path):
    path = tmp_path / "other.json"
    write_weights(path, LearnedWeights("graphepso", {"device.0": np.zeros((2, 2))}, {}))
    with pytest.raises(InputError, match=r"other\.json.*wrong shape"):
        solve("graphepso", batch, options={"graphepso-weights": str(path)})


def test_priorities_do_not_depend_on_the_unit_of_time(batch):
    arrays = batch.arrays._replace(
        time_s=60 * batch.arrays.time_s, s_per_byte=60 * batch.arrays.s_per_byte
    )
    priorities = partial(encoder.priorities, weights.load("graphepso"))
    assert priorities(replace(batch, arrays=arrays)) == pytest.approx(priorities(batch), abs=1e-3)


def test_shipped_weights_beat_untrained_ones_and_the_rule_that_they_began_from():
    rng, gains = np.random.default_rng(99), []
    for _ in range(12):
        lesson = training.Lesson(rng, 9, 20)
        nets = (weights.load("graphepso"), encoder.untrained(0))
        orders = [encoder.scores(net["score"], lesson.embedded(net)) for net in nets]
        gains.append(lesson.rewards([*orders, lesson.rule]))
    shipped, untrained, rule = np.mean(gains, axis=0)
    assert shipped > rule > untrained


def test_the_command_trains_weights_that_plans_then_use(batch, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SERVERS_AND_DAGS", ((6, 10),))
    monkeypatch.setattr(training, "_BATCHES_A_STEP", 1)
    monkeypatch.setattr(training, "train", partial(training.train, batches=6, steps=40))
    path = tmp_path / "own.json"
    result = CliRunner().invoke(command, ["train", "graphepso", "-o", str(path), "--seed", "3"])
    assert result.exit_code == 0, result.output
    trained = encoder.priorities(weights.load("graphepso", str(path)), batch)
    untrained = encoder.priorities(encoder.untrained(3), batch)
    assert np.var(trained - by_rule(batch)) < np.var(untrained - by_rule(batch)) / 2
    own = objectives(batch, "graphepso", **{"graphepso-weights": str(path)})
    assert own.time_s != objectives(batch, "graphepso").time_s
