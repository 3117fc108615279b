"""QOS and associations as sacctmgr spells them, for the live cluster and for files alike."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_MEMORY_MIB, MAX_TRES
from slurm_advisor.formats.tres import parse_count, parse_memory_mib, split_tres
from slurm_advisor.model.cluster import Association, Limits, Qos

QOS_COLUMNS = (
    *("Name", "Priority", "GrpJobs", "GrpTRES", "GrpTRESRunMins", "GrpJobsAccrue"),
    *("MaxJobsPU", "MaxTRESPU", "MaxTRESRunMinsPU", "MaxJobsAccruePU"),
    *("MaxJobsPA", "MaxTRESPA", "MaxTRESRunMinsPA", "MaxJobsAccruePA"),
    *("Preempt", "PreemptMode", "Flags", "MinPrioThreshold", "UsageFactor", "LimitFactor"),
)
# What an association has from its parent, unless it has its own.
INHERITED = ("MaxJobs", "MaxJobsAccrue", "MinPrioThreshold", "Priority")
_OWN_FIELDS = ("cpu", "mem", "gres/gpu", "node")  # of Limits
_OF_PARENT = ("parent", str(2**31 - 1))  # as a share; a dump has the number
_FLAGS = {flag.lower(): flag for flag in ("OverPartQOS", "NoReserve", "Relative", "NoDecay")}

Record = dict[str, str]  # by sacctmgr's keys; one that is absent or empty is not set
Value = TypeVar("Value")


def qos_of(record: Record) -> Qos:
    mode = record.get("PreemptMode", "").lower()
    return Qos(
        name=record["Name"],
        priority=_read(record, "Priority", _whole) or 0,
        group=_limits(record, "Grp{}"),
        per_user=_limits(record, "Max{}PU"),
        per_account=_limits(record, "Max{}PA"),
        preempts=_names(record.get("Preempt", "").lower()),
        preempt_mode="" if mode == "cluster" else mode,
        flags=tuple(_FLAGS.get(flag.lower(), flag) for flag in _names(record.get("Flags", ""))),
        min_priority=_read(record, "MinPrioThreshold", _whole) or 0,
        usage_factor=1.0 if (usage := _read(record, "UsageFactor", _factor)) is None else usage,
        limit_factor=_read(record, "LimitFactor", _factor) or 1.0,
    )


def association_of(record: Record) -> Association:
    """The record has its inherited values filled in."""
    user, of_parent = record["User"], record.get("Fairshare", "").lower() in _OF_PARENT
    shares = None if of_parent else _read(record, "Fairshare", _whole)
    max_jobs, max_accrue = (_read(record, key, _count) for key in ("MaxJobs", "MaxJobsAccrue"))
    return Association(
        account=record["Account"],
        user=user,
        partition=record["Partition"],
        parent="" if user else record.get("ParentName", ""),
        shares=1 if shares is None else shares,
        group=_limits(record, "Grp{}"),
        max_jobs=max_jobs if user else None,
        min_priority=_read(record, "MinPrioThreshold", _whole) or 0,
        priority=_read(record, "Priority", _whole) or 0,
        shares_of_parent=of_parent,
        max_jobs_accrue=max_accrue if user else None,
    )


def limits_of(jobs: str, tres: str, run_minutes: str, jobs_accrue: str) -> Limits:
    record = {"Jobs": jobs, "TRES": tres, "TRESRunMins": run_minutes, "JobsAccrue": jobs_accrue}
    return _limits(record, "{}")


def tres_amounts(caps: Mapping[str, str]) -> tuple[tuple[str, int], ...]:
    return tuple(
        (name, min(parse_memory_mib(text) if name == "mem" else parse_count(text), MAX_TRES))
        for name, text in sorted(caps.items())
    )


def _limits(record: Record, pattern: str) -> Limits:
    """A cap of 0 forbids, so it differs from no cap."""
    caps = dict(_read(record, pattern.format("TRES"), _amounts) or ())

    def cap(name: str, most: int = MAX_COUNT) -> int | None:
        return min(caps[name], most) if name in caps else None

    return Limits(
        jobs=_read(record, pattern.format("Jobs"), _count),
        cpus=cap("cpu"),
        memory_mib=cap("mem", MAX_MEMORY_MIB),
        gpus=cap("gres/gpu"),
        nodes=cap("node"),
        tres=tuple(pair for pair in caps.items() if pair[0] not in _OWN_FIELDS),
        run_minutes=_read(record, pattern.format("TRESRunMins"), _amounts) or (),
        jobs_accrue=_read(record, pattern.format("JobsAccrue"), _count),
    )


def _read(record: Record, key: str, parse: Callable[[str], Value | None]) -> Value | None:
    try:
        return parse(record[key]) if record.get(key) else None
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _amounts(text: str) -> tuple[tuple[str, int], ...]:
    return tres_amounts(split_tres(text))


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _whole(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19 and int(text) < 2**32):
        raise ValueError(f"{text[:40]!r} is not a whole number up to {2**32 - 1:,}")
    return int(text)


def _count(text: str) -> int:
    return min(_whole(text), MAX_COUNT)


def _factor(text: str) -> float | None:
    """One below zero is not set."""
    try:
        factor = float(text)
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a factor") from None
    return min(factor, 2.0**32) if math.isfinite(factor) and factor >= 0 else None
