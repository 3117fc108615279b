"""Print what a tuning found: the lines to change, then the evidence."""

from dataclasses import asdict
from typing import Any

from slurm_advisor.cli.reports.replay_figures import MEASURES, figure_cell
from slurm_advisor.cli.reports.terminal import (
    print_heading,
    print_json,
    print_literal,
    print_table,
    print_text,
)
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import CONFIDENCE, Figures
from slurm_advisor.replay.tuning.search import GUARDS
from slurm_advisor.replay.tuning.tune import TunedPolicy, Tuning
from slurm_advisor.scheduler.workload import JITTER_S, Workload

_TITLES = {"slurm": "Slurm alone", "advisor": "With the advisor"}
_INDENT = "    "


def print_tuning(tuning: Tuning, output_format: str) -> None:
    if output_format == "json":
        print_json(_document(tuning))
        return
    searched, checked = period_facts(tuning.searched), period_facts(tuning.checked)
    print_text(
        f"Searched on {searched['jobs']:,} jobs over {period_length(searched)}, and checked on the "
        f"{checked['jobs']:,} that followed over {period_length(checked)}."
    )
    for caveat in tuning.caveats:
        print_text(caveat, colour="yellow")
    for policy, outcome in tuning.outcomes.items():
        print_heading(_TITLES[policy])
        _print_outcome(outcome)
    print_heading("What this rests on")
    print_text(f"Cluster: {tuning.subject.cluster_source}")
    print_text(
        f"Figures are means of {tuning.runs} paired runs, submissions moved by up to {JITTER_S}s. "
        "Intervals cover that chaos only, not the model's error or another month's jobs."
    )
    print_text("The model's passes take no time: after a change to backfill, watch sdiag.")
    for omission in tuning.omissions:
        print_text(f"Not modelled: {omission.setting}: {omission.instead}.")


def _print_outcome(outcome: TunedPolicy) -> None:
    if "mean_wait_s" in outcome.today.changes:
        print_text(f"Against Slurm alone, with nothing tuned, {_wait_change(outcome.today)}.")
    print_text(_summary(outcome))
    for title, lines in (("slurm.conf", _conf_lines(outcome)), ("config", _config_lines(outcome))):
        if lines:
            print_literal(f"# {title}", _INDENT)
        for line in lines:
            print_literal(line, _INDENT)
    columns = {"today": outcome.today} | ({"tuned": outcome.tuned} if outcome.tuned else {})
    if outcome.verdict != "better" and outcome.tuned:
        columns["rejected"] = columns.pop("tuned")
        pairs = (*outcome.choice.slurm, *outcome.choice.ours)
        print_text(f"Rejected: {', '.join(f'{key} at {value}' for key, value in pairs)}.")
    print_text()
    rows = (
        [MEASURES[measure][0], *(figure_cell(figures, measure) for figures in columns.values())]
        for measure in ("mean_wait_s", *GUARDS, "unfairness")
    )
    print_table(["later period", *columns], rows, right=list(columns))


def _summary(outcome: TunedPolicy) -> str:
    nothing = "Nothing beats today's settings."
    if not outcome.tuned:
        return f"{nothing} {outcome.evaluations} evaluations found no gain within the guards."
    change = _wait_change(outcome.tuned)
    if outcome.verdict == "better":
        return f"With these lines, on the later period {change}."
    if outcome.verdict == "harmful":
        harmed = "; ".join(MEASURES[measure][0] for measure in outcome.harmed)
        return f"{nothing} On the later period, the search's winner raised: {harmed}."
    return f"{nothing} The search's winner did not hold on the later period, where {change}."


def _wait_change(figures: Figures) -> str:
    if not (wait := figures.changes.get("mean_wait_s")):
        return "jobs wait under a second today"
    interval = f"{CONFIDENCE:.0%} interval {wait.low:+.1%} to {wait.high:+.1%}"
    return f"the mean wait changes by {wait.change:+.1%} ({interval})"


def _conf_lines(outcome: TunedPolicy) -> list[str]:
    lines = outcome.slurm_conf if outcome.verdict == "better" else {}
    return [f"{key}={value}" for key, value in lines.items()]


def _config_lines(outcome: TunedPolicy) -> list[str]:
    if outcome.verdict != "better" or not outcome.choice.ours:
        return []
    return ["[order]", *(f"{key.removeprefix('order.')} = {n}" for key, n in outcome.choice.ours)]


def period_facts(workload: Workload) -> dict[str, int]:
    first_s, last_s = workload.jobs["eligible_s"][[0, -1]].tolist()
    return {"jobs": len(workload.jobs), "first_submit_s": first_s, "last_submit_s": last_s}


def period_length(period: dict[str, int]) -> str:
    return span(period["last_submit_s"] - period["first_submit_s"])


def _document(tuning: Tuning) -> dict[str, Any]:
    return {
        "searched": period_facts(tuning.searched),
        "checked": period_facts(tuning.checked),
        "runs": tuning.runs,
        "seed": tuning.seed,
        "policies": {
            policy: {
                "verdict": outcome.verdict,
                "summary": _summary(outcome),
                "slurm_conf": _conf_lines(outcome),
                "config": _config_lines(outcome),
                "candidate": {**dict(outcome.choice.slurm), **dict(outcome.choice.ours)},
                "evaluations": outcome.evaluations,
                "today": asdict(outcome.today),
                "tuned": asdict(outcome.tuned) if outcome.tuned else None,
                "harmed": outcome.harmed,
            }
            for policy, outcome in tuning.outcomes.items()
        },
        "caveats": tuning.caveats,
        "not_modelled": [omission._asdict() for omission in tuning.omissions],
    }
