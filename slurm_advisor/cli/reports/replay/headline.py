"""Say what a replay would have done for the site, who loses, and how far to trust it."""

from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import CONFIDENCE, REGULAR_JOBS, PolicyResult, RelativeChange
from slurm_advisor.replay.names import OWN_SLURM, parts_of
from slurm_advisor.replay.recorded import MOST_UNEXPLAINED
from slurm_advisor.replay.study import Study, WhatIf

_LEAST_CHANGE = 0.005


def in_focus(study: Study) -> str:
    """Name the policy to speak of: the site's placement, an advisor, or that which did best."""
    results = study.policies
    compared = [name for name, result in results.items() if result.baseline]
    if placed := [name for name in compared if parts_of(name)[0] != name]:
        own = [name for name in placed if parts_of(name)[1] == study.settings.placement.method]
        return min(own or placed, key=lambda n: results[n].figures.means["mean_uncut_response_s"])
    advisors = [name for name in OWN_SLURM if name in compared]
    nearest = study.record.nearest if study.record else None
    advisors.sort(key=lambda name: results[name].baseline != nearest)
    candidates = advisors[:1] or compared or list(results)
    return min(candidates, key=lambda name: results[name].figures.means["mean_wait_s"])


def headline(study: Study) -> str:
    return f"{outcome(study)} {trust(study)}"


def trust(study: Study) -> str:
    if not (record := study.record):
        return "This history has no recorded waits to check the model against."
    names = sorted(record.nearness, key=lambda name: name != record.nearest)
    near = record.best
    models = " and ".join(
        f"{span(record.nearness[name].model['mean_wait_s'])} under {_called(study, name)}"
        for name in names
    )
    model = "the model of today's setup" if study.what_if else "the model"
    text = (
        f"The recorded mean wait is {span(near.recorded['mean_wait_s'])}; {model} gives {models}."
    )
    if study.is_too_far:
        if near.is_far and study.subject.is_of_slurm_alone:
            text += " That is far apart."
        if record.causes and record.causes.unexplained > MOST_UNEXPLAINED:
            text += (
                f" No cause is known for {record.causes.unexplained:.0%} of the recorded waiting."
            )
        if not study.subject.calibrated:
            text += " Run `slurm-advisor calibrate` to find what the model lacks."
    if advised := study.subject.advised:
        text = (
            f"Advice was on for {advised.jobs:,} of {len(study.subject.workload.jobs):,} jobs, "
            "so the record is not of Slurm alone. `slurm-advisor impact` says what it really "
            f"gained; this replay only sets model against model. {text}"
        )
    return text


def outcome(study: Study) -> str:
    name = in_focus(study)
    if study.what_if and not study.what_if.moved_jobs:
        return "The change moves no job: each starts just as it does without it."
    if study.is_too_far and (study.what_if or study.policies[name].baseline):
        return "No gain or loss is claimed: the figures are of a model that is too far off."
    if study.what_if:
        text = _of_change(study, study.what_if)
    elif parts_of(name)[0] != name:
        text = _of_placement(study, name)
    else:
        others = (each for each in OWN_SLURM if name in OWN_SLURM and each != name)
        text = _of_waits(study, name) + "".join(_of_other(study, each) for each in others)
    modelled = study.conditions and study.conditions.interference
    return f"{text} This is with modelled interference." if modelled else text


def pair_in_focus(study: Study) -> list[str]:
    """Return the policy to speak of, after its baseline if it has one."""
    name = in_focus(study)
    return [each for each in (study.policies[name].baseline, name) if each]


def changed_policy(study: Study) -> str:
    """Name the policy under which to show a what-if: the site's own, if the change moves it."""
    pair, what_if = pair_in_focus(study), study.what_if
    moved = (
        name
        for name in pair
        if what_if and what_if.today[name].figures.means != study.policies[name].figures.means
    )
    return next(moved, pair[0])


def _called(study: Study, name: str) -> str:
    """Where the order is our guess, say which it is."""
    is_guess = not (study.what_if.before if study.what_if else study.subject.cluster).config
    return "slurm (age order)" if is_guess and name == "slurm" else name


def _move(before: PolicyResult, after: PolicyResult) -> tuple[str, str, str]:
    """Return how the mean wait moves, as a verb or nothing, and both figures."""
    was_s, now_s = (each.figures.means["mean_wait_s"] for each in (before, after))
    was, now = span(was_s), span(now_s)
    if was == now:
        was, now = f"{was_s:,.0f}s", f"{now_s:,.0f}s"
    if was == now or abs(now_s - was_s) < max(1, _LEAST_CHANGE * was_s):
        return "", span(was_s), span(now_s)
    return "cut" if now_s < was_s else "raised", was, now


def _amount(result: PolicyResult) -> str:
    change = result.figures.changes.get("mean_wait_s")
    return f" by {abs(change.change):,.0%}" if change else ""


def _of_change(study: Study, what_if: WhatIf) -> str:
    name, jobs = changed_policy(study), counted(len(study.subject.workload.jobs), "job")
    before, after = what_if.today[name], what_if.against_today[name]
    verb, was, now = _move(before, after)
    if not verb:
        left = f"Under {name}, the change would have left the mean wait of {jobs} at {was}."
        return f"{left} {_users(after)}".rstrip()
    interval = _interval(after.figures.changes.get("mean_wait_s"), study.runs)
    return (
        f"Under {name}, the change would have {verb} the mean wait of {jobs}{_amount(after)}, "
        f"from {was} to {now}{interval}. {_users(after)}{_longest(before, after)}"
    )


def _of_other(study: Study, name: str) -> str:
    """Give the gain against the other order too."""
    result = study.policies.get(name)
    if not result or result.baseline != OWN_SLURM[name]:
        return ""
    verb, was, now = _move(study.policies[OWN_SLURM[name]], result)
    interval = _interval(result.figures.changes.get("mean_wait_s"), study.runs)
    moved = f"{verb} the mean wait{_amount(result)}, from {was} to {now}{interval}"
    return (
        f" Against {_called(study, OWN_SLURM[name])} it would have "
        f"{moved if verb else f'left the mean wait at {was}'}."
    )


def _longest(before: PolicyResult, after: PolicyResult) -> str:
    was, now = (span(each.figures.means["max_wait_s"]) for each in (before, after))
    return f"The longest wait would have been {now}, against {was}."


def _of_placement(study: Study, name: str) -> str:
    (policy, method), figures = parts_of(name), study.policies[name].figures
    jobs = counted(len(study.subject.workload.jobs), "job")
    if not figures.means["moved_jobs"]:
        return f"Placement by {method} would have left each of {jobs} on Slurm's own pick."
    response, wait, imbalance, energy = (
        f"{figures.changes[key].change:+.1%}" if key in figures.changes else "nothing measurable"
        for key in ("mean_response_s", "mean_wait_s", "imbalance", "energy_kwh")
    )
    interval = _interval(figures.changes.get("mean_response_s"), study.runs, digits=1)
    return (
        f"Under {policy}, placement by {method} would have changed the mean response of {jobs} by "
        f"{response}{interval}, their mean wait by {wait}, the imbalance of load by {imbalance} "
        f"and energy by {energy}, against Slurm's own choice of nodes."
    )


def _of_waits(study: Study, name: str) -> str:
    results, jobs = study.policies, counted(len(study.subject.workload.jobs), "job")
    result = results[name]
    if not result.baseline:
        mean_s, max_s = (result.figures.means[key] for key in ("mean_wait_s", "max_wait_s"))
        return (
            f"Under {name}, the mean wait of {jobs} would have been {span(mean_s)}, "
            f"and the longest {span(max_s)}."
        )
    before, baseline = results[result.baseline], _called(study, result.baseline)
    advisor = "The modelled advisor" if study.subject.advised else "The advisor"
    who = advisor if name in OWN_SLURM else name
    verb, was, now = _move(before, result)
    if not verb:
        return f"{who} would have left the mean wait of {jobs} as under {baseline}: {was}."
    interval = _interval(result.figures.changes.get("mean_wait_s"), study.runs)
    return (
        f"{who} would have {verb} the mean wait of {jobs}{_amount(result)}, from {was} under "
        f"{baseline} to {now}{interval}. {_users(result)}{_longest(before, result)}"
    )


def _interval(change: RelativeChange | None, runs: int, digits: int = 0) -> str:
    if change is None or change.low is None or change.high is None:
        return ""
    doubt = ", so this may be chance" if change.low < 0 < change.high else ""
    bounds = f"{change.low:+.{digits}%} to {change.high:+.{digits}%}"
    return f" ({CONFIDENCE:.0%} interval over {runs} runs: {bounds}{doubt})"


def _users(result: PolicyResult) -> str:
    if not (users := result.users) or not users.counted:
        return ""
    text = (
        f"Of {counted(users.counted, 'user')} with {REGULAR_JOBS} jobs or more, "
        f"{users.wait_less:,} would have waited less and {users.wait_more:,} longer. "
    )
    for worst in users.worst_off[:1]:
        loss = span(worst.mean_wait_s - worst.baseline_mean_wait_s)
        text += f"Worst off is {worst.user}, by {loss} a job, to {span(worst.mean_wait_s)}. "
    return text
