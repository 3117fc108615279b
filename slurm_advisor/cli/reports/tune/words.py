"""Say in plain sentences why jobs wait, what a change gains, and who loses."""

from collections import Counter
from collections.abc import Iterator

from slurm_advisor.cli.reports.replay.figures import MEASURES
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.tune.periods import period_facts, period_length
from slurm_advisor.formats.cluster_file.overrides import slurm_time
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.replay.comparison import CONFIDENCE, RelativeChange
from slurm_advisor.replay.tuning.effect import Effect
from slurm_advisor.replay.tuning.to_do import IDLE_S, Habit
from slurm_advisor.replay.tuning.tune import Checked, Tuning

CAUSES = {
    "own_limit": "at caps",
    "no_room": "for free nodes",
    "held_for_larger_job": "behind larger jobs",
    "outage": "in outages",
    "unexplained": "with room and no known cause",
}
_LEAST_TOLD = 0.05
_MOST_NAMED = 3


def cause_parts(tuning: Tuning) -> dict[str, float]:
    """The largest comes first."""
    waits_s = tuning.today.causes.mean_wait_s if tuning.today.causes else {}
    ranked = sorted(waits_s, key=waits_s.__getitem__, reverse=True)
    return {cause: waits_s[cause] / sum(waits_s.values()) for cause in ranked}


def why(tuning: Tuning) -> str:
    today, parts = tuning.today, cause_parts(tuning)
    told = ", ".join(f"{p:.0%} {CAUSES[cause]}" for cause, p in parts.items() if p >= _LEAST_TOLD)
    verb = "waited" if today.nearness else "wait, in the model,"
    return f"Jobs {verb} {span(today.mean_wait_s)} on average{f': {told}' * bool(told)}."


def answer(tuning: Tuning) -> str:
    real = [each for each in tuning.changes if each.change.kind != "yardstick"]
    if not tuning.today.has_waiting:
        return "There is no waiting to shorten, so nothing was tried. Give a busier period."
    if not real:
        return "No change that we tried gives a clear gain over today's settings."
    best = tuning.combination or real[0]
    if not best.effect.is_sure:
        return f"One change would cut the widest jobs' wait by {-best.effect.of_wide.change:.0%}."
    how = f"{len(tuning.combined)} changes together" if tuning.combination else "The first change"
    return f"{how} would cut the mean wait by {-best.effect.change.change:.0%}."


def gain(effect: Effect) -> str:
    return _with_interval(effect.change)


def _with_interval(change: RelativeChange) -> str:
    if change.low is None:
        return "none"
    return f"{change.change:+.0%} ({change.low:+.0%} to {change.high:+.0%})"


def gain_in_full(effect: Effect) -> str:
    text = f"Mean wait {gain(effect)}, from {span(effect.before_s)} to {span(effect.after_s)}."
    return text if effect.is_sure else f"Widest jobs' wait {_with_interval(effect.of_wide)}. {text}"


def losers(effect: Effect) -> str:
    if not effect.losers:
        return "No regular user waits longer."
    worst, among = effect.losers[0], counted(effect.regular_users, "regular user")
    return (
        f"Of {among}, {len(effect.losers):,} wait{'s' * (len(effect.losers) == 1)} longer, "
        f"{effect.users_hurt:,} by much. Worst off: {worst.user}, from "
        f"{span(worst.baseline_mean_wait_s)} to {span(worst.mean_wait_s)}."
    )


def note(tuning: Tuning, checked: Checked) -> str:
    """Lending includes our order, whose gain must not be taken for its own."""
    order = next((each for each in tuning.changes if each.change.kind == "advice"), None)
    if (
        checked.change.kind == "lending"
        and order
        and not checked.effect.clearly_beats(order.effect)
    ):
        return f"The loans add no clear gain to the order alone. {checked.change.note}"
    return checked.change.note


def why_rejected(checked: Checked) -> str:
    if checked.verdict == "harmful":
        return f"It raises: {'; '.join(MEASURES[measure][0] for measure in checked.harmed)}."
    if checked.change.for_wide_jobs and (checked.effect.of_wide.high or 0) < 0:
        return (
            f"It moves the widest jobs' wait by {checked.effect.of_wide.change:+.0%}, at that cost."
        )
    return "The gain is too small." if checked.effect.is_sure else "The gain may be chance."


def suggested_option(habit: Habit) -> str:
    value = slurm_time(habit.suggested) if habit.option == "--time" else f"{habit.suggested}M"
    return f"{habit.option}={value}"


def to_do(tuning: Tuning) -> Iterator[str]:
    if stuck := tuning.stuck:
        ids = ", ".join(job.job_id for job in stuck[:_MOST_NAMED])
        reasons = Counter(job.why for job in stuck).most_common(_MOST_NAMED)
        yield (
            f"Cancel or mend {counted(len(stuck), 'job')} that can never start "
            f"({'; '.join(reason for reason, _ in reasons)}): "
            f"{ids}{', ...' * (len(stuck) > _MOST_NAMED)}"
        )
    if idle := tuning.idle:
        names = fold([node.name for node in idle])
        yield (
            f"Look at {counted(len(idle), 'node')} that ran no job in the last "
            f"{IDLE_S // 86_400} days or more: {names[:80]}{'...' * (len(names) > 80)}"
        )
    for change, effect, *_ in tuning.rejected:
        if change.for_wide_jobs and (effect.of_wide.high or 0) < 0:
            yield (
                f"Weigh this: {change.title}. Widest jobs' wait {_with_interval(effect.of_wide)}, "
                f"but the mean wait {gain(effect)}."
            )
    for habit, effect in tuning.habits:
        asked = span(habit.asked) if habit.option == "--time" else f"{habit.asked:,}M"
        own, saved = effect.users.get(habit.user), ""
        if own and own.mean_wait_s < own.baseline_mean_wait_s:
            saved = f", their own {span(own.baseline_mean_wait_s)} to {span(own.mean_wait_s)}"
        yield (
            f"Ask {habit.user} for {suggested_option(habit)} in place of {asked}: "
            f"mean wait {gain(effect)}{saved}."
        )


def trust(tuning: Tuning) -> str:
    today, checked = tuning.today, period_facts(tuning.checked)
    checked["first_submit_s"] = tuning.split_s
    text = (
        f"Gains, with {CONFIDENCE:.0%} intervals, are of a replay of the last "
        f"{counted(checked['jobs'], 'job')} ({period_length(checked)}), whose mean wait in the "
        f"model is {span(tuning.figures.means['mean_wait_s'])}."
    )
    if not today.nearness:
        return f"{text} This history has no recorded waits to check the model against."
    return (
        f"{text} On the whole record the model{', once calibrated,' * bool(today.fit)} gives "
        f"{span(today.nearness.model['mean_wait_s'])}, against {span(today.mean_wait_s)}."
    )
