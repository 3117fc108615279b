import numpy as np
import pytest

from benchmarks import hits_cloud, hits_paper
from benchmarks.hits_cloud import Cloud, Task, baselines, online, run
from slurm_advisor.advise.placement.hits.learner import DISCOUNT, DoubleDqn, Step
from slurm_advisor.advise.placement.hits.policy import Policy, guarded, rewards
from slurm_advisor.advise.placement.hits.state import HitsOffer, group_inputs, machine_inputs

OFFER = HitsOffer(
    whole=np.array([0.1, 0.2]),
    idle_share=np.array([0.2, 0.6]),
    group_of=np.array([0, 0, 1]),
    busy=np.array([0.0, 0.5, 3.0]),
    run=np.array([1.0, 1.0, 0.5]),
    price=np.array([4.0, 2.0, 4.0]),
    late=np.array([-0.25, 0.25, 2.25]),
    slack=1.0,
)


def line(slope):
    return [np.array([[slope]], np.float32), np.zeros(1, np.float32)]


def test_the_levels_have_the_papers_inputs():
    assert group_inputs(OFFER).shape == (2, 18)
    assert machine_inputs(OFFER, OFFER.members(0)).shape == (2, 20)


def test_the_reward_is_equation_22_with_a_bonus_for_idle_groups():
    plain = np.array([2 / 4, 1 * 0.75 - 0.25, 1 * 0.1 - 2.25])
    assert rewards(OFFER, haste=1, thrift=1, balance=0) == pytest.approx(plain)
    bonus = np.array([-0.2, -0.2, 0.2])
    assert rewards(OFFER, haste=1, thrift=1, balance=1) == pytest.approx(plain + bonus)


def test_the_guard_overrules_only_a_far_later_end():
    assert [guarded(OFFER, machine) for machine in range(3)] == [0, 1, 0]


def test_one_network_picks_the_next_candidate_and_the_other_values_it():
    level = DoubleDqn(line(-1), 10, np.random.default_rng(0))
    level.network[0][:] = 1  # it now prefers the largest input, and its target the smallest
    following = np.array([[1], [5], [2]], np.float32), np.array([[-3]], np.float32)
    targets = level.targets([Step(np.zeros(1), 0.0, each) for each in following])
    assert targets == pytest.approx([DISCOUNT * -5, DISCOUNT * 3])


def test_a_level_gives_up_a_small_reward_for_a_larger_one_later():
    grab, wait, prize = np.eye(3, dtype=np.float32)
    network = [np.zeros((3, 1), np.float32), np.zeros(1, np.float32)]
    level, start = DoubleDqn(network, 500, np.random.default_rng(0)), np.array([grab, wait])
    level.adam.rate = 0.02
    for _ in range(3000):
        picked = level.pick(start, exploration=1)
        level.learn(start, picked, 0.0 if picked else 0.05)
        if picked:
            level.learn(prize[None], 0, 0.5)
    assert level.pick(start, exploration=0) == 1


def test_a_vm_serves_its_queue_in_turn_and_is_paid_by_the_second():
    cloud = Cloud(np.random.default_rng(0))
    task = Task(np.array([100.0, 40.0]), cloud.rates[0] * (3, 1), duration_s=5)
    cloud.assign(task, 0)
    cloud.assign(task, 0)
    mips, bandwidth = cloud.rates[0]
    assert (cloud.free_s[0], cloud.overdue_s) == pytest.approx((8, 8 - 5))
    assert cloud.cost == pytest.approx(8 * (0.0003 * mips + 0.063 * 5 + 0.248 * (bandwidth - 5)))


def test_a_short_training_beats_no_training_and_the_blind_baselines(monkeypatch):
    monkeypatch.setattr(hits_cloud, "BATCHES", 20)
    policy = hits_paper.trained(seed=0, choices=3000)

    def score(schedule):
        return hits_paper.geometric_mean(run(schedule, 0.8, [hits_paper.TESTING, 0]))

    learned = score(online(policy.unguarded))
    assert learned < 0.5 * score(online(Policy.untrained(0).unguarded))
    assert learned < 0.8 * min(score(baselines(0)[name]) for name in ("random", "round robin"))
