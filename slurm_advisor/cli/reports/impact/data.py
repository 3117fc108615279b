"""The account as JSON, and one grouping of it as CSV. Under doubt, neither gives a gain."""

from dataclasses import asdict
from math import exp
from typing import Any, TextIO

from slurm_advisor.analysis.impact.account import Account
from slurm_advisor.analysis.impact.gains import (
    GROUPINGS,
    Gain,
    gains_by,
    held_back,
    rolled_up,
    total,
    trend,
)
from slurm_advisor.analysis.impact.measure import Impact
from slurm_advisor.cli.reports.csv_text import write_csv
from slurm_advisor.cli.reports.impact.words import headline

_FIELDS = (*Gain.__slots__, "saved_s")


def document(account: Account) -> dict[str, Any]:
    impact = account.impact
    steps = [step for step in trend(impact, account.utc_offset_s) if step.gain]
    held = held_back(impact, account.delays)
    return {
        **summary(impact),
        "cluster": account.cluster,
        **{
            f"{grouping}s": [
                {grouping: name, **figures(impact, gain)}
                for name, gain in gains_by(impact, grouping).items()
            ]
            for grouping in GROUPINGS
        },
        "rolled_up_accounts": [
            {"account": name, "parent": above[-1] if above else None, **figures(impact, gain)}
            for (*above, name), gain in rolled_up(impact, account.tree).items()
        ],
        "trend": [
            {"since_s": since_s, "advised": advised, **figures(impact, gain)}
            | ({} if advised else {"saved_s": None})
            for since_s, _, advised, gain in steps
            if gain
        ],
        "held_back": [
            {"job_id": job.job_id, "user": job.user, **job.delay._asdict()} for job in held
        ],
        "notes": account.notes,
    }


def summary(impact: Impact) -> dict[str, Any]:
    """Return what names nobody."""
    whole, change, check = total(impact.waits), impact.change, impact.check
    signs = impact.signs
    return {
        "summary": headline(impact),
        "applied": impact.applied,
        "assumed": impact.assumed,
        "clear": impact.is_clear,
        "doubt": impact.doubt,
        "since_s": impact.since_s,
        "until_s": impact.until_s,
        "jobs": whole.jobs,
        "still_waiting": int(impact.waits.waiting.sum()),
        "recorded": {"mean_wait_s": whole.recorded_mean_wait_s},
        "slurm_alone": {"mean_wait_s": whole.slurm_alone_mean_wait_s},
        "advised": {"mean_wait_s": whole.advised_mean_wait_s},
        "change": asdict(change) if change else dict.fromkeys(("change", "low", "high")),
        "saved_s": whole.saved_s if change else None,
        "saved_hours": whole.saved_s / 3600 if change else None,
        "model": {
            "policy": impact.policy,
            "runs": impact.runs,
            "unexplained": signs.unexplained if signs else None,
            "backlog": exp(signs.backlog) if signs else None,
            "check": check
            and {
                "since_s": int(check.arrivals_s.min()),
                "until_s": int(check.arrivals_s.max()) + 1,
                "jobs": len(check.arrivals_s),
                "recorded_mean_wait_s": float(check.recorded_s.mean()),
                "model_mean_wait_s": float(check.model_s.mean()),
                "factor": check.misfit.factor,
            },
        },
    }


def figures(impact: Impact, gain: Gain) -> dict[str, Any]:
    return asdict(gain) | {"saved_s": None if impact.doubt else gain.saved_s}


def write_gains(file: TextIO, impact: Impact, grouping: str) -> None:
    gains = gains_by(impact, grouping).items()
    rows = ((name, *figures(impact, gain).values()) for name, gain in gains)
    write_csv(file, (grouping, *_FIELDS), rows)
