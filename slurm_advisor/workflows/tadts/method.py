"""Plan with the policy, with the tree search, or with both."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slurm_advisor.errors import InputError
from slurm_advisor.learning.adam import Adam
from slurm_advisor.learning.network import Network
from slurm_advisor.workflows import baselines
from slurm_advisor.workflows.evaluator import evaluate
from slurm_advisor.workflows.problem import Budget, Options, Problem, Result, TaskSchedule, choice
from slurm_advisor.workflows.tadts import reinforce
from slurm_advisor.workflows.tadts.episode import (
    PartialPlan,
    backwards,
    game_of,
    new_log,
    new_plan,
    policy_of,
    seed_episodes,
)
from slurm_advisor.workflows.tadts.tree import new_tree, play
from slurm_advisor.workflows.tadts.view import FEATURES, SHORTLIST

_EPISODES = 10_000
_WORK = 2e7  # over all episodes, in hosts that the network scores
_OPENING = 0.1  # the share of episodes that the policy plays before the first tree
_BATCH = 12  # episodes, of the policy alone or of one tree
_SHARPNESS = 0.35  # the search draws from a flatter policy than training did
_LOYALTY = 4.0  # at most
_SLACK = 0.02  # at first, the search may follow a plan that is about this much longer
_RATE = 0.002  # of training on the graph itself
_HASTE = 30.0  # of the rule that stands in for the policy


@dataclass(frozen=True, slots=True)
class Design:
    search: str = "both"
    learns: bool = False  # goes on training on this graph, as the paper does
    turns: bool = True  # also plans from the exits to the entries
    features: int = FEATURES  # how many of them the network is shown


def tadts(
    problem: Problem, seed: int, budget: Budget, options: Options, network: Network
) -> Result:
    design = Design(
        choice(options, "tadts-search", ("both", "policy", "tree")),
        choice(options, "tadts-learn", ("no", "yes")) == "yes",
    )
    if design.search == "tree" and design.learns:
        raise InputError("--option tadts-learn: the tree alone has no network to train")
    own, episodes = search(problem, seed, budget, network, design)
    plans = {
        "tadts": own,
        "heft": baselines.heft(problem, seed, budget, {}).schedule,
        "serial": baselines.serial(problem, seed, budget, {}).schedule,
    }
    winner = min(plans, key=lambda name: plans[name].makespan)
    figures = {"evaluations": episodes, "own_makespan_s": own.makespan}
    return Result(plans[winner], {**figures, "found_by": winner})


def search(
    problem: Problem, seed: int, budget: Budget, network: Network, design: Design
) -> tuple[TaskSchedule, int]:
    """Return the shortest episode, with no fallback, and the number played."""
    tasks, hosts = problem.arrays.time_s.shape
    work = tasks * min(hosts, SHORTLIST) + (tasks + len(problem.arrays.parents)) * hosts / 50
    total = budget.evaluations or max(4, min(_EPISODES, int(_WORK / work)))
    player = _Player(problem, seed, network, design, total)
    for _ in player.rounds():
        if budget.out_of_time():
            break
    plan = player.turned(1, player.best) if player.best_side else player.best
    return problem.schedule(plan.order, plan.hosts), player.played


class _Player:
    """Side 0 is the graph as given, and side 1 is the graph turned round."""

    def __init__(
        self, problem: Problem, seed: int, network: Network, design: Design, total: int
    ) -> None:
        self._design, self._total, self._rng = design, total, np.random.default_rng(seed)
        self._network = _hasty() if design.search == "tree" else [a.copy() for a in network]
        self._network[0][design.features :] = 0
        self._network[-2] *= _SHARPNESS
        self._policy, self._adam = policy_of(self._network), Adam(self._network, _RATE)
        sides = [problem.arrays, backwards(problem.arrays)] if design.turns else [problem.arrays]
        self._games = [game_of(arrays) for arrays in sides]
        self._log = new_log(problem.arrays, min(_BATCH, 1 + total // 4))
        self.best, self.best_side, self.played = new_plan(problem.arrays), 0, 0
        seed_episodes(int(self._rng.integers(2**32)))

    def rounds(self) -> Iterator[None]:
        """Play from the start, in rank order. Then grow trees along a good plan, and follow on."""
        rng, sides = self._rng, len(self._games)
        ranked, side = [new_plan(game.arrays) for game in self._games], 0
        while self.played < self._total * (1 if self._design.search == "policy" else _OPENING):
            self._batch(side, ranked[side], root=None, loyalty=0.0)
            side = (side + 1) % sides
            yield
        line, side = self.best, self.best_side
        while self.played < self._total:
            if sides > 1:
                line, side = self.turned(side, line), 1 - side
            root = int(rng.integers(len(line.order)))
            found = self._batch(side, line, root, rng.uniform(0, _LOYALTY))
            slack = _SLACK * (1 - self.played / self._total) * rng.exponential()
            if found.makespan[0] <= line.makespan[0] * (1 + slack):
                line = found
            yield

    def turned(self, side: int, plan: PartialPlan) -> PartialPlan:
        """Return the plan for the other side: the same hosts, and the last to finish first."""
        here, there = self._games[side], self._games[1 - side]
        evaluate(here.arrays, here.state, plan.order, plan.hosts)
        order = len(plan.order) - 1 - np.lexsort((here.state.start, here.state.finish))[::-1]
        hosts = plan.hosts[::-1].copy()
        return PartialPlan(
            order, hosts, np.array([evaluate(there.arrays, there.state, order, hosts)])
        )

    def _batch(self, side: int, line: PartialPlan, root: int | None, loyalty: float) -> PartialPlan:
        """Return the best of a batch of episodes. With no `root`, no tree is grown."""
        game, log = self._games[side], self._log
        episodes = min(len(log.ends), self._total - self.played)
        found = PartialPlan(line.order.copy(), line.hosts.copy(), np.full(1, np.inf))
        tree = new_tree(0 if root is None else episodes)
        play(game, self._policy, log, tree, line, root or 0, loyalty, found, episodes)
        self.played += episodes
        if self._design.learns:
            slope = reinforce.gradient(self._network, log, episodes)
            slope[0][self._design.features :] = 0
            self._adam.descend(slope)
        if found.makespan[0] <= self.best.makespan[0]:
            self.best, self.best_side = found, side
        return found


def _hasty() -> Network:
    """Set weights by hand, for the tree alone: the later a host would finish, the less likely."""
    network = [np.zeros_like(array) for array in reinforce.untrained(0)]
    network[0][0, 0], network[2][0, 0], network[4][0, 0] = 1, 1, -_HASTE
    return network
