"""Train both levels by double Q-learning, from the choices that they make."""

from dataclasses import dataclass

import numpy as np

from slurm_advisor.advise.placement.hits.policy import Policy, best
from slurm_advisor.advise.placement.hits.state import HitsOffer, group_inputs, machine_inputs
from slurm_advisor.learning.adam import Adam
from slurm_advisor.learning.network import Array, Network, activations, backward, forward

DISCOUNT = 0.9
BATCH = 50
GROUP_MEMORY = 50_000
MACHINE_MEMORY = 10_000
_RATE = 2e-3
_GAIN = 5  # on rewards, before they are squashed, so that blunders do not drown fine differences
_LEAST_EXPLORATION = 0.05
_CHOICES_PER_UPDATE = 4
_UPDATES_PER_TARGET = 200


@dataclass(slots=True)
class Step:
    chosen: Array
    reward: float  # may be put right when the task has ended
    following: Array  # every candidate of this level's next choice


class DoubleDqn:
    """One level. It changes `network` in place."""

    def __init__(self, network: Network, memory: int, rng: np.random.Generator) -> None:
        self.network = network
        self.adam = Adam(network, _RATE)
        self._target = [array.copy() for array in network]
        self._memory: list[Step] = []
        self._capacity = memory
        self._rng = rng
        self._steps = 0
        self.last: Step | None = None

    def pick(self, candidates: Array, exploration: float) -> int:
        if self._rng.random() < exploration:
            return int(self._rng.integers(len(candidates)))
        return best(self.network, candidates)

    def learn(self, candidates: Array, picked: int, reward: float) -> None:
        last, self.last = self.last, Step(candidates[picked], reward, candidates)
        if last is None:
            return
        last.following = candidates
        slot = self._steps % self._capacity
        self._memory[slot : slot + 1] = [last]
        self._steps += 1
        if self._steps >= BATCH and self._steps % _CHOICES_PER_UPDATE == 0:
            self._update()
        if self._steps % (_CHOICES_PER_UPDATE * _UPDATES_PER_TARGET) == 0:
            self._target = [array.copy() for array in self.network]

    def end_episode(self) -> None:
        """The queue goes on where our record stops, so the last choice has no known sequel."""
        self.last = None

    def targets(self, steps: list[Step]) -> Array:
        """The learning network picks the next candidate, and the target network values it."""
        following = np.concatenate([step.following for step in steps])
        counts = np.array([len(step.following) for step in steps])
        scores = np.full((len(steps), counts.max()), -np.inf, np.float32)
        scores[np.arange(counts.max()) < counts[:, None]] = forward(self.network, following)[:, 0]
        picks = counts.cumsum() - counts + scores.argmax(axis=1)
        earned = np.arcsinh(np.array([step.reward for step in steps], np.float32) * _GAIN)
        targets: Array = earned + DISCOUNT * forward(self._target, following[picks])[:, 0]
        return targets

    def _update(self) -> None:
        steps = [self._memory[at] for at in self._rng.integers(len(self._memory), size=BATCH)]
        passed = activations(self.network, np.array([step.chosen for step in steps]))
        errors = passed[-1] - self.targets(steps)[:, None]
        smooth_l1_slope = errors.clip(-1, 1) / BATCH
        self.adam.descend(backward(self.network, passed, smooth_l1_slope))


class Learner:
    """Chooses as a `Policy` does, exploring less and less, and trains `policy` as it goes."""

    def __init__(self, seed: int, choices: int) -> None:
        self.policy = Policy.untrained(seed)
        self.made = 0
        self._choices = choices
        rng = np.random.default_rng([seed, 1])
        self._groups = DoubleDqn(self.policy.groups, GROUP_MEMORY, rng)
        self._machines = DoubleDqn(self.policy.machines, MACHINE_MEMORY, rng)

    @property
    def progress(self) -> float:
        return min(self.made / self._choices, 1.0)

    def choose(self, offer: HitsOffer, rewards: Array) -> int:
        """Each level is charged what its own pick gave up of the best reward on offer.

        Tasks differ far more than one task's machines do, and that noise would drown the signal.
        """
        exploration = max(1 - 3 * self.progress, _LEAST_EXPLORATION)
        groups = group_inputs(offer)
        group = self._groups.pick(groups, exploration)
        members = offer.members(group)
        machines = machine_inputs(offer, members)
        member = self._machines.pick(machines, exploration)
        within = rewards[members]
        self._groups.adam.rate = self._machines.adam.rate = _RATE * (1.02 - self.progress)
        self._groups.learn(groups, group, within.max() - rewards.max())
        self._machines.learn(machines, member, within[member] - within.max())
        self.made += 1
        return int(members[member])

    def last_steps(self) -> list[Step]:
        return [level.last for level in (self._groups, self._machines) if level.last]

    def end_episode(self) -> None:
        self._groups.end_episode()
        self._machines.end_episode()
