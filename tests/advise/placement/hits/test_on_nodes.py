from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.advise import advise
from slurm_advisor.advise.placement.choice import Ending, JobView, NodeView
from slurm_advisor.advise.placement.hits.learner import Learner
from slurm_advisor.advise.placement.hits.nodes import Hits, LearningHits, offer_of
from slurm_advisor.advise.placement.hits.policy import Policy
from slurm_advisor.advise.placement.methods import make_chooser
from slurm_advisor.errors import InputError
from slurm_advisor.formats.config import load_settings
from slurm_advisor.formats.hits_file import write_hits
from slurm_advisor.model.cluster import Cluster, Node, Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.hits_model import HitsModel
from slurm_advisor.model.job import JobState, NodeAllocation
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.snapshot import Snapshot
from tests.support.queues import NOW, waiting

SETTINGS = PlacementSettings()
JOB = JobView(7, np.array([2.0, 0, 0]), np.array([0.0, 0, 1]), 0, 600, 600, 0, 0)


def contrary():
    """Networks that want the latest finish: input 4 is a node's lateness over the least."""
    machines = np.zeros((20, 1), np.float32)
    machines[4] = 1
    bias = np.zeros(1, np.float32)
    return Policy([np.zeros((18, 1), np.float32), bias], [machines, bias])


def loaded(*io):
    ones, load = np.ones(len(io)), np.outer(io, (0, 0, 1))
    rows, capacity = np.arange(len(io)), np.outer(ones, (16, np.inf, 0))
    fixed = rows, 0 * rows, capacity, ones, 50 * ones, 150 * ones
    return NodeView(*fixed, capacity, 0.5 * ones, ones, load, 0 * load, 9000 * ones)


@pytest.mark.parametrize(
    ("loads", "row"),
    [((0.1, 0.0, 0.2), 2), ((0.1, 0.0, 0.9), 1), ((0.1, 0.105), 0)],
    ids=["the networks choose", "far later is overruled", "no hint for next to nothing"],
)
def test_rules_guard_the_networks(loads, row):
    assert Hits(contrary(), SETTINGS).choose(JOB, loaded(*loads)) == row


def test_of_many_nodes_a_few_unlike_ones_are_shown_with_slurms_pick_and_the_best():
    slowdown, loads = np.eye(3), np.random.default_rng(0).uniform(0.1, 1, 1000)
    loads[500] = 0
    rows, _ = offer_of(JOB, loaded(*loads), slowdown)
    assert (rows[0], 500 in rows, len(rows) <= 32) == (0, True, True)
    assert offer_of(JOB, loaded(0.5, 0.2, 0.5, 0.2), slowdown)[0].tolist() == [0, 1]


def test_a_jobs_real_slowdown_corrects_its_reward():
    learner = Learner(0, 100)
    chooser = LearningHits(learner, SETTINGS)
    chooser.choose(JOB, loaded(0.0, 0.1))
    steps = learner.last_steps()
    before = np.array([step.reward for step in steps])
    chooser.ended(Ending(JOB.key, 0, 0, 900, 1.5, False))
    assert (before - [step.reward for step in steps]).round(1).tolist() in ([0.5] * 2, [0.4] * 2)


@pytest.fixture
def configured(tmp_path):
    def settings(model='hits_model = "model.json"', approved=None):
        if approved is not None:
            policy = contrary()
            stored = HitsModel("It lost.", approved, tuple(policy.groups), tuple(policy.machines))
            write_hits(tmp_path / "model.json", stored, {})
        text = f'[placement]\nmethod = "hits"\nhint_queued_jobs = true\nmin_gain = 0\n{model}\n'
        text += "[placement.slowdown]\ncpu_by_cpu = 0.1\n"
        (tmp_path / "advisor.toml").write_text(text)
        return load_settings(tmp_path / "advisor.toml")

    return settings


def advice_under(settings):
    """Slurm picks n0, and n1 is the more loaded: only the contrary networks would go there."""
    nodes = tuple(Node(name, 16, features=(f"advisor_{name}",)) for name in ("n0", "n1"))
    nodes = (replace(nodes[0], cpu_load=1.0), replace(nodes[1], cpu_load=8.0))
    running = [
        replace(
            waiting(90 + at, "zed", cpus=8, limit_s=90_000),
            state=JobState.RUNNING,
            start_s=NOW - 9000,
            allocation=(NodeAllocation(f"n{at}", 8),),
        )
        for at in range(2)
    ]
    cluster = Cluster("test", nodes, (Partition("main", ("n0", "n1")),))
    snapshot = Snapshot(NOW, cluster, (*running, waiting(1, cpus=2)))
    return advise(snapshot, History.of([]), Ledger(), settings)


def test_an_approved_models_choice_becomes_a_hint(configured):
    advice = advice_under(configured(approved=True))
    assert advice.jobs[0].prefer == "advisor_n1"
    assert not any("HITS" in note for note in advice.notes)


@pytest.mark.parametrize(
    ("how", "why"),
    [
        ({"approved": False}, "It lost."),
        ({"model": ""}, "names no file"),
        ({}, "model.json: cannot read it"),
    ],
)
def test_otherwise_the_default_places_and_a_note_says_why(configured, how, why):
    advice = advice_under(configured(**how))
    assert advice.jobs[0].prefer == ""
    assert "not by HITS" in advice.notes[0]
    assert why in advice.notes[0]


def test_a_replay_refuses_a_damaged_model_and_takes_a_beaten_one(configured, tmp_path):
    chooser = make_chooser("hits", configured(approved=False).placement, 0)
    assert chooser.choose(JOB, loaded(0.0, 0.2)) == 1
    path = tmp_path / "model.json"
    path.write_text(path.read_text().replace('"approved":false', '"approved":true'))
    with pytest.raises(InputError, match=r"model\.json: it is damaged or was edited"):
        make_chooser("hits", configured().placement, 0)


def test_the_loaded_model_is_no_key_of_the_config(configured):
    with pytest.raises(InputError, match=r"unknown key 'placement\.hits'"):
        configured(model="hits = 1")
