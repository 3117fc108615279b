"""The keys of a partition that slurm.conf and `scontrol show partition` spell alike."""

from collections.abc import Mapping
from dataclasses import replace

from slurm_advisor.formats.ceilings import MAX_COUNT
from slurm_advisor.formats.slurm_conf.values import UNLIMITED, number
from slurm_advisor.formats.tres import parse_weights
from slurm_advisor.model.cluster import Partition
from slurm_advisor.model.coverage.site import is_unset
from slurm_advisor.model.coverage.table import Treatment, rule_for


def with_other_keys(partition: Partition, pairs: Mapping[str, str]) -> Partition:
    """Add its bounds on size, its access lists, and whatever else bears on scheduling.

    Slurm ignores a Deny list where there is an Allow list.
    """
    keys = {key.lower(): value for key, value in pairs.items() if not is_unset(value)}

    def names(key: str) -> tuple[str, ...]:
        return tuple(filter(None, keys.get(key, "").lower().split(",")))

    return replace(
        partition,
        min_nodes=_count(keys, "MinNodes") or 0,
        max_nodes=_count(keys, "MaxNodes"),
        allow_accounts=names("allowaccounts"),
        deny_accounts=() if names("allowaccounts") else names("denyaccounts"),
        allow_qos=names("allowqos"),
        deny_qos=() if names("allowqos") else names("denyqos"),
        billing_weights=parse_weights("TRESBillingWeights", keys.get("tresbillingweights", "")),
        settings=tuple(sorted(pair for pair in pairs.items() if _bears_on_scheduling(*pair))),
    )


def _count(keys: Mapping[str, str], key: str) -> int | None:
    return min(number(keys, key, 0, UNLIMITED), MAX_COUNT) if key.lower() in keys else None


def _bears_on_scheduling(key: str, value: str) -> bool:
    if is_unset(value) or key.lower() == "oversubscribe" or value.lower() == "node":
        return False  # Partition has fields for sharing and for Exclusive=NODE
    rule = rule_for("partition", key)
    return rule is None or rule.treatment is Treatment.WITHHELD or bool(rule.in_replay)
