"""What a calibration found, in words, for the report and for the cluster file's comments."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from math import exp
from typing import Any, NamedTuple

from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span
from slurm_advisor.formats.cluster_file.toml_keys import OUT_OF_SERVICE, Place, outage_place
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.formats.slurm_conf.scheduler_config import PARAMETERS
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.replay.calibration.calibrate import Calibration
from slurm_advisor.replay.calibration.caps import Cap
from slurm_advisor.replay.calibration.outages import SeenOutage
from slurm_advisor.replay.calibration.search import Choice
from slurm_advisor.replay.calibration.stated import AGE_WEIGHT

_UNITS = {"jobs": "job", "cpus": "CPU", "gpus": "GPU", "nodes": "node", "billing": "billing unit"}
_PLACES = {"partition": " in partition {}", "qos": " under QOS {}", "": "{}"}
_MEANINGS = {
    "bf_window": "Backfill looks as far ahead as the longest time limit",
    "PriorityWeightFairShare": f"Fair-share counts, beside an age weight of {AGE_WEIGHT}",
    "PriorityWeightQOS": "Some QOS go before others",
    "PriorityWeightPartition": "Some partitions go before others",
    "PriorityMaxAge": "Waiting stops raising a job's priority after a day",
    "PriorityWeightJobSize": "Larger jobs go first",
    "PriorityFavorSmall": "Smaller jobs go first",
    "PriorityDecayHalfLife": "Past usage fades at another pace than Slurm's default of a week",
}
_FIRST_DATE_S = 5 * 365 * 86_400  # an SWF file may count from its first job


class Finding(NamedTuple):
    kind: str  # caps, partitions, outages or settings
    statement: str
    evidence: str
    place: Place  # () for one that is not in the file
    facts: dict[str, Any]


def findings_of(found: Calibration) -> Iterator[Finding]:
    cluster = found.fit.cluster
    for cap, place in found.fit.caps.items():
        yield _of_cap(cap, place, cluster)
    for each in cluster.partitions:
        if jobs := found.added_partitions.get(each.name):
            hosts = fold(each.nodes)
            yield Finding(
                "partitions",
                f"Partition {each.name} has {counted(len(each.nodes), 'node')}: {hosts}.",
                f"{counted(jobs, 'job')} ran in it. It has the nodes that they used, or all nodes"
                " if the record names none.",
                ("partitions", each.name),
                {"name": each.name, "nodes": hosts, "jobs": jobs},
            )
    yield from (_of_choice(choice, cluster) for choice in found.fit.choices)
    yield from (_of_outage(seen, cluster) for seen in found.fit.outages)


def moment(time_s: int) -> str:
    if time_s < _FIRST_DATE_S:
        return f"day {time_s // 86_400}, {time_s // 3600 % 24:02}:{time_s // 60 % 60:02}"
    return f"{datetime.fromtimestamp(time_s):%Y-%m-%d %H:%M}"


def _of_cap(cap: Cap, place: Place, cluster: Cluster) -> Finding:
    who = f"{cap.per.capitalize()} {cap.name}" if cap.name else f"Every {cap.per}"
    subject = f"{who} runs" if cap.per else "All users together run"
    where = _PLACES[cap.within].format(cap.place)
    owners = f" of {counted(cap.owners, cap.per)}" if cap.per and not cap.name else ""
    evidence = (
        f"{cap.handovers:,} jobs{owners} waited at that level although there was room, and"
        f" started as another ended. {counted(cap.starts_above, 'start')} passed it; in a replay"
        f" without the cap, {cap.replayed_starts_above:,} do."
    )
    if cap.at_most > cap.most:
        evidence += f" Any value up to {_amount(cap.at_most, cap.resource)} fits the record."
    if cap.larger_jobs:
        evidence += (
            f" Left out of the file, because {counted(cap.larger_jobs, 'job')} larger than that"
            " ran, and a replay would drop such jobs."
        )
    elif not place:
        evidence += " Left out of the file, because what --cluster states outranks it."
    statement = f"{subject} at most {_amount(cap.most, cap.resource)} at once{where}."
    kind = "partitions" if cap.may_be_a_size(cluster) else "caps"
    if kind == "partitions":
        statement += " That is its size, or a cap."
    return Finding(kind, statement, evidence, place, asdict(cap) | {"in_file": bool(place)})


def _amount(count: int, resource: str) -> str:
    return counted(count, _UNITS[resource]) if resource in _UNITS else f"{count:,} MiB of memory"


def _of_choice(choice: Choice, cluster: Cluster) -> Finding:
    keys, before, after = choice.change.keys, choice.before, choice.after
    evidence = (
        f"Chosen by replaying {after.jobs:,} jobs that waited"
        f" {span(after.recorded_mean_wait_s)} on average. The model's mean goes from"
        f" {span(before.model_mean_wait_s)} to {span(after.model_mean_wait_s)}, and a typical"
        f" job's error from a factor of {exp(before.log_error):.2f} to {exp(after.log_error):.2f}."
    )
    errors = {"before": asdict(before), "after": asdict(after)}
    if not keys:
        out = [node for node in cluster.nodes if node.state == OUT_OF_SERVICE]
        cpus = sum(node.cpus for node in out)
        what = counted(cpus, "CPU") if out[0].pool else counted(len(out), "node")
        statement = f"On a typical busy day, {what} took no jobs: down, reserved or set aside."
        evidence = f"The load's daily peak fell short by at least that. {evidence}"
        facts = {"out_of_service": fold(node.name for node in out), "cpus": cpus, **errors}
        return Finding("settings", statement, evidence, ("out_of_service",), facts)
    *_, key = keys
    statement = f"{_MEANINGS[key]}: {' '.join(map('='.join, keys.items()))}."
    if ranked := choice.change.ranked[::-1]:
        statement += f" From first to last: {', '.join(ranked)}."
    place = ("slurm_conf", "SchedulerParameters" if key in PARAMETERS else key)
    return Finding(
        "settings", statement, evidence, place, {"keys": keys, "order": ranked, **errors}
    )


def _of_outage(seen: SeenOutage, cluster: Cluster) -> Finding:
    outage, hosts = seen.outage, fold(seen.outage.nodes)
    what = "The cluster" if len(outage.nodes) == len(cluster.nodes) else f"Node {hosts}"
    how = "was drained, and stood still" if outage.reservation else "started no job"
    return Finding(
        "outages",
        f"{what} {how} for {span(outage.end_s - outage.start_s)} from {moment(outage.start_s)}.",
        f"{seen.jobs:,} jobs of {seen.users:,} users waited meanwhile, though they had room.",
        outage_place(outage),
        asdict(outage) | {"nodes": hosts, "jobs": seen.jobs, "users": seen.users},
    )
