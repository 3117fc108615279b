"""Decide whether a trained HITS may give live advice."""

from slurm_advisor.replay.comparison import CONFIDENCE, figures_of
from slurm_advisor.replay.tuning.search import harms, rise
from slurm_advisor.replay.tuning.trials import Measures

# A job that is slowed past its limit must not count as having ended early.
RESPONSE = "mean_uncut_response_s"
LEAST_GAIN = 0.01
MOST_ADDED_ENERGY = 0.02


def judge(hits: list[Measures], default: list[Measures], slurm: list[Measures]) -> tuple[bool, str]:
    """Each list holds the same runs of the unseen period. Return the answer and a sentence."""
    gain = figures_of(hits, default).changes[RESPONSE]
    figure = (
        f"mean response {gain.change:+.1%}, "
        f"{CONFIDENCE:.0%} interval {gain.low:+.1%} to {gain.high:+.1%}"
    )
    if gain.high is None or gain.high >= 0 or gain.change > -LEAST_GAIN:
        return False, f"On the unseen period HITS did not beat the default placement ({figure})."
    beaten = f"On the unseen period HITS beat the default placement ({figure})"
    if rise(RESPONSE, hits, slurm) > 0:
        return False, f"{beaten}, but not Slurm's own choice."
    harmed = [*harms(hits, default)]
    if rise("energy_kwh", hits, default) > MOST_ADDED_ENERGY:
        harmed.append("energy_kwh")
    if harmed:
        return False, f"{beaten}, but at a cost in {', '.join(harmed)}."
    return True, f"{beaten}."
