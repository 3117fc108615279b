"""The recorded waits: how near the model comes, and what caused them."""

from collections.abc import Iterator

from slurm_advisor.cli.reports.blocks import Block, Cell, Section, Table, figure
from slurm_advisor.cli.reports.replay.figures import MEASURES
from slurm_advisor.cli.reports.terms import CAUSES
from slurm_advisor.cli.reports.text import span
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.replay.study import Record, Study
from slurm_advisor.replay.waiting_causes import WaitingCauses

_MUCH = 25  # per cent


def record_sections(study: Study) -> Iterator[Section]:
    if record := study.record:
        today = " without the change" * bool(study.what_if)
        yield Section(f"The model{today} against the recorded waits", [_nearness(record)])
        if record.causes:
            cluster = study.what_if.before if study.what_if else study.subject.cluster
            blocks = _causes(record.causes, cluster, calibrated=study.subject.calibrated)
            yield Section("Why jobs waited, in the record", blocks)
    elif study.modelled_causes:
        policy, causes = study.modelled_causes
        yield Section(f"Why jobs waited, in the model under {policy}", _causes(causes, None))


def causes_in_brief(study: Study) -> Iterator[str]:
    causes = study.record.causes if study.record else (study.modelled_causes or (None, None))[1]
    if causes:
        parts = sorted(_percentages(causes.mean_wait_s).items(), key=lambda pair: -pair[1])
        told = ", ".join(f"{part}% {CAUSES[cause]}" for cause, part in parts if part)
        yield f"Why jobs waited, in the {'record' if study.record else 'model'}: {told}."


def _nearness(record: Record) -> Table:
    models = record.nearness.values()
    rows = [
        [
            Cell(MEASURES[measure][0]),
            figure(recorded_s, span),
            *(figure(near.model[measure], span) for near in models),
        ]
        for measure, recorded_s in record.best.recorded.items()
    ]
    ranks = (figure(near.rank_correlation, "{:.2f}".format) for near in models)
    rows.append([Cell("rank correlation, job by job"), Cell(""), *ranks])
    return Table(["", "recorded", *record.nearness], rows)


def _causes(
    causes: WaitingCauses, cluster: Cluster | None, *, calibrated: bool = False
) -> list[Block]:
    """`cluster` is that of a record. The model lacks nothing of its own."""
    waits_s, parts = causes.mean_wait_s, _percentages(causes.mean_wait_s)
    rows = [
        [Cell(label), figure(waits_s[cause], span), figure(parts[cause], "{}%".format)]
        for cause, label in CAUSES.items()
    ]
    text = (
        f"Another order acts on the {parts['no_room'] + parts['held_for_larger_job']}% spent "
        "waiting for room or for a larger job, and can win only a part of that."
    )
    if cluster and not causes.by_node:
        text += " The record does not name the cluster's nodes, so room is each partition's sum."
    if cluster and not calibrated and parts["unexplained"] >= _MUCH:
        unknown = {"limits": not cluster.scheduler.enforces_limits, "outages": not cluster.outages}
        if names := " or ".join(name for name, is_unknown in unknown.items() if is_unknown):
            text += f" No {names} are known: `slurm-advisor calibrate` looks for them."
    return [Table(["cause", "of the mean wait", "share"], rows), text]


def _percentages(parts: dict[str, float]) -> dict[str, int]:
    """Round so that they add up to 100."""
    exact = {name: 100 * part / sum(parts.values()) for name, part in parts.items()}
    whole = {name: int(part) for name, part in exact.items()}
    for name in sorted(exact, key=lambda n: whole[n] - exact[n])[: 100 - sum(whole.values())]:
        whole[name] += 1
    return whole
