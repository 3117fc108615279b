"""Print what a calibration came to: how near the model is, then each finding with its evidence."""

import shlex
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slurm_advisor.cli.reports.calibrate.findings import Finding, findings_of, moment
from slurm_advisor.cli.reports.terminal import (
    print_heading,
    print_json,
    print_literal,
    print_rest,
    print_table,
    print_text,
)
from slurm_advisor.cli.reports.text import span
from slurm_advisor.formats.cluster_file.toml_keys import CALIBRATED, Place
from slurm_advisor.replay.calibration.calibrate import Calibration, Comparison
from slurm_advisor.replay.recorded import are_far_apart

_KINDS = ("caps", "partitions", "settings", "outages")
_MOST_SHOWN = {"outages": 5, "partitions": 20}
_HEADERS = ("jobs", "recorded mean wait", "model", "rank correlation")


def comments_of(found: Calibration) -> dict[Place, list[str]]:
    comments: dict[Place, list[str]] = defaultdict(list)
    comments[()] = [
        f"{CALIBRATED} Edit it, and give it to replay or tune as --cluster.",
        "A value under a comment was found in the record; the comment gives the evidence.",
        _headline(found),
        *_assumptions(found),
    ]
    for each in findings_of(found):
        comments[each.place].append(f"{each.statement} {each.evidence}")
    return comments


def print_calibration(found: Calibration, trace: Path, path: Path, output_format: str) -> None:
    findings = list(findings_of(found))
    by_kind = {kind: [each for each in findings if each.kind == kind] for kind in _KINDS}
    if output_format == "json":
        print_json({"cluster_file": str(path), **_document(found, by_kind)})
        return
    print_text(_headline(found))
    if _is_far(found.later or found.whole):
        print_text(
            "That is over a factor of 2 apart, so the model still misses something about this"
            " site. Take replays as a rough guide, or add what you know to the file.",
            colour="yellow",
        )
    print_text()
    rows = [*_rows("later part", found.later), *_rows("whole record", found.whole)]
    print_table(["", *_HEADERS], rows, right=_HEADERS)
    print_text()
    print_text(
        "The file is fitted to the whole record, so its figures there are no test. It knows no"
        " outage after the record's end."
    )
    for kind, listed in by_kind.items():
        _print_findings(kind, listed, _none_found(kind, found))
    print_text()
    for sentence in _assumptions(found):
        print_text(sentence)
    print_text(f"Wrote {path}. Correct what you know better, then run:")
    print_literal(shlex.join(["slurm-advisor", "replay", str(trace), "--cluster", str(path)]), "  ")


def _headline(found: Calibration) -> str:
    if not found.later:
        return "The record has no later part to test on, since most of its jobs came at once."
    before, after = found.later
    return (
        f"Fitted on the first {found.earlier_jobs:,} jobs, the model gives the {after.jobs:,} from"
        f" {moment(found.split_s)} on a mean wait of {span(after.model_mean_wait_s)}. They recorded"
        f" {span(after.recorded_mean_wait_s)}; uncalibrated, it gives"
        f" {span(before.model_mean_wait_s)}."
    )


def _is_far(errors: Comparison) -> bool:
    return are_far_apart(errors.after.model_mean_wait_s, errors.after.recorded_mean_wait_s)


def _rows(name: str, errors: Comparison | None) -> list[list[str]]:
    return [
        [
            f"{name}, {state}",
            f"{each.jobs:,}",
            span(each.recorded_mean_wait_s),
            span(each.model_mean_wait_s),
            "-" if each.rank_correlation is None else f"{each.rank_correlation:.2f}",
        ]
        for state, each in zip(("uncalibrated", "calibrated"), errors or (), strict=False)
    ]


def _print_findings(kind: str, findings: list[Finding], if_none: str) -> None:
    if findings or if_none:
        print_heading(kind.capitalize())
    if not findings and if_none:
        print_text(if_none, "  ")
    if kind == "outages":
        findings = sorted(findings, key=lambda each: -each.facts["jobs"])
    shown = findings[: _MOST_SHOWN.get(kind)]
    for each in shown:
        print_text(each.statement, "  ")
        print_text(each.evidence, "    ")
    if len(shown) < len(findings):
        print_rest(len(findings) - len(shown), "  ")


def _none_found(kind: str, found: Calibration) -> str:
    stated = found.stated
    if kind == "caps":
        return "None beyond those of --cluster." if stated.limits else "The record shows none."
    if kind == "outages":
        return "Kept as --cluster states them." if stated.outages else "The record shows none."
    if kind == "settings" and not stated.priority:
        return "None that was tried explains the waits better than order of arrival."
    return "Kept as --cluster states them." if kind == "settings" else ""


def _assumptions(found: Calibration) -> list[str]:
    sentences = [found.inferred] if found.inferred else []
    if not found.stated.priority:
        sentences.append(
            "No priority weights were given. These give waits like the recorded ones, and may"
            " differ from your own; a slurm.conf or a snapshot as --cluster has those."
        )
    return sentences


def _document(found: Calibration, by_kind: dict[str, list[Finding]]) -> dict[str, Any]:
    def both(errors: Comparison) -> dict[str, Any]:
        return {"before": asdict(errors.before), "after": asdict(errors.after)}

    return {
        "jobs": found.jobs,
        "earlier_jobs": found.earlier_jobs,
        "split_s": found.split_s,
        "later": found.later and both(found.later),
        "whole": both(found.whole),
        "stated": [name for name, is_stated in found.stated._asdict().items() if is_stated],
        "assumptions": _assumptions(found),
        **{
            kind: [e.facts | {"finding": e.statement, "evidence": e.evidence} for e in listed]
            for kind, listed in by_kind.items()
        },
    }
