"""Print what a training came to: the verdict, then the evidence."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slurm_advisor.cli.reports.terminal import print_json, print_literal, print_table, print_text
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.tune.periods import period_facts, period_length
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.replay.comparison import CONFIDENCE, Figures
from slurm_advisor.replay.training.train import Training
from slurm_advisor.replay.training.verdict import RESPONSE
from slurm_advisor.scheduler.workload import JITTER_S

_TITLES = {
    "default": f"default ({PlacementSettings().method})",
    "slurm": "Slurm's own choice",
    "hits": "HITS",
    "untrained": "HITS untrained",
    "best-reward": "best reward, no learning",
}
_HEADERS = ("mean response", "mean wait", "p99 wait", "imbalance", "kWh", "jobs moved")


def evidence(training: Training) -> dict[str, Any]:
    """What the model's file keeps, and `--format json` prints."""
    return {
        "approved": training.model.approved,
        "verdict": training.model.verdict,
        "learned_on": period_facts(training.learned_on),
        "tested_on": period_facts(training.tested_on),
        "choices": training.choices,
        "runs": training.lesson.runs,
        "seed": training.seed,
        "interference": training.lesson.interference,
        "queued_only": training.lesson.queued_only,
        "default": PlacementSettings().method,
        "placements": {name: figures.means for name, figures in training.figures.items()},
        "hits_against": {name: asdict(each)["changes"] for name, each in training.against.items()},
        "caveats": training.caveats,
    }


def print_training(training: Training, path: Path, output_format: str) -> None:
    if output_format == "json":
        print_json({"model": str(path), **evidence(training)})
        return
    print_text(training.model.verdict)
    if training.model.approved:
        print_text("To use it, put this in the config:")
        name = json.dumps(str(path.resolve()), ensure_ascii=False)
        for line in ("[placement]", 'method = "hits"', f"hits_model = {name}"):
            print_literal(line, "    ")
        print_text("Its choices reach Slurm only where hint_queued_jobs = true.")
    else:
        print_text(f"Live advice will not use {path}; `replay --placement hits` can.")
    for caveat in training.caveats:
        print_text(caveat, colour="yellow")
    print_text()
    rows = ([_TITLES[name], *_cells(figures)] for name, figures in training.figures.items())
    print_table(["unseen period", *_HEADERS], rows, right=_HEADERS)
    print_text()
    print_text(f"Mean response of HITS, with its {CONFIDENCE:.0%} interval:")
    for name, figures in training.against.items():
        each = figures.changes[RESPONSE]
        interval = f"{each.low:+.1%} to {each.high:+.1%}"
        print_text(f"{each.change:+.1%} ({interval}) against {_TITLES[name]}", "  ")
    print_text()
    earlier, later = period_facts(training.learned_on), period_facts(training.tested_on)
    print_text(
        f"Learned from {training.choices:,} choices among {earlier['jobs']:,} jobs over "
        f"{period_length(earlier)}, and tested on the {later['jobs']:,} that followed over "
        f"{period_length(later)}. Figures are means of {training.lesson.runs} paired runs in "
        f"Slurm's own order, submissions moved by up to {JITTER_S}s. Intervals cover that "
        "chaos only, not the model's error."
    )


def _cells(figures: Figures) -> list[str]:
    means = figures.means
    return [
        *(span(means[name]) for name in (RESPONSE, "mean_wait_s", "p99_wait_s")),
        f"{means['imbalance']:.3f}",
        *(f"{means[name]:,.0f}" for name in ("energy_kwh", "moved_jobs")),
    ]
