"""HITS for Slurm: its groups are of like nodes, its machines are nodes, and its price is power."""

import numpy as np

from slurm_advisor.advise.placement.choice import Chooser, Ending, JobView, NodeView
from slurm_advisor.advise.placement.hits.learner import Learner, Step
from slurm_advisor.advise.placement.hits.policy import Policy, guarded, rewards
from slurm_advisor.advise.placement.hits.state import HitsOffer, Indices
from slurm_advisor.errors import InputError
from slurm_advisor.learning.network import Array
from slurm_advisor.model.placement_settings import PlacementSettings

SLACK = 0.25  # of the job's run time
ONLINE_CHOICES = 3000  # that a replay with no model learns from
_MOST_NODES = 32  # shown to the networks: it bounds the time of a choice and training's memory
_DIGITS = 3  # nodes that differ by less are alike


class Hits(Chooser):
    def __init__(self, policy: Policy, settings: PlacementSettings) -> None:
        self._policy, self._settings = policy, settings
        self._slowdown = np.array(settings.slowdown.rows)
        self.choices = 0

    def choose(self, job: JobView, nodes: NodeView) -> int:
        rows, offer = offer_of(job, nodes, self._slowdown)
        if len(rows) == 1:
            return 0
        self.choices += 1
        machine, cost = self._choice(job, offer), offer.cost
        if abs(offer.late[machine] - offer.late[0]) + abs(cost[machine] / cost[0] - 1) < (
            self._settings.min_gain
        ):
            machine = 0  # no gain, no hint
        return int(rows[guarded(offer, machine)])

    def _choice(self, job: JobView, offer: HitsOffer) -> int:
        return self._policy.unguarded(offer)

    def _rewards(self, offer: HitsOffer) -> Array:
        settings = self._settings
        total = settings.time_weight + settings.power_weight + settings.balance_weight or 1.0
        return rewards(
            offer,
            balance=settings.balance_weight / total,
            thrift=settings.power_weight / total,
            haste=settings.time_weight / total,
        )


class BestReward(Hits):
    """The rule that needs no learning: take the node whose predicted reward is highest."""

    def _choice(self, job: JobView, offer: HitsOffer) -> int:
        return int(self._rewards(offer).argmax())


class LearningHits(Hits):
    """Trains `learner` in a replay, and only chooses once that has had its fill."""

    def __init__(self, learner: Learner, settings: PlacementSettings) -> None:
        super().__init__(learner.policy, settings)
        self._learner = learner
        self._running: dict[int, tuple[list[Step], float]] = {}
        learner.end_episode()

    def _choice(self, job: JobView, offer: HitsOffer) -> int:
        if self._learner.progress >= 1:
            return super()._choice(job, offer)
        machine = self._learner.choose(offer, self._rewards(offer))
        self._running[job.key] = self._learner.last_steps(), float(offer.run[machine])
        return machine

    def ended(self, ending: Ending) -> None:
        """Put the slowdown that the job really met in place of the one that we predicted."""
        steps, predicted = self._running.pop(ending.key, ([], 0.0))
        for step in steps:
            step.reward -= ending.stretch - predicted


def offer_of(job: JobView, nodes: NodeView, slowdown: Array) -> tuple[Indices, HitsOffer]:
    """Return some rows of `nodes`, from Slurm's pick on, and their offer.

    The unit of time is the job's own run. A job does not queue on a node: what the work there
    costs it is slowdown, its own and its neighbours'.
    """
    share, run = job.needs[0] / nodes.capacity[:, 0], 1 / nodes.speed
    suffered = run * (nodes.load @ (job.classes @ slowdown))
    busy = suffered + share * (nodes.company @ (slowdown @ job.classes))
    alone = (1 - nodes.busy_s / (max(job.run_s, 1) * (run + suffered))).clip(0)
    watts = nodes.idle_watts * alone + (nodes.full_watts - nodes.idle_watts) * share
    late = busy + run - run.min()
    rows = _unlike(nodes.group, late, (watts + 1) / (watts.max() + 1))
    _, group_of = np.unique(nodes.group, return_inverse=True)
    counts = np.bincount(group_of)
    shown, shown_of = np.unique(group_of[rows], return_inverse=True)
    return rows, HitsOffer(
        whole=(np.bincount(group_of, run) / counts)[shown],
        idle_share=1 - (np.bincount(group_of, nodes.allocated) / counts)[shown],
        group_of=shown_of,
        busy=busy[rows],
        run=run[rows],
        price=watts[rows] + 1,
        late=late[rows],
        slack=SLACK,
    )


def _unlike(groups: Indices, late: Array, price: Array) -> Indices:
    """One of each kind of node; of many kinds, the cheapest and an even spread by lateness."""
    kinds = np.array((groups, price, late)).round(_DIGITS)
    order = np.lexsort(kinds)
    rows = order[np.concatenate(((True,), np.diff(kinds[:, order]).any(axis=0)))]
    if len(rows) > _MOST_NODES:
        spread = rows[np.linspace(0, len(rows) - 1, _MOST_NODES - 2).astype(np.intp)]
        return np.union1d(spread, np.array((0, price.argmin())))
    return np.sort(rows)


def hits_chooser(settings: PlacementSettings, seed: int) -> Chooser:
    """Use the model whatever its verdict. Live advice goes through `live_method` first."""
    if (model := settings.hits) is None:
        return LearningHits(Learner(seed, ONLINE_CHOICES), settings)
    if not model.groups:
        raise InputError(model.verdict)
    return Hits(Policy([*model.groups], [*model.machines]), settings)


def replay_note(settings: PlacementSettings) -> str:
    if settings.hits:
        return f"HITS uses {settings.hits_model}. {settings.hits.verdict}"
    return (
        f"HITS has no model, so it learns from scratch over its first {ONLINE_CHOICES:,} choices, "
        "some of them at random. Run `train` and set placement.hits_model to see it trained."
    )
