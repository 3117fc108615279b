"""Choose, on the earlier part, the best change of each family, and the best combination."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from statistics import fmean

from slurm_advisor.replay.tuning.change import REORDERING, Change, Choice
from slurm_advisor.replay.tuning.trials import Measures, Outcome, Trial

Evaluate = Callable[[Sequence[Trial]], list[list[Outcome]]]
# How far each may rise, as a part of today's figure.
GUARDS = {
    "p99_wait_s": 0.05,
    "max_wait_s": 0.10,
    "widest_mean_wait_s": 0.05,
    "light_users_mean_wait_s": 0.05,
    "mean_bounded_slowdown": 0.05,
}
_LEAST_GAIN, _LEAST_GAIN_BY_ORDER = 0.05, 0.10
LEAST_GAIN_OF_WIDE = 0.20
_SHORTEST_S = 60  # below this, a ratio of waits says nothing
_REPEATED_OF_A_FAMILY = 2
_MOST_REPEATED, _MOST_CHOSEN, _MOST_OF_A_KIND = 10, 6, 2


def rise(measure: str, runs: Sequence[Measures], today: Sequence[Measures]) -> float:
    after, before = (fmean(run[measure] for run in each) for each in (runs, today))
    return (after - before) / max(before, _SHORTEST_S if measure.endswith("_s") else 1)


def harms(runs: Sequence[Measures], today: Sequence[Measures]) -> dict[str, float]:
    """Return the guarded measures that rose too far, and by how much too far."""
    excess = {measure: rise(measure, runs, today) - most for measure, most in GUARDS.items()}
    return {measure: part for measure, part in excess.items() if part > 0}


def least_gain(change: Change) -> float:
    return _LEAST_GAIN_BY_ORDER if change.kind in REORDERING else _LEAST_GAIN


def harms_of(change: Change, runs: Sequence[Outcome], today: Sequence[Outcome]) -> dict[str, float]:
    """Only a change of order is guarded, and a measure may also rise by half of its gain."""
    if change.kind not in REORDERING:
        return {}
    pair = _paired(runs, today)
    allowed = -rise("mean_wait_s", *pair) / 2
    return {key: excess for key, excess in harms(*pair).items() if rise(key, *pair) > allowed}


def _paired(
    runs: Sequence[Outcome], today: Sequence[Outcome]
) -> tuple[list[Measures], list[Measures]]:
    return [run.measures for run in runs], [run.measures for run in today[: len(runs)]]


class Search:
    def __init__(self, evaluate: Evaluate, runs: int) -> None:
        self._evaluate, self._runs = evaluate, runs
        self._tried: dict[Choice, list[Outcome]] = {}

    @property
    def evaluations(self) -> int:
        return sum(map(len, self._tried.values()))

    def best_of(self, candidates: Sequence[Change]) -> list[Change]:
        """Try each once, and repeat the runs of those that promise most."""
        self._run([Choice()], self._runs)
        self._run([each.choice for each in candidates], 1)
        leaders = self._leaders(candidates, 0.5, _REPEATED_OF_A_FAMILY)[:_MOST_REPEATED]
        self._run([each.choice for each in leaders], self._runs)
        chosen, kinds = [], Counter[str]()
        for change in self._leaders(leaders, 1, 1):
            kinds[change.kind] += 1
            if kinds[change.kind] <= _MOST_OF_A_KIND:
                chosen.append(change)
        return chosen[:_MOST_CHOSEN]

    def together(self, changes: Sequence[Change]) -> list[Change]:
        """Add one change after another, the best first, while each still gains beside the rest."""
        kept: list[Change] = []
        for change in sorted(changes, key=self._cost):
            before = reduce(Choice.then, (each.choice for each in kept), Choice())
            after = before.then(change.choice)
            self._run([after], self._runs)
            runs = self._tried[after]
            if not kept or (
                runs and rise("mean_wait_s", *_paired(runs, self._tried[before])) <= -_LEAST_GAIN
            ):
                kept.append(change)
        return kept

    def _run(self, choices: Sequence[Choice], runs: int) -> None:
        done = {choice: len(self._tried.setdefault(choice, [])) for choice in choices}
        trials = [
            Trial(choice, range(first, runs)) for choice, first in done.items() if first < runs
        ]
        for trial, found in zip(trials, self._evaluate(trials), strict=True):
            self._tried[trial.choice] += found

    def _cost(self, change: Change) -> float:
        runs, today = self._tried[change.choice], self._tried[Choice()]
        harm = sum(harms_of(change, runs, today).values())
        cost = rise("mean_wait_s", *_paired(runs, today)) + change.price + harm
        if change.for_wide_jobs:
            wide = rise("widest_mean_wait_s", *_paired(runs, today))
            return min(cost, wide * least_gain(change) / LEAST_GAIN_OF_WIDE)
        return cost

    def _leaders(self, changes: Sequence[Change], part: float, most: int) -> list[Change]:
        """Keep `most` of each family, of those that gain this part of what they must."""
        leaders, families = [], Counter[str]()
        for change in sorted((c for c in changes if self._tried[c.choice]), key=self._cost):
            families[change.family] += 1
            if self._cost(change) <= -part * least_gain(change) and families[change.family] <= most:
                leaders.append(change)
        return leaders
