"""The answers of `scontrol show` for settings, nodes, partitions, reservations and licences."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from slurm_advisor.formats.ceilings import MAX_TIME_S
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.gres import count_gpus, counted_apart, gpu_types
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.slurm_conf.partition_keys import with_other_keys
from slurm_advisor.formats.states import parse_node_state
from slurm_advisor.formats.tres import NOTHING, parse_licenses
from slurm_advisor.model.cluster import License, Node, Partition, Reservation
from slurm_advisor.model.node_weights import site_weight_in

Fields = Mapping[str, str]  # one record, under scontrol's keys and in its spelling

_FIELD = re.compile(r"(?:^| )(\w+)=(\S*)")
_SETTING = re.compile(r"^(\w+) *= ?(.*)$", re.MULTILINE)
_MAX_LOCAL_JOB_ID = 2**26 - 1  # the higher bits name the member of a federation that took the job


def show_command(entity: str) -> list[str]:
    return ["scontrol", "--all", "--oneliner", "show", entity]


def parse_config(text: str) -> dict[str, str]:
    config: dict[str, str] = {}
    for key, value in _SETTING.findall(text):
        config.setdefault(key, value.strip())  # plugins' own sections follow slurm.conf's
    next_id = config.get("NEXT_JOB_ID", "")
    if next_id.isdecimal() and int(next_id) > _MAX_LOCAL_JOB_ID:
        config["Federation"] = "yes"
    return config


def parse_release(version: str) -> tuple[int, int]:
    match = re.match(r"(\d+)\.(\d+)", version)
    if not match:
        raise ValueError("it names no Slurm release")
    return int(match[1]), int(match[2])


def parse_nodes(records: Iterable[Fields]) -> tuple[tuple[Node, ...], dict[str, int]]:
    """Return the nodes, and for each the hardware threads that Slurm counts as one CPU."""
    nodes, threads_per_cpu = [], {}
    for fields in records:
        threads = max(1, int(fields["ThreadsPerCore"]))
        cores = int(fields["Sockets"]) * int(fields["CoresPerSocket"])
        per_cpu = threads if int(fields["CPUTot"]) <= cores else 1
        threads_per_cpu[fields["NodeName"]] = per_cpu
        nodes.append(_node(fields, threads // per_cpu))
    return tuple(nodes), threads_per_cpu


def parse_partitions(records: Iterable[Fields], nodes: Collection[str]) -> tuple[Partition, ...]:
    return tuple(with_other_keys(_partition(fields, nodes), fields) for fields in records)


def _partition(fields: Fields, nodes: Collection[str]) -> Partition:
    return Partition(
        name=fields["PartitionName"],
        nodes=_known(fields["Nodes"], nodes),
        up=fields["State"] in ("UP", "DRAIN"),  # a draining partition still starts its queue
        default=fields["Default"] == "YES",
        tier=int(fields["PriorityTier"]),
        job_factor=int(fields["PriorityJobFactor"]),
        max_time_s=parse_limit(fields["MaxTime"]),
        default_time_s=parse_limit(fields["DefaultTime"]),
        exclusive=fields["OverSubscribe"] == "EXCLUSIVE"
        or fields.get("Exclusive") in ("NODE", "TOPO"),
        oversubscribed=_shares_cpus(fields["OverSubscribe"]),
        qos="" if fields["QoS"] in NOTHING else fields["QoS"],
        preempt_mode=fields["PreemptMode"].lower(),
    )


def parse_reservations(
    records: Iterable[Fields], nodes: Collection[str]
) -> tuple[Reservation, ...]:
    return tuple(
        Reservation(
            name=fields["ReservationName"],
            start_s=min(int(fields["StartTime"]), MAX_TIME_S),
            end_s=min(int(fields["EndTime"]), MAX_TIME_S),
            nodes=tuple(nodes) if fields["Nodes"] == "ALL" else _known(fields["Nodes"], nodes),
            flags=_words(fields["Flags"].lower()),
            licenses=parse_licenses(fields["Licenses"]),
        )
        for fields in records
    )


def parse_license_totals(records: Iterable[Fields]) -> tuple[License, ...]:
    return tuple(License(fields["LicenseName"], int(fields["Total"])) for fields in records)


def _node(fields: Fields, threads_per_core: int) -> Node:
    state = parse_node_state(fields["State"])
    load, free = fields.get("CPULoad", "N/A"), fields.get("FreeMem", "N/A")
    memory_mib = int(fields["RealMemory"]) - int(fields.get("MemSpecLimit", 0))
    weight = int(fields["Weight"])
    site_weight = site_weight_in(weight)
    return Node(
        name=fields["NodeName"],
        cpus=int(fields.get("CPUEfctv", fields["CPUTot"])),
        memory_mib=max(0, memory_mib),
        gpus=count_gpus(fields["Gres"]),
        gpu_types=gpu_types(fields["Gres"]),
        gres=counted_apart(fields["Gres"]),
        threads_per_core=threads_per_core,
        features=_words(fields["AvailableFeatures"]),
        weight=weight if site_weight is None else site_weight,
        our_weight=0 if site_weight is None else weight,
        state=state.base,
        flags=state.flags,
        usable=state.usable,
        cpu_load=None if load in NOTHING else float(load),
        free_memory_mib=int(free) if free.isdecimal() else None,
    )


def split_records(text: str, entity: str) -> Iterator[Fields]:
    first_key = f"{entity.removesuffix('s').title()}Name"
    for line in text.split("\n"):
        if line.startswith(f"{first_key}="):
            # A key's first value counts: a drain reason or a comment comes later and may hold any.
            yield dict(reversed(_FIELD.findall(line)))


def _shares_cpus(over_subscribe: str) -> bool:
    """FORCE:1 only lets a preempting job in, and YES shares only among jobs that ask to."""
    return over_subscribe.startswith("FORCE") and over_subscribe != "FORCE:1"


def _known(host_list: str, nodes: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in expand(host_list) if name in nodes)


def _words(text: str) -> tuple[str, ...]:
    return () if text in NOTHING else tuple(text.split(","))
