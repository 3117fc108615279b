"""Single-player Monte Carlo tree search over (ready task, eligible host) moves."""

import numpy as np

from slurm_advisor.compiled import Table, inner, leaf, variable
from slurm_advisor.workflows.tadts.episode import (
    Game,
    Log,
    PartialPlan,
    TaskPolicy,
    begin,
    keep_if_no_longer,
    move,
    roll_out,
    sample,
    weigh,
)

_LINKS = ("task", "host", "parent", "child", "sibling", "children", "visits")
_NODE = np.dtype([*((name, np.int64) for name in _LINKS), ("total_s", np.float64)])
_NONE = 0  # the root is nobody's child or sibling
_EXPLORATION = 0.2  # Cp
_WIDENING = 2.0  # a node may have this many children for each root of its visits
_PASS_OVER = 0.5  # the chance that a new move skips a ready task for the next in line
_BOLDNESS = 0.25  # a new move's host is drawn from the policy's scores, flattened by this


def new_tree(episodes: int) -> Table:
    return np.zeros(episodes + 1, _NODE)


@leaf
def play(
    game: Game,
    policy: TaskPolicy,
    log: Log,
    tree: Table,
    line: PartialPlan,
    root: int,
    loyalty: float,
    best: PartialPlan,
    episodes: int,
) -> None:
    """Play episodes that all begin with the first `root` moves of `line`, and keep the `best`.

    Each adds a node to `tree`, which must be zeroed. With only a root there, the policy plays
    alone.
    """
    low, high = np.inf, 0.0
    for episode in range(episodes):
        begin(game)
        for step in range(root):
            move(game, step, line.order[step], line.hosts[line.order[step]])
        node, step, fresh = variable(0), root, episode + 1
        while len(tree) > 1 and node != fresh and step < len(line.order):
            if tree[node].children <= _WIDENING * np.sqrt(tree[node].visits):
                task = _ready_task(game, line)
                rows = log.features[log.ends[episode - 1] if episode else 0 :]
                at = sample(policy.chances, weigh(game, policy, task, rows), _BOLDNESS)
                _expand(tree, node, task, game.sight.hosts[at], fresh)
            node = fresh if tree[node].child == fresh else _most_promising(tree, node, low, high)
            move(game, step, tree[node].task, tree[node].host)
            step += 1
        makespan = roll_out(game, policy, log, episode, step, line, loyalty)
        keep_if_no_longer(game, makespan, best)
        low, high = min(low, makespan), max(high, makespan)
        for _ in range(step - root + 1):
            tree[node].visits += 1
            tree[node].total_s += makespan
            node = tree[node].parent


@inner
def _ready_task(game: Game, line: PartialPlan) -> int:
    found = 0
    for at in range(len(line.order)):
        if game.waiting[line.order[at]] == 0:
            found = line.order[at]
            if np.random.random() >= _PASS_OVER:
                break
    return found


@inner
def _expand(tree: Table, node: int, task: int, host: int, fresh: int) -> None:
    """Make `fresh` the node's first child, unless one of its children already makes this move."""
    child = tree[node].child
    while child != _NONE:
        if tree[child].task == task and tree[child].host == host:
            return
        child = tree[child].sibling
    tree[fresh].task, tree[fresh].host, tree[fresh].parent = task, host, node
    tree[fresh].sibling, tree[node].child = tree[node].child, fresh
    tree[node].children += 1


@inner
def _most_promising(tree: Table, node: int, low: float, high: float) -> int:
    """UCT (6), where Q runs from 0 for the longest plan seen to 1 for the shortest."""
    child = tree[node].child
    best: int = child
    top, doubt = -np.inf, 2 * np.log(tree[node].visits)
    while child != _NONE:
        visits = tree[child].visits
        mean = (high - tree[child].total_s / visits) / (high - low) if high > low else 0.0
        bound = mean + 2 * _EXPLORATION * np.sqrt(doubt / visits)
        if bound > top:
            best, top = child, bound
        child = tree[child].sibling
    return best
