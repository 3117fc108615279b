"""Answer "what would it have done for us?" in a few sentences, losses included."""

from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import CONFIDENCE, REGULAR_JOBS, PolicyResult, RelativeChange
from slurm_advisor.replay.names import OWN_SLURM, parts_of
from slurm_advisor.replay.study import Study

_LEAST_CHANGE = 0.005


def in_focus(study: Study) -> str:
    """Name the policy to speak of: the site's placement, an advisor, or that which did best."""
    results = study.policies
    compared = [name for name, result in results.items() if result.baseline]
    if placed := [name for name in compared if parts_of(name)[0] != name]:
        own = [name for name in placed if parts_of(name)[1] == study.settings.placement.method]
        return min(own or placed, key=lambda n: results[n].figures.means["mean_uncut_response_s"])
    candidates = [name for name in OWN_SLURM if name in compared][:1] or compared or list(results)
    return min(candidates, key=lambda name: results[name].figures.means["mean_wait_s"])


def headline(study: Study) -> str:
    name = in_focus(study)
    text = _of_waits(study, name) if parts_of(name)[0] == name else _of_placement(study, name)
    modelled = study.conditions and study.conditions.interference
    return f"{text} This is with modelled interference." if modelled else text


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
    before, after = results[str(result.baseline)].figures.means, result.figures.means
    who = "The advisor" if name == "advisor" else name
    change = result.figures.changes.get("mean_wait_s")
    was, now = span(before["mean_wait_s"]), span(after["mean_wait_s"])
    if was == now:
        was, now = (f"{means['mean_wait_s']:,.0f}s" for means in (before, after))
    if was == now or (change and abs(change.change) < _LEAST_CHANGE):
        return f"{who} would have left the mean wait of {jobs} as under {result.baseline}: {was}."
    verb = "cut" if after["mean_wait_s"] < before["mean_wait_s"] else "raised"
    amount = f" by {abs(change.change):.0%}" if change else ""
    return (
        f"{who} would have {verb} the mean wait of {jobs}{amount}, from {was} under "
        f"{result.baseline} to {now}{_interval(change, study.runs)}. {_users(result)}"
        f"The longest wait would have been {span(after['max_wait_s'])}, "
        f"against {span(before['max_wait_s'])}."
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
    return (
        f"Of {counted(users.counted, 'user')} with {REGULAR_JOBS} jobs or more, "
        f"{users.wait_less:,} would have waited less and {users.wait_more:,} longer. "
    )
