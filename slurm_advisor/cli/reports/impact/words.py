"""The account in sentences, alike for `impact`, `report` and the weekly page."""

from collections.abc import Mapping
from math import exp

from slurm_advisor.analysis.impact.gains import Gain, total
from slurm_advisor.analysis.impact.margin import Signs
from slurm_advisor.analysis.impact.measure import (
    LEAST_JOBS,
    LEAST_TURNS,
    Doubt,
    Impact,
)
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import hours, span
from slurm_advisor.replay.comparison import CONFIDENCE, REGULAR_JOBS

_NOTICED = 0.1  # of a mean wait
_NOTICED_S = 60


def headline(impact: Impact) -> str:
    assumed = " With no --since, advice is assumed for the whole trace."
    return _answer(impact) + assumed * impact.assumed


def _answer(impact: Impact) -> str:
    whole, change = total(impact.waits), impact.change
    jobs = counted(whole.jobs, "job")
    if change is None or change.low is None or change.high is None:
        return f"No gain or loss is claimed: {_doubt(impact, whole)}"
    was, now = span(whole.slurm_alone_mean_wait_s), span(whole.advised_mean_wait_s)
    interval = f"{CONFIDENCE:.0%} interval: {change.low:+.0%} to {change.high:+.0%}"
    lead, have = ("Advice", "") if impact.applied else ("Advice was not applied. It", "would have ")
    if not impact.is_clear:
        lead, verb = ("", "was") if impact.applied else ("Advice was not applied. ", "would be")
        return (
            f"{lead}Over {jobs}, no gain is shown, and no loss ({interval}). With advice the mean "
            f"wait {verb} {now}, against {was} under Slurm alone. The model may be off "
            "by as much."
        )
    verb, sum_is = ("cut", "saved") if change.change < 0 else ("raised", "added")
    return (
        f"{lead} {have}{verb} the mean wait of {jobs} by {abs(change.change):.0%}, from {was} "
        f"under Slurm alone to {now} ({interval}). That {have}{sum_is} "
        f"{hours(abs(whole.saved_s))} hours of waiting."
    )


def _doubt(impact: Impact, whole: Gain) -> str:
    if impact.doubt is Doubt.TOO_SHORT:
        return (
            f"the period is too short, with {counted(whole.jobs, 'job')} in "
            f"{span(impact.until_s - impact.since_s)}. It takes {LEAST_JOBS} jobs, over at least "
            f"{LEAST_TURNS} times as long as the mean job waits and runs."
        )
    if check := impact.check:
        why = (
            f"With no advice it gives a mean wait of {span(check.model_s.mean())} where "
            f"{span(check.recorded_s.mean())} was recorded."
        )
    elif impact.overfilled:
        why = "The jobs really ran on more CPUs at once than its cluster has."
    elif impact.signs and impact.lacks_much:
        why = f"It knows no cause for {impact.signs.unexplained:.0%} of the recorded waiting."
    else:
        why = (
            f"It gives a mean wait of {span(whole.slurm_alone_mean_wait_s)} where "
            f"{span(whole.recorded_mean_wait_s)} was recorded, and no unadvised weeks bear it out."
        )
    advice = " `slurm-advisor calibrate` finds what it lacks." * (not impact.calibrated)
    return f"the model is too far off. {why}{advice}"


def trust(impact: Impact) -> str:
    """Say what the interval rests on."""
    if not (check := impact.check):
        unexplained, backlog = impact.signs or Signs()
        return (
            "No unadvised weeks are on record to check the model on, so its error is estimated. "
            f"The queue really held {exp(backlog):.1f} times as much work as the model's, and "
            f"{unexplained:.0%} of the waiting has no known cause."
        )
    length = span(int(check.arrivals_s.max() - check.arrivals_s.min()))
    return (
        f"Over {length} without advice, the recorded mean wait was {span(check.recorded_s.mean())} "
        f"and the model's {span(check.model_s.mean())}. The model's waits are therefore multiplied "
        f"by {check.misfit.factor:.2f}, and the interval includes how that varied."
    )


def winners_and_losers(impact: Impact, users: Mapping[str, Gain]) -> str:
    regular = {name: gain for name, gain in users.items() if gain.jobs >= REGULAR_JOBS}
    if not regular:
        return ""
    less, more = ([n for n, gain in regular.items() if _way(gain) == way] for way in (-1, 1))
    have = "" if impact.applied else "would have "
    text = (
        f"Of {counted(len(regular), 'user')} with {REGULAR_JOBS} jobs or more, {len(less):,} "
        f"{have}waited at least a tenth less, and {len(more):,} that much longer."
    )
    if not more:
        return text
    worst = max(more, key=lambda name: -regular[name].saved_s / regular[name].jobs)
    return f"{text} Worst off is {worst or '(none)'}: {from_to(regular[worst])}."


def _way(gain: Gain) -> int:
    added_s = gain.advised_mean_wait_s - gain.slurm_alone_mean_wait_s
    is_noticed = abs(added_s) >= max(_NOTICED_S, _NOTICED * gain.slurm_alone_mean_wait_s)
    return is_noticed * (1 if added_s > 0 else -1)


def from_to(gain: Gain) -> str:
    return (
        f"a mean wait of {span(gain.advised_mean_wait_s)}, against "
        f"{span(gain.slurm_alone_mean_wait_s)} under Slurm alone"
    )
