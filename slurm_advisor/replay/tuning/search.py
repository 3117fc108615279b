"""Find the choice with the lowest mean wait that harms no guarded measure."""

from collections.abc import Callable, Sequence
from statistics import fmean

from slurm_advisor.replay.tuning.trials import Choice, Measures, Trial

Evaluate = Callable[[Sequence[Trial]], list[Measures]]
LEAST_GAIN = 0.02  # what each changed key must earn
# How far each may rise, as a part of today's figure.
GUARDS = {
    "p99_wait_s": 0.05,
    "max_wait_s": 0.10,
    "widest_mean_wait_s": 0.05,
    "light_users_mean_wait_s": 0.05,
    "mean_bounded_slowdown": 0.05,
}
_SHORTEST_S = 60  # below this, a ratio of waits says nothing
_BATCH = 12
_FINALISTS = 4
_FINAL_RUNS = 3


def rise(measure: str, runs: Sequence[Measures], today: Sequence[Measures]) -> float:
    after, before = (fmean(run[measure] for run in each) for each in (runs, today))
    return (after - before) / max(before, _SHORTEST_S if measure.endswith("_s") else 1)


def harms(runs: Sequence[Measures], today: Sequence[Measures]) -> dict[str, float]:
    """Return the guarded measures that rose too far, and by how much too far."""
    excess = {measure: rise(measure, runs, today) - most for measure, most in GUARDS.items()}
    return {measure: part for measure, part in excess.items() if part > 0}


def search(evaluate: Evaluate, moves: Sequence[Choice], budget: int) -> tuple[Choice, int]:
    """Try moves alone, add the best to the leader in turn, then repeat the leaders' runs.

    Return the winner, which may be no change, and the evaluations used.
    """
    tried: dict[Choice, list[Measures]] = {}
    repeats = _FINAL_RUNS if budget >= 2 * _BATCH else 1

    def spent() -> int:
        return sum(map(len, tried.values()))

    def run(trials: list[Trial]) -> None:
        for trial, measures in zip(trials, evaluate(trials) if trials else [], strict=True):
            tried.setdefault(trial.choice, []).append(measures)

    def cost(choice: Choice) -> float:
        runs, today = tried[choice], tried[Choice()]
        price = LEAST_GAIN * (len(choice.slurm) + len(choice.ours))
        return rise("mean_wait_s", runs, today) + price + 5 * sum(harms(runs, today).values())

    exploring = budget - _FINALISTS * (repeats - 1)
    singles = list(dict.fromkeys(moves))[: max(1, (exploring - repeats) * 2 // 3)]
    run([*(Trial(Choice(), at) for at in range(repeats)), *(Trial(move, 0) for move in singles)])
    ranked = list(dict.fromkeys([*sorted(singles, key=cost), *moves]))
    while (room := min(_BATCH, exploring - spent())) > 0:
        leaders = sorted(tried, key=cost)[:_FINALISTS]
        steps = dict.fromkeys(leader.then(move) for leader in leaders for move in ranked)
        if not (fresh := [choice for choice in steps if choice not in tried][:room]):
            break
        run([Trial(choice, 0) for choice in fresh])
    finalists = [choice for choice in sorted(tried, key=cost) if cost(choice) < 0][:_FINALISTS]
    run([Trial(choice, at) for choice in finalists for at in range(1, repeats)])
    harmless = [choice for choice in finalists if not harms(tried[choice], tried[Choice()])]
    return min([Choice(), *harmless], key=cost), spent()
