import numpy as np
import pytest

from slurm_advisor.advise.placement.swarm import Swarm, late_decay, linear, sigmoid, sigmoid_like

RULES = [linear, sigmoid, sigmoid_like, late_decay]
UPPER = np.full(4, 10.0)


def bowl(positions):
    return -((positions - [1, 9, 4, 10]) ** 2).sum(axis=1)


@pytest.mark.parametrize("inertia", RULES)
def test_the_swarm_finds_the_top_within_its_bounds_and_budget(inertia):
    seen = []

    def fitness(positions):
        seen.append(positions)
        return bowl(positions)

    start = np.random.default_rng(0).random((40, 4)) * UPPER
    best = Swarm(90, inertia=inertia).maximise(fitness, start, UPPER, seed=0)
    assert best == pytest.approx([1, 9, 4, 10], abs=0.05)
    assert len(seen) == 91
    tried = np.concatenate(seen)
    assert ((tried >= 0) & (tried <= UPPER)).all()
    assert bowl(best[None])[0] == bowl(tried).max()


@pytest.mark.parametrize("inertia", RULES)
def test_inertia_falls(inertia):
    weights = [inertia(step / 100) for step in range(101)]
    assert weights == sorted(weights, reverse=True)
    assert weights[0] > 0.89
    assert 0.4 <= weights[-1] < 0.43


def test_among_equals_the_first_particle_wins():
    start = np.random.default_rng(0).random((5, 4))
    best = Swarm(10).maximise(lambda positions: np.zeros(len(positions)), start, UPPER, seed=0)
    assert best.tolist() == start[0].tolist()
