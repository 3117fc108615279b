"""One episode: the policy gives each task in turn a host, and the evaluator places it."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Floats, Ints, inner, leaf
from slurm_advisor.learning.network import Network
from slurm_advisor.workflows.evaluator import Arrays, State, clear, new_state, place
from slurm_advisor.workflows.ranks import rank_order
from slurm_advisor.workflows.tadts.view import (
    FEATURES,
    SHORTLIST,
    Outline,
    Sight,
    Singles,
    describe,
    forget,
    new_sight,
    notice,
    outline_of,
    shortlist,
)

UNITS = 32
LAYERS = (FEATURES, UNITS, UNITS, 1)
_MOST_ROWS = 400_000


class TaskPolicy(NamedTuple):
    """One network scores every host, and a softmax over the scores picks one."""

    first: Singles
    first_bias: Singles
    second: Singles
    second_bias: Singles
    last: Singles
    hidden: Singles  # scratch
    chances: Floats


class Log(NamedTuple):
    """A batch of episodes, with a row for each host that the policy weighed."""

    features: Singles
    slope: Floats  # of the log chance of the choice made, by this row's score
    ends: Ints  # by episode: the rows up to its end
    makespans: Floats


class PartialPlan(NamedTuple):
    order: Ints
    hosts: Ints  # by task
    makespan: Floats  # one cell


class Game(NamedTuple):
    """Everything that the episodes of one problem share."""

    arrays: Arrays
    outline: Outline
    sight: Sight
    state: State
    waiting: Ints  # by task: its parents not yet placed, or -1 once it is
    order: Ints  # of this episode


def game_of(arrays: Arrays) -> Game:
    waiting, order = np.zeros((2, len(arrays.time_s)), np.int64)
    return Game(arrays, outline_of(arrays), new_sight(arrays), new_state(arrays), waiting, order)


def backwards(arrays: Arrays) -> Arrays:
    """Turn every edge round. Task t becomes task n - 1 - t, so that parents still come first."""

    def turned(at: Ints, others: Ints, sizes: Floats) -> tuple[Ints, Ints, Floats]:
        return at[-1] - at[::-1], len(arrays.time_s) - 1 - others[::-1], sizes[::-1].copy()

    return Arrays(
        arrays.time_s[::-1].copy(),
        arrays.s_per_byte.T.copy(),
        *turned(arrays.child_at, arrays.children, arrays.child_bytes),
        *turned(arrays.parent_at, arrays.parents, arrays.parent_bytes),
    )


def policy_of(network: Network) -> TaskPolicy:
    """The policy shares the network's arrays, so it follows their training."""
    first, first_bias, second, second_bias, last = (np.asarray(a, np.float32) for a in network[:5])
    scratch = np.zeros((2, UNITS), np.float32), np.zeros(SHORTLIST)
    return TaskPolicy(first, first_bias, second, second_bias, last, *scratch)


def new_log(arrays: Arrays, episodes: int) -> Log:
    """Make room for that many episodes, or for fewer of a large problem."""
    tasks, hosts = arrays.time_s.shape
    each = tasks * min(hosts, SHORTLIST)
    episodes = max(1, min(episodes, _MOST_ROWS // each))
    rows = episodes * each
    return Log(
        np.empty((rows, FEATURES), np.float32),
        np.empty(rows),
        np.zeros(episodes, np.int64),
        np.zeros(episodes),
    )


def new_plan(arrays: Arrays) -> PartialPlan:
    """Return HEFT's order, with no hosts yet."""
    return PartialPlan(rank_order(arrays), np.full(len(arrays.time_s), -1), np.full(1, np.inf))


@leaf
def seed_episodes(seed: int) -> None:
    np.random.seed(seed)


@inner
def begin(game: Game) -> None:
    clear(game.state)
    forget(game.sight)
    for task in range(len(game.waiting)):
        game.waiting[task] = game.arrays.parent_at[task + 1] - game.arrays.parent_at[task]


@inner
def move(game: Game, step: int, task: int, host: int) -> None:
    arrays = game.arrays
    place(arrays, game.state, task, host)
    notice(arrays, game.outline, game.sight, game.state, task)
    game.order[step], game.waiting[task] = task, -1
    for edge in range(arrays.child_at[task], arrays.child_at[task + 1]):
        game.waiting[arrays.children[edge]] -= 1


@inner
def _layer(inputs: Singles, weights: Singles, biases: Singles, outputs: Singles) -> None:
    """Four inputs at a time, which spares three quarters of the stores."""
    for unit in range(len(outputs)):
        outputs[unit] = biases[unit]
    for group in range(len(inputs) // 4):
        at = 4 * group
        a, b, c, d = inputs[at], inputs[at + 1], inputs[at + 2], inputs[at + 3]
        for unit in range(len(outputs)):
            near = a * weights[at, unit] + b * weights[at + 1, unit]
            outputs[unit] += near + (c * weights[at + 2, unit] + d * weights[at + 3, unit])
    for unit in range(len(outputs)):
        outputs[unit] = max(outputs[unit], np.float32(0))


@inner
def weigh(game: Game, policy: TaskPolicy, task: int, rows: Singles) -> int:
    """Score the task's shortlist into `policy.chances`, and return its length."""
    count = shortlist(game.arrays, game.sight, game.state, task)
    describe(game.arrays, game.outline, game.sight, game.state, task, rows[:count])
    for at in range(count):
        _layer(rows[at], policy.first, policy.first_bias, policy.hidden[0])
        _layer(policy.hidden[0], policy.second, policy.second_bias, policy.hidden[1])
        score = np.float32(0)
        for unit in range(UNITS):
            score += policy.hidden[1, unit] * policy.last[unit, 0]
        policy.chances[at] = score
    return count


@inner
def sample(chances: Floats, count: int, sharpness: float) -> int:
    """Turn scores into chances, in place, and draw one."""
    top, total = chances[0], 0.0
    for at in range(count):
        top = max(top, chances[at])
    for at in range(count):
        chances[at] = np.exp(sharpness * (chances[at] - top))
        total += chances[at]
    draw, chosen = np.random.random(), 0
    for at in range(count):
        chances[at] /= total
        if draw > 0:
            draw, chosen = draw - chances[at], at
    return chosen


@inner
def roll_out(
    game: Game,
    policy: TaskPolicy,
    log: Log,
    episode: int,
    step: int,
    line: PartialPlan,
    loyalty: float,
) -> float:
    """Place the tasks still left in the order of `line`, whose hosts get `loyalty` as a bonus."""
    row, makespan = log.ends[episode - 1] if episode else 0, 0.0
    for place_in_line in range(len(line.order)):
        task = line.order[place_in_line]
        if game.waiting[task] == 0:
            count, hosts = weigh(game, policy, task, log.features[row:]), game.sight.hosts
            for at in range(count):
                policy.chances[at] += loyalty * (hosts[at] == line.hosts[task])
            chosen = sample(policy.chances, count, 1.0)
            for at in range(count):
                log.slope[row + at] = (at == chosen) - policy.chances[at]
            move(game, step, task, hosts[chosen])
            row, step = row + count, step + 1
        makespan = max(makespan, game.state.finish[task])
    log.ends[episode], log.makespans[episode] = row, makespan
    return makespan


@inner
def keep_if_no_longer(game: Game, makespan: float, plan: PartialPlan) -> None:
    if makespan <= plan.makespan[0]:
        plan.makespan[0] = makespan
        for at in range(len(plan.order)):
            plan.order[at], plan.hosts[at] = game.order[at], game.state.host[at]
