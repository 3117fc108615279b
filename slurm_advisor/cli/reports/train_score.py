"""Print whether a site's own weights beat today's, and then the evidence."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slurm_advisor.cli.reports.terminal import print_json, print_literal, print_table, print_text
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import CONFIDENCE
from slurm_advisor.replay.score_training.own_weights import OwnWeights

_TITLES = {"slurm": "Slurm alone", "today": "today's weights", "trained": "trained weights"}
_WAITS = {"mean wait": "mean_wait_s", "p99 wait": "p99_wait_s", "longest wait": "max_wait_s"}


def evidence(found: OwnWeights) -> dict[str, Any]:
    """What the file of weights keeps, and `--format json` prints."""
    change = found.figures["trained"].changes.get("mean_wait_s")
    return {
        "wins": found.wins,
        "verdict": _verdict(found),
        "change": change and asdict(change),
        "learned_on_jobs": len(found.learned_on.jobs),
        "tested_on_jobs": len(found.tested_on.jobs),
        "policies": {
            name: {**figures.means, "users_hurt": found.hurt[name]}
            for name, figures in found.figures.items()
        },
    }


def print_training(found: OwnWeights, path: Path, output_format: str) -> None:
    if output_format == "json":
        print_json({"file": str(path), "weights": found.weights.named(), **evidence(found)})
        return
    print_text(_verdict(found))
    if found.wins:
        name = json.dumps(str(path.resolve()), ensure_ascii=False)
        for line in ("[order]", f"weights = {name}"):
            print_literal(line, "    ")
    print_text()
    rows = (
        [_TITLES[name], *(span(each.means[key]) for key in _WAITS.values()), str(found.hurt[name])]
        for name, each in found.figures.items()
    )
    print_table(["later period", *_WAITS, "users hurt"], rows, right=(*_WAITS, "users hurt"))
    print_text()
    print_text(
        f"Learned from {len(found.learned_on.jobs):,} jobs, and tested on the "
        f"{len(found.tested_on.jobs):,} that followed, in the model of Slurm."
    )


def _verdict(found: OwnWeights) -> str:
    if not (mean := found.figures["trained"].changes.get("mean_wait_s")):
        return "Keep today's weights: in the later period no job waits."
    figure = (
        f"the mean wait of the later period by {mean.change:+.1%} "
        f"({CONFIDENCE:.0%} interval {mean.low:+.1%} to {mean.high:+.1%})"
    )
    if found.wins:
        return f"Use the trained weights: they change {figure}, and hurt no more users."
    return f"Keep today's weights: the trained ones change {figure}, which is no clear, safe gain."
