"""Nodes, partitions, reservations, licences and QOS, respelled as Slurm's commands give them."""

from collections.abc import Callable, Mapping
from typing import Any

from slurm_advisor.cluster.slurm.rest.values import at, digits, items, number, text, words
from slurm_advisor.cluster.slurm.scontrol import Fields
from slurm_advisor.formats.accounting import limits_of
from slurm_advisor.formats.tres import parse_tres
from slurm_advisor.model.cluster import Limits, Qos


def listed(document: Any, entity: str) -> list[Any]:
    """A missing list must not read as an empty cluster. v0.0.38 spells "QOS"."""
    if not isinstance(records := at(document, entity, entity.upper()), list):
        raise KeyError(entity)
    return records


def fields_of(document: Any, entity: str) -> list[Fields]:
    return [_ADAPTERS[entity](record) for record in listed(document, entity)]


def parse_qos(document: Any) -> tuple[Qos, ...]:
    return tuple(_qos(record) for record in listed(document, "qos"))


def _node(node: Any) -> Fields:
    load = number(node, "cpu_load")
    effective = number(node, "effective_cpus") or parse_tres(text(node, "tres")).cpus
    return {
        "NodeName": text(node, "name"),
        "State": "+".join(words(node, "state") + words(node, "state_flags")),
        "CPUTot": digits(node, "cpus"),
        "CPUEfctv": str(effective or digits(node, "cpus")),
        "Sockets": digits(node, "sockets"),
        "CoresPerSocket": digits(node, "cores"),
        "ThreadsPerCore": digits(node, "threads"),
        "RealMemory": digits(node, "real_memory"),
        "MemSpecLimit": digits(node, "specialized_memory"),
        "Gres": text(node, "gres"),
        "AvailableFeatures": ",".join(words(node, "features")),
        "Weight": digits(node, "weight"),
        "CPULoad": "N/A" if load is None or load < 0 else str(load / 100),
        "FreeMem": digits(node, "free_mem", "free_memory", unset="N/A"),
    }


def _partition(partition: Any) -> Fields:
    """No version that we use has all of Default, OverSubscribe, PreemptMode and State."""
    return {
        "PartitionName": text(partition, "name"),
        "Nodes": text(partition, "nodes.configured", "nodes"),
        "State": "".join(words(partition, "partition.state", "state")) or "UP",
        "Default": "YES" if "default" in words(partition, "flags") else "NO",
        "PriorityTier": digits(partition, "priority.tier", "priority_tier"),
        "PriorityJobFactor": digits(partition, "priority.job_factor", "priority_job_factor"),
        "MaxTime": digits(partition, "maximums.time", "max_time_limit", unset=""),
        "DefaultTime": digits(partition, "defaults.time", "default_time_limit", unset=""),
        "OverSubscribe": "NO",
        "QoS": text(partition, "qos.assigned", "qos"),
        "PreemptMode": "OFF",
    }


def _reservation(reservation: Any) -> Fields:
    return {
        "ReservationName": text(reservation, "name"),
        "StartTime": digits(reservation, "start_time"),
        "EndTime": digits(reservation, "end_time"),
        "Nodes": text(reservation, "node_list"),
        "Flags": ",".join(words(reservation, "flags")),
        "Licenses": text(reservation, "licenses"),
    }


def _license(licence: Any) -> Fields:
    return {"LicenseName": text(licence, "LicenseName"), "Total": digits(licence, "Total")}


def _qos(qos: Any) -> Qos:
    def amounts(tres: str) -> str:
        return ",".join(
            f"{text(one, 'type')}/{text(one, 'name')}".rstrip("/") + f"={digits(one, 'count')}"
            for one in items(at(qos, f"limits.max.tres.{tres}"))
        )

    def caps(jobs: str, tres: str, minutes: str, accrue: str) -> Limits:
        most_jobs, most_accrue = (digits(qos, f"limits.max.{n}", unset="") for n in (jobs, accrue))
        return limits_of(most_jobs, amounts(tres), amounts(f"minutes.per.{minutes}"), most_accrue)

    mode = ",".join(words(qos, "preempt.mode")).lower()
    return Qos(
        name=text(qos, "name"),
        priority=number(qos, "priority") or 0,
        group=caps("active_jobs.count", "total", "qos", "active_jobs.accruing"),
        per_user=caps("jobs.active_jobs.per.user", "per.user", "user", "accruing.per.user"),
        per_account=caps(
            "jobs.active_jobs.per.account", "per.account", "account", "accruing.per.account"
        ),
        preempts=tuple(words(qos, "preempt.list")),
        preempt_mode="" if mode == "disabled" else mode,
    )


_ADAPTERS: Mapping[str, Callable[[Any], Fields]] = {
    "nodes": _node,
    "partitions": _partition,
    "reservations": _reservation,
    "licenses": _license,
}
