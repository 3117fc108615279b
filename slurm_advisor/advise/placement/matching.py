"""GraphEPSO's search: build matches job by job, then improve them with the elite swarm."""

from math import prod

import numpy as np

from slurm_advisor.advise.placement.choice import Chooser, NodeChoice
from slurm_advisor.advise.placement.encoding import mismatch
from slurm_advisor.advise.placement.objective import NodeGoal, goal_of, mend_and_price, polish
from slurm_advisor.advise.placement.swarm import Reals, Swarm
from slurm_advisor.compiled import Ints
from slurm_advisor.model.placement_settings import PlacementSettings

_PARTICLES = 40
_SWARM = Swarm(iterations=20)
_SHORTLIST = 13  # Slurm's pick, and the nodes that match best
_NOISE = 0.03  # in units of mismatch


class GraphEpso(Chooser):
    def __init__(self, settings: PlacementSettings, seed: int) -> None:
        self._settings, self._seed = settings, seed

    def match(self, choice: NodeChoice) -> Ints:
        goal, picks = goal_of(self._settings, choice), choice.jobs.pick
        match = picks.copy()
        polish(choice, goal, match)
        # An earlier round's answer ends where no single move gains. Searching on from there would
        # add a few hints in every round.
        if len(match) == 1 or (choice.resumed and np.array_equal(match, picks)):
            return match
        matches = np.stack((match, self._search(choice, goal)))
        polish(choice, goal, matches[1])
        best: Ints = matches[_priced(choice, goal, matches).argmin()]
        return best

    def _search(self, choice: NodeChoice, goal: NodeGoal) -> Ints:
        """A particle has a coordinate for each job: a place in that job's shortlist."""
        shortlists, counts = _shortlists(choice)
        each = np.arange(len(counts))

        def fitness(positions: Reals) -> Reals:
            return -_priced(choice, goal, shortlists[each, positions.astype(np.int64)])

        if prod(counts.tolist()) <= _PARTICLES * (_SWARM.iterations + 1):
            free = counts > 1  # so few matches that the swarm's budget covers all
            positions = np.zeros((prod(counts.tolist()), len(counts)))
            positions[:, free] = np.indices(counts[free].tolist()).reshape(-1, len(positions)).T
            best = positions[fitness(positions).argmax()]
        else:
            start = _particles(choice, shortlists, counts, np.random.default_rng(self._seed))
            best = _SWARM.maximise(fitness, start + 0.5, counts - np.float64(1e-6), self._seed)
        match: Ints = shortlists[each, best.astype(np.int64)]
        _priced(choice, goal, match[None])
        return match


def _priced(choice: NodeChoice, goal: NodeGoal, matches: Ints) -> Reals:
    """Mend the matches in place, if they lie in rows, and return their costs."""
    costs = np.empty(len(matches))
    mend_and_price(choice, goal, np.ascontiguousarray(matches), costs)
    return costs


def _shortlists(choice: NodeChoice) -> tuple[Ints, Ints]:
    """Rank each job's nodes by Minkowski distance, after its pick. Count those that it may take."""
    jobs, prospects = choice.jobs, choice.prospects
    distance = np.where(prospects.allowed, mismatch(jobs.classes[:, None], prospects.load), np.inf)
    distance[np.arange(len(distance)), jobs.pick] = -1
    ranked = distance.argsort(axis=1, kind="stable")[:, :_SHORTLIST]
    return ranked, np.minimum(prospects.allowed.sum(axis=1), _SHORTLIST)


def _particles(
    choice: NodeChoice, shortlists: Ints, counts: Ints, rng: np.random.Generator
) -> Reals:
    """Place jobs in turn, each given where the earlier ones went (equations 7, 9 and 10).

    Each particle draws its own order, large jobs first on the whole. The first is Slurm's choice.
    """
    jobs, prospects, each = choice.jobs, choice.prospects, np.arange(_PARTICLES)
    scores = np.log(np.maximum(jobs.needs[:, 0], 1)) + rng.gumbel(size=(_PARTICLES, len(counts)))
    rows = np.arange(len(counts))[:, None]
    room, load = prospects.room[rows, shortlists], prospects.load[rows, shortlists]
    listed = np.arange(shortlists.shape[1]) < counts[:, None]
    taken, added = np.zeros((2, _PARTICLES, len(choice.nodes.speed), 3))
    particles = np.zeros((_PARTICLES, len(counts)))
    for job in np.argsort(-scores, axis=1).T:
        nodes, needs, classes = shortlists[job], jobs.needs[job], jobs.classes[job]
        fits = (taken[each[:, None], nodes] + needs[:, None] <= room[job]).all(axis=2) & listed[job]
        distance = mismatch(classes[:, None], load[job] + added[each[:, None], nodes])
        appeal = np.where(fits, _NOISE * rng.gumbel(size=fits.shape) - distance, -np.inf)
        particles[each, job] = places = appeal.argmax(axis=1)
        chosen = nodes[each, places]
        taken[each, chosen] += needs
        added[each, chosen] += classes * (needs[:, 0] / choice.nodes.capacity[chosen, 0])[:, None]
    particles[0] = 0
    return particles
