"""The changes of a what-if that Slurm, or the chosen policies, would ignore."""

from collections.abc import Iterator, Mapping, Sequence

from slurm_advisor.formats.cluster_file.overrides import Overrides
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.replay.names import OWN_SLURM, parts_of

_FLAGS = {
    *("max_tres", "max_tres_gres", "small_relative_to_time", "no_fair_tree"),
    *(f"no_normal_{kind}" for kind in ("all", "assoc", "part", "qos", "tres")),
}


def without_effect(
    before: Cluster,
    after: Cluster,
    keys: Mapping[str, str],
    overrides: Overrides,
    names: Sequence[str],
) -> Iterator[str]:
    """Yield each with its reason."""
    policies, methods = zip(*map(parts_of, names), strict=True)
    yield from _of_keys(after, keys, policies)
    if "PriorityFlags" in keys:
        flags = set(before.scheduler.priority_flags) ^ set(after.scheduler.priority_flags)
        for flag in sorted(flags - _FLAGS):
            yield f"PriorityFlags: {flag[:40].upper()} is not modelled; leave it as it is"
    if not overrides.conf:  # a whole file holds much that has no effect
        yield from _of_partitions(before, after, policies)
    yield from _of_limits(after, overrides, policies)
    placing = [key for key in overrides.ours if key.startswith("placement.")]
    if "graphepso" not in methods:
        yield from (f"{key}: only replay --placement graphepso follows it" for key in placing)
    if OWN_SLURM.keys().isdisjoint(policies):
        others = (key for key in overrides.ours if key not in placing)
        yield from (f"{key}: only the advisor policies follow it" for key in others)


def _of_keys(cluster: Cluster, keys: Mapping[str, str], policies: Sequence[str]) -> Iterator[str]:
    scheduler = cluster.scheduler
    for key in keys:
        if not any(name in OWN_SLURM or name in OWN_SLURM.values() for name in policies):
            yield f"{key}: only the slurm and advisor policies follow it"
        if key == "PriorityWeightFairShare" and {"slurm", "advisor"}.isdisjoint(policies):
            yield f"{key}: the -fairshare policies set it themselves; use --policy slurm"
        if key.startswith("Priority") and key != "PriorityType" and not scheduler.multifactor:
            yield f"{key}: priority/basic ignores it; set PriorityType=priority/multifactor too"
        if key in ("PriorityWeightAge", "PriorityWeightFairShare") and not scheduler.accounting:
            yield (
                f"{key}: Slurm ignores it without a database; set "
                "AccountingStorageType=accounting_storage/slurmdbd too"
            )
        if key == "PriorityWeightQOS" and not cluster.qos:
            yield f"{key}: no QOS is known; give a snapshot as --cluster"
        if key.startswith("bf_") and not scheduler.backfill:
            yield f"{key}: backfill is off; set SchedulerType=sched/backfill too"
        if key.startswith("Preempt") and keys[key] not in ("off", "preempt/none"):
            yield from _of_preemption(key, cluster)


def _of_preemption(key: str, cluster: Cluster) -> Iterator[str]:
    scheduler = cluster.scheduler
    holders = cluster.qos if scheduler.preempt_type == "qos" else cluster.partitions
    if not scheduler.preempt_type:
        yield f"{key}: preemption is off; set PreemptType=preempt/partition_prio or preempt/qos too"
    elif {scheduler.preempt_mode, *(each.preempt_mode for each in holders)} <= {"", "off"}:
        yield f"{key}: PreemptMode is off; set PreemptMode=requeue or cancel too"
    elif scheduler.preempt_type == "qos":
        if not any(each.preempts for each in cluster.qos):
            yield f"{key}: no QOS preempts another; set 'qos HIGH set Preempt=LOW' too"
    elif len({each.tier for each in cluster.partitions}) == 1:
        yield f"{key}: all partitions have one tier; set 'PartitionName=NAME PriorityTier=2' too"


def _of_partitions(before: Cluster, after: Cluster, policies: Sequence[str]) -> Iterator[str]:
    old, qos = {each.name: each for each in before.partitions}, {each.name for each in after.qos}
    holders = [*(q.group for q in after.qos), *(a.group for a in after.associations)]
    holders += (limits for q in after.qos for limits in (q.per_user, q.per_account))
    is_billed = any("billing" in dict(each.tres + each.run_minutes) for each in holders)
    for each in after.partitions:
        was = old.get(each.name)
        if each.qos not in ("", was and was.qos, *qos):
            yield f"QOS={each.qos[:40]}: no such QOS is known; set 'qos NAME set KEY=VALUE' too"
        if each.preempt_mode not in (
            "off",
            was.preempt_mode if was else after.scheduler.preempt_mode,
        ):
            yield from _of_preemption("PreemptMode", after)
        is_new = was and each.billing_weights != was.billing_weights
        if is_new and not (is_billed or _has_fair_share(after, policies)):
            yield (
                "TRESBillingWeights: only fair-share and limits on billing follow it; "
                "set PriorityWeightFairShare too"
            )


def _of_limits(cluster: Cluster, overrides: Overrides, policies: Sequence[str]) -> Iterator[str]:
    for line in overrides.limits:
        text = repr(line.text[:60])
        if line.sets_a_limit and not cluster.scheduler.enforces_limits:
            yield f"{text}: Slurm ignores limits here; set AccountingStorageEnforce=limits too"
        if {"Fairshare", "UsageFactor"} & line.keys.keys() and not _has_fair_share(
            cluster, policies
        ):
            yield f"{text}: fair-share has no weight; set PriorityWeightFairShare too"
        if line.keys.get("Preempt") or line.keys.get("PreemptMode", "off").lower() != "off":
            if cluster.scheduler.preempt_type != "qos":
                yield f"{text}: a QOS does not preempt here; set PreemptType=preempt/qos too"
            yield from _of_preemption(text, cluster)


def _has_fair_share(cluster: Cluster, policies: Sequence[str]) -> bool:
    return bool(cluster.scheduler.weight_fair_share) or any("fairshare" in p for p in policies)
