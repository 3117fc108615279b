"""Say whether a site's jobs slow each other enough to switch node hints on."""

from collections.abc import Iterator
from typing import Any

from slurm_advisor.analysis.interference import WORTH_HINTS, Interference
from slurm_advisor.cli.reports.blocks import Code, Section

_MOST_SLOWDOWN = 100  # that the config takes


def hint_sections(found: Interference, *, in_full: bool) -> Iterator[Section]:
    """The first screen has room only for a yes."""
    if found.is_worth_hints:
        yield Section("Switch node hints on", [_summary(found), Code(_config(found))])
    elif in_full:
        yield Section("Node hints", [_summary(found)])


def hints_document(found: Interference) -> dict[str, Any]:
    return {
        "advised": found.is_worth_hints,
        "summary": _summary(found),
        "config": _config(found) * found.is_worth_hints,
        "runs": found.runs,
        "avoidable": found.avoidable,
        "classes": [each._asdict() for each in found.crowded],
    }


def _summary(found: Interference) -> str:
    if not found.runs:
        return "Too few jobs have their node and usage on record to tell if hints would help."
    if not found.crowded:
        return f"Leave hints off: {found.runs:,} jobs show no sure sign of slowing each other."
    classes = " and ".join(each.job_class for each in found.crowded)
    told = (
        f"Your {classes} jobs ran longer on nodes with more of their own class. Spread evenly,"
        f" they would have saved {found.avoidable:.0%} or more of all jobs' run time."
    )
    if not found.is_worth_hints:
        return f"{told} That is under {WORTH_HINTS:.0%}, so leave hints off."
    return (
        f"{told} With these lines in our config, doctor names the features to add. Jobs that"
        " start at once also need our Lua module."
    )


def _config(found: Interference) -> list[str]:
    slowdowns = (
        f"{each.job_class}_by_{each.job_class} = {min(each.slowdown, _MOST_SLOWDOWN):.2f}"
        for each in found.crowded
    )
    return ["[placement]", "hint_queued_jobs = true", "[placement.slowdown]", *slowdowns]
