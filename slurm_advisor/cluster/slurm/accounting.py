"""QOS, associations and fair-share, from sacctmgr and sshare."""

import math
from collections.abc import Iterator, Mapping

from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_MEMORY_MIB, MAX_TRES
from slurm_advisor.formats.tres import parse_count, parse_memory_mib, split_tres
from slurm_advisor.model.cluster import Association, Limits, Qos

SACCTMGR = ("sacctmgr", "--noheader", "--parsable2", "show")
QOS_COMMAND = (
    *SACCTMGR,
    "qos",
    "format=Name,Priority,GrpJobs,GrpTRES,GrpTRESRunMins,MaxJobsPU,MaxTRESPU,MaxTRESRunMinsPU,"
    "MaxJobsPA,MaxTRESPA,MaxTRESRunMinsPA,"
    "Preempt,PreemptMode,Flags,MinPrioThreshold,UsageFactor,LimitFactor",
)
SHARES_COMMAND = (
    *("sshare", "--all", "--partition", "--noheader", "--parsable2"),
    "--format=Account,User,Partition,RawUsage,FairShare",
)
_OWN_FIELDS = ("cpu", "mem", "gres/gpu", "node")  # of Limits

Shares = Mapping[tuple[str, str, str], tuple[float, float]]


def associations_command(cluster_name: str) -> list[str]:
    columns = (
        "Account,User,Partition,ParentName,Share,GrpJobs,GrpTRES,GrpTRESRunMins,MaxJobs,"
        "MinPrioThreshold,Priority"
    )
    return [*SACCTMGR, "associations", f"cluster={cluster_name}", f"format={columns}"]


def parse_qos(text: str) -> tuple[Qos, ...]:
    return tuple(
        Qos(
            name=name,
            priority=int(priority or 0),
            group=limits_of(*caps[0:3]),
            per_user=limits_of(*caps[3:6]),
            per_account=limits_of(*caps[6:9]),
            preempts=tuple(filter(None, preempts.split(","))),
            preempt_mode="" if mode == "cluster" else mode.lower(),
            flags=tuple(filter(None, flags.split(","))),
            min_priority=int(threshold or 0),
            usage_factor=_number(usage or "1"),
            limit_factor=max(0.0, _number(scale)) or 1.0,
        )
        for name, priority, *caps, preempts, mode, flags, threshold, usage, scale in rows_of(
            text, 17
        )
    )


def parse_shares(text: str) -> Shares:
    """Map account, user and partition to the decayed usage and the fair-share factor."""
    return {
        (account, user, partition): (_number(usage), min(1.0, _number(factor)))
        for account, user, partition, usage, factor in rows_of(text, 5)
    }


def parse_associations(text: str, shares: Shares) -> tuple[Association, ...]:
    associations = []
    for row in rows_of(text, 11):
        account, user, partition, parent, share, *caps, max_jobs, threshold, priority = row
        usage, fair_share = shares.get((account, user, partition), (0.0, 0.0))
        associations.append(
            Association(
                account=account,
                user=user,
                partition=partition,
                parent="" if user else parent,
                shares=int(share) if share.isdecimal() else 1,
                usage=usage,
                fair_share=fair_share,
                group=limits_of(*caps),
                max_jobs=int(max_jobs) if max_jobs and user else None,
                min_priority=int(threshold or 0),
                priority=int(priority or 0),
                shares_of_parent=share == "parent",
            )
        )
    return tuple(associations)


def limits_of(jobs: str, tres_text: str, run_minutes: str) -> Limits:
    """A cap of 0 forbids, so it differs from no cap."""
    caps = split_tres(tres_text)

    def count(text: str) -> int | None:
        return min(parse_count(text), MAX_COUNT) if text else None

    return Limits(
        jobs=count(jobs),
        cpus=count(caps.get("cpu", "")),
        memory_mib=min(parse_memory_mib(caps["mem"]), MAX_MEMORY_MIB) if "mem" in caps else None,
        gpus=count(caps.get("gres/gpu", "")),
        nodes=count(caps.get("node", "")),
        tres=tres_amounts({name: caps[name] for name in caps if name not in _OWN_FIELDS}),
        run_minutes=tres_amounts(split_tres(run_minutes)),
    )


def tres_amounts(caps: Mapping[str, str]) -> tuple[tuple[str, int], ...]:
    return tuple(
        (name, min(parse_memory_mib(text) if name == "mem" else parse_count(text), MAX_TRES))
        for name, text in sorted(caps.items())
    )


def rows_of(text: str, width: int) -> Iterator[list[str]]:
    for line in filter(None, text.split("\n")):
        cells = [cell.strip() for cell in line.split("|")]
        if len(cells) != width:
            raise ValueError(f"a row has {len(cells)} columns, not {width}")
        yield cells


def _number(text: str) -> float:
    number = float(text or 0)
    return number if math.isfinite(number) else 0.0
