"""The sacctmgr lines that make a loan QOS for a site's caps, wherever those sit."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slurm_advisor.advise.lending.caps import cap_name
from slurm_advisor.advise.lending.rules import PARTITION_FLAGS, SUBMIT_CAP
from slurm_advisor.model.cluster import Cluster, Limits, Qos
from slurm_advisor.model.coverage.reasons import LimitKind
from slurm_advisor.model.loans import QosTerms, loan_qos
from slurm_advisor.model.settings import LendingSettings
from slurm_advisor.scheduler.tres import CPU, GPU, JOBS, MEM, NODE

_HARD = 4  # times the cap


class Twin(NamedTuple):
    qos: str  # whose twin it is
    caps: set[str]  # for lending.caps
    lines: list[str]
    keys: dict[str, str]  # of the loan QOS, as sacctmgr spells them; empty where unset


class _Cap(NamedTuple):
    kind: LimitKind  # with the whole name of its TRES
    most: int
    is_shared: bool
    of_partition: bool = False


def caps_of(limits: Limits) -> dict[str, int]:
    named = (limits.jobs, limits.cpus, limits.memory_mib, limits.gpus, limits.nodes)
    pairs = (*zip((JOBS, CPU, MEM, GPU, NODE), named, strict=True), *limits.tres)
    return {name: cap for name, cap in pairs if cap is not None}


def twin_of(
    cluster: Cluster, terms: Sequence[QosTerms], name: str, lending: LendingSettings
) -> Twin | None:
    """Return nothing for a QOS whose jobs meet no cap that they may pass."""
    own = next((each for each in cluster.qos if each.name == name), None)
    caps = [cap for cap in _caps(cluster, own) if _may_pass(cap, lending)] if own else []
    if not (own and caps):
        return None
    limits = next((dict(each.limits) for each in terms if each.name == name), {})
    flags = set(own.flags) - PARTITION_FLAGS
    if "OverPartQOS" in own.flags or any(cap.of_partition for cap in caps):
        flags.add("OverPartQOS")
    keys = {
        "Priority": str(own.priority or ""),
        "UsageFactor": f"{own.usage_factor:f}" * (own.usage_factor != 1),
        "LimitFactor": f"{own.limit_factor:f}" * (own.limit_factor != 1),
        "MinPrioThreshold": str(own.min_priority or ""),
        "PreemptMode": own.preempt_mode,
        "Flags": ",".join(sorted(flags)),
        **limits,
        **_hard_caps([*caps, *(cap for cap in _caps_on(own) if not cap.most)]),
    }
    twin, sacctmgr = loan_qos(name), ("sacctmgr", "--immediate")
    settings = (f"{key}={value}" for key, value in keys.items() if value)
    lines = [shlex.join((*sacctmgr, "add", "qos", twin, *settings))]
    for other in cluster.qos:
        if name in other.preempts:
            words = ["modify", "qos", other.name, "set", f"Preempt+={twin}"]
            lines.append(shlex.join((*sacctmgr, *words)))
    for each in cluster.partitions:
        if name in each.allow_qos and twin not in each.allow_qos:
            allowed = ",".join((*each.allow_qos, twin))
            words = ["update", f"PartitionName={each.name}", f"AllowQos={allowed}"]
            lines.append(f"{shlex.join(('scontrol', *words))}  # and so in slurm.conf")
    return Twin(
        name, {cap_name(cap.kind) for cap in caps} | ({SUBMIT_CAP} & limits.keys()), lines, keys
    )


def _caps(cluster: Cluster, own: Qos) -> Iterator[_Cap]:
    of_partitions = {
        each.qos
        for each in cluster.partitions
        if own.name in (each.allow_qos or (own.name,)) and own.name not in each.deny_qos
    }
    yield from _caps_on(own)
    for qos in cluster.qos:
        if qos.name in of_partitions:
            yield from (cap._replace(of_partition=True) for cap in _caps_on(qos))
    for each in cluster.associations:
        if each.max_jobs:
            yield _Cap(LimitKind("association", "user", JOBS), each.max_jobs, False)
        for tres, most in caps_of(each.group).items():
            yield _Cap(LimitKind("association", "group", tres), most, not each.user)


def _caps_on(qos: Qos) -> Iterator[_Cap]:
    scopes = {"user": qos.per_user, "account": qos.per_account, "group": qos.group}
    for scope, limits in scopes.items():
        for tres, most in caps_of(limits).items():
            yield _Cap(LimitKind("qos", scope, tres), most, scope != "user")


def _may_pass(cap: _Cap, lending: LendingSettings) -> bool:
    is_named = not lending.caps or cap_name(cap.kind) in lending.caps
    is_fixed = not cap.most or cap.kind.tres.startswith("license/")
    return is_named and not is_fixed and (lending.shared_caps or not cap.is_shared)


def _hard_caps(caps: Sequence[_Cap]) -> dict[str, str]:
    """A QOS's cap replaces an association's cap of its kind, and MaxJobsPerUser its MaxJobs."""
    most: dict[str, dict[str, int]] = {}
    for cap in caps:
        by_tres = most.setdefault(cap_name(cap.kind._replace(holder="qos")), {})
        own, others = _HARD * cap.most, by_tres.get(cap.kind.tres, 0)
        # A QOS's Grp cap is on all its jobs together.
        by_tres[cap.kind.tres] = own + others if cap.kind.scope == "group" else max(own, others)
    return {
        key: ",".join(f"{tres}={n}".removeprefix(f"{JOBS}=") for tres, n in by_tres.items())
        for key, by_tres in most.items()
    }
