"""What `tune` found, as JSON."""

from dataclasses import asdict
from typing import Any

from slurm_advisor.cli.reports.tune import words
from slurm_advisor.cli.reports.tune.periods import period_facts
from slurm_advisor.replay.tuning.tune import Checked, Tuning


def document(tuning: Tuning) -> dict[str, Any]:
    today, best = tuning.today, tuning.combination
    return {
        "summary": f"{words.why(tuning)} {words.answer(tuning)}",
        "mean_wait_s_by_cause": today.causes and today.causes.mean_wait_s,
        "changes": [_change(tuning, each) for each in tuning.changes],
        "combination": best
        and _change(tuning, best) | {"of": [each.title for each in tuning.combined]},
        "rejected": [_change(tuning, each) for each in tuning.rejected],
        "to_do": {
            "stuck_jobs": [job._asdict() for job in tuning.stuck],
            "idle_nodes": [node._asdict() for node in tuning.idle],
            "users": [
                {
                    "user": habit.user,
                    "suggestion": words.suggested_option(habit),
                    "change": asdict(effect.change),
                    "own": (own := effect.users.get(habit.user)) and asdict(own),
                }
                for habit, effect in tuning.habits
            ],
        },
        "calibrated": bool(today.fit),
        "nearness": today.nearness and asdict(today.nearness),
        "searched": period_facts(tuning.searched),
        "checked": period_facts(tuning.checked) | {"since_s": tuning.split_s},
        "runs": tuning.runs,
        "seed": tuning.seed,
        "policies": _policies(tuning),
        "caveats": tuning.caveats,
        "not_modelled": [omission._asdict() for omission in tuning.omissions],
    }


def _change(tuning: Tuning, checked: Checked) -> dict[str, Any]:
    change, effect = checked.change, checked.effect
    return {
        "title": change.title,
        "kind": change.kind,
        "lines": [line.text for line in change.lines],
        "undo": [line.text for line in change.undo],
        "note": words.note(tuning, checked),
        "change": asdict(effect.change),
        "widest_change": asdict(effect.of_wide),
        "users_hurt": effect.users_hurt,
        "losers": list(map(asdict, effect.losers)),
        "figures": asdict(effect.figures),
        "runs": effect.runs,
        "verdict": checked.verdict,
        "harmed": checked.harmed,
    }


def _policies(tuning: Tuning) -> dict[str, Any]:
    """Give the best change to backfill or priority, and the advisor's figures."""
    every = (*tuning.changes, *tuning.rejected)
    unchanged: dict[str, Any] = {
        "verdict": "none found",
        "summary": "No other settings are advised.",
        "slurm_conf": [],
        "config": [],
        "candidate": {},
        "evaluations": 0,
        "tuned": None,
        "harmed": [],
    }
    slurm = unchanged | {"evaluations": tuning.evaluations, "today": asdict(tuning.figures)}
    if best := next((each for each in every if each.change.choice.keys), None):
        is_better = best.verdict == "better"
        told = words.gain_in_full(best.effect) if is_better else words.why_rejected(best)
        slurm |= {
            "verdict": best.verdict,
            "summary": f"{best.change.title}. {told}",
            "slurm_conf": [line.text for line in best.change.lines] * is_better,
            "candidate": dict(best.change.choice.keys),
            "tuned": asdict(best.effect.figures),
            "harmed": best.harmed,
        }
    if advised := next((each for each in every if each.change.kind == "advice"), None):
        return {"slurm": slurm, "advisor": unchanged | {"today": asdict(advised.effect.figures)}}
    return {"slurm": slurm}
