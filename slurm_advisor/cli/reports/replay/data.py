"""A replay as JSON, and its jobs as CSV."""

from dataclasses import asdict
from typing import Any, TextIO

import numpy as np

from slurm_advisor.cli.reports.csv_text import write_csv
from slurm_advisor.cli.reports.replay.figures import unknown_measures
from slurm_advisor.cli.reports.replay.headline import in_focus
from slurm_advisor.replay.comparison import BandFigures, Figures, PolicyResult
from slurm_advisor.replay.metrics import ends_in
from slurm_advisor.replay.names import parts_of
from slurm_advisor.replay.study import Record, Study, WhatIf
from slurm_advisor.replay.what_if.differences import partition_changes, setting_changes

JOB_COLUMNS = ("job_id", "user", "submit", "start", "end", "cpus", "nodes")
SHARING_COLUMNS = ("first_node", "lost_s", "interference")


def document(study: Study, headline: str) -> dict[str, Any]:
    subject = study.subject
    jobs, nodes = subject.workload.jobs, subject.workload.cluster.nodes
    unknown = dict.fromkeys(unknown_measures(study))
    return {
        "jobs": len(jobs),
        "skipped": sum(subject.skipped.values()),
        "summary": headline,
        "doubt": "too_far" if study.is_too_far else None,
        "caveats": study.caveats,
        "runs": study.runs,
        "seed": study.settings.seed,
        "predictor": study.settings.order.predictor,
        "first_submit_s": int(jobs["eligible_s"][0]),
        "last_submit_s": int(jobs["eligible_s"][-1]),
        "cluster": {
            "name": subject.cluster.name,
            "source": subject.cluster_source,
            "nodes": sum(node.usable for node in nodes),
            "cpus": sum(node.cpus for node in nodes if node.usable),
            "gpus": sum(node.gpus for node in nodes if node.usable),
        },
        "policies": {
            name: _placed(study, name) | _policy(result) | unknown
            for name, result in study.policies.items()
        },
        **_conditions(study),
        "leading_policy": in_focus(study),
        **_record(study.record),
        "modelled": _modelled(study),
        "advised": asdict(subject.advised) if subject.advised else None,
        "what_if": _what_if(study, study.what_if) if study.what_if else None,
        "prediction": {name: asdict(error) for name, error in study.prediction.items()},
        "skipped_by_reason": dict(subject.skipped),
        "adjusted": dict(subject.workload.adjusted),
        "not_modelled": [omission._asdict() for omission in study.omissions],
        "notes": subject.notes,
    }


def _record(record: Record | None) -> dict[str, Any]:
    if not record:
        return {"nearness": None, "recorded": None}
    models = {name: asdict(near) | {"far": near.is_far} for name, near in record.nearness.items()}
    name = "slurm" if "slurm" in models else record.nearest
    return {
        "nearness": {"policy": name, **models[name]},
        "recorded": {
            "nearest": record.nearest,
            "nearness": models,
            "mean_wait_s_by_cause": record.causes.mean_wait_s if record.causes else None,
            **{
                f"by_{kind}": [{"name": name, **group._asdict()} for name, group in groups.items()]
                for kind, groups in record.groups.items()
            },
        },
    }


def _modelled(study: Study) -> dict[str, Any] | None:
    if not study.modelled_causes:
        return None
    policy, causes = study.modelled_causes
    return {"policy": policy, "mean_wait_s_by_cause": causes.mean_wait_s}


def _what_if(study: Study, what_if: WhatIf) -> dict[str, Any]:
    before, after = what_if.before, study.subject.cluster
    return {
        "changes": what_if.changes,
        "settings": [each._asdict() for each in setting_changes(before, after)],
        "partitions": [each._asdict() for each in partition_changes(before, after)],
        "left_out": dict(what_if.left_out),
        "moved_jobs": what_if.moved_jobs,
        "before": {name: _policy(each) for name, each in what_if.today.items()},
        "after": {name: _policy(each) for name, each in what_if.against_today.items()},
    }


def _conditions(study: Study) -> dict[str, Any]:
    if not (conditions := study.conditions):
        return {}
    return {
        "interference": conditions.interference,
        "slowdown": asdict(study.settings.placement.slowdown) if conditions.interference else None,
        "queued_only": conditions.queued_only,
        "usage_on_record": conditions.usages.measured,
        "default_placement": study.settings.placement.method,
    }


def _placed(study: Study, name: str) -> dict[str, Any]:
    policy, method = parts_of(name)
    return {"policy": policy, "placement": method} if study.conditions else {}


def _policy(result: PolicyResult) -> dict[str, Any]:
    return {
        "baseline": result.baseline,
        **_figures(result.figures),
        "users": asdict(result.users) if result.users else None,
        "by_width": [_band(band, "cpus") for band in result.by_width],
        "by_length": [_band(band, "run_s") for band in result.by_length],
        **{
            f"by_{kind}": [
                {"name": name, "jobs": group.jobs, **_figures(group.figures)}
                for name, group in groups.items()
            ]
            for kind, groups in result.groups.items()
        },
    }


def _band(band: BandFigures, unit: str) -> dict[str, Any]:
    bounds = {f"from_{unit}": band.least, f"below_{unit}": band.below}
    return {**bounds, "jobs": band.jobs, **_figures(band.figures)}


def _figures(figures: Figures) -> dict[str, Any]:
    changes = {measure: asdict(change) for measure, change in figures.changes.items()}
    return {**figures.means, "changes": changes}


def write_jobs(file: TextIO, study: Study, policy: str) -> None:
    """Write the first run. `submit` is when the job entered the model's queue."""
    workload, schedule = study.first_workload, study.first_schedules[policy]
    history, jobs = study.subject.history, workload.jobs
    columns = [
        history["job_id"][workload.rows],
        history["user"][workload.rows],
        schedule.starts_s - schedule.waits_s,
        schedule.starts_s,
        ends_in(workload, schedule),
        jobs["cpus"],
        schedule.nodes,
    ]
    header: tuple[str, ...] = JOB_COLUMNS
    if study.conditions and (sharing := schedule.sharing):
        names = np.array([node.name for node in workload.cluster.nodes], object)
        modelled = np.full(len(jobs), "modelled" if study.conditions.interference else "off")
        header += SHARING_COLUMNS
        columns += names[sharing.nodes], sharing.lost_s, modelled
    write_csv(file, header, zip(*(column.tolist() for column in columns), strict=True))
