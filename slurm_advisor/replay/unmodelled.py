"""The site's settings that a replay leaves out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from slurm_advisor.formats.gres import SHARED
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.coverage.site import options_of, settings_of
from slurm_advisor.model.dynamic_nodes import takes_dynamic_nodes
from slurm_advisor.scheduler.amounts import AmountLayout

_NAMES_SHOWN = 6


class Omission(NamedTuple):
    setting: str
    instead: str


def unmodelled_settings(cluster: Cluster) -> list[Omission]:
    """A key that we have never heard of is listed too."""
    return [*_of_keys(cluster), *_of_partitions(cluster), *_of_accounting(cluster)]


def _of_keys(cluster: Cluster) -> Iterator[Omission]:
    for setting in settings_of(cluster):
        instead = setting.rule.in_replay if setting.rule else "the model ignores it"
        if instead and setting.partitions and "=" not in setting.text:
            yield Omission(f"{setting.text} on {_some(sorted(setting.partitions))}", instead)
        elif instead:
            yield Omission(setting.text, instead)
    for name in sorted(options_of(cluster, "GresTypes").keys() - {"", "(null)", "gpu", *SHARED}):
        yield Omission(f"GresTypes={name}", "only GPUs and their shards are counted")


def _of_partitions(cluster: Cluster) -> Iterator[Omission]:
    partitions, nodes = cluster.partitions, cluster.nodes
    were_out = {name for each in cluster.outages for name in each.nodes}
    reserved = {each.reservation for each in cluster.outages}
    tracked = options_of(cluster, "AccountingStorageTRES")
    for setting, names, instead in (
        ("Closed partitions", [p.name for p in partitions if not p.up], "they are open throughout"),
        (
            "Nodes out of service",
            [n.name for n in nodes if not (n.usable or n.state == "future" or n.name in were_out)],
            "they are up throughout",
        ),
        (
            "FUTURE nodes",
            [n.name for n in nodes if n.state == "future" and not n.usable],
            "the history shows no job on them, so they stay out",
        ),
        (
            "Dynamic nodes in partitions",
            [p.name for p in partitions if takes_dynamic_nodes(p)],
            "slurm.conf does not list them; a snapshot as --cluster has them",
        ),
        (
            "Reservations",
            [each.name for each in cluster.reservations if each.name not in reserved],
            "their nodes are free",
        ),
        (
            "Licenses",
            [
                each.name
                for each in cluster.licenses
                if f"license/{each.name.lower()}" not in tracked
            ],
            "a history says who asked only for those in AccountingStorageTRES",
        ),
        ("GPU types", sorted(AmountLayout(nodes).uncounted_types), "any GPU of their nodes serves"),
    ):
        if names:
            yield Omission(f"{setting} {_some(names)}", instead)


def _of_accounting(cluster: Cluster) -> Iterator[Omission]:
    scheduler = cluster.scheduler
    if not cluster.config or not scheduler.accounting:
        return
    if scheduler.weight_fair_share and cluster.usage_s is None:
        yield Omission(
            "Earlier usage", "fair-share starts from none; a snapshot as --cluster has it"
        )
    if not cluster.qos and not cluster.associations:
        yield Omission(
            "QOS, limits and shares",
            "slurm.conf does not hold them, so all are equal; add `sacctmgr dump` as --cluster",
        )
        return
    if scheduler.enforces_limits:
        yield Omission(
            "Limits on total minutes and submissions",
            "only caps on accrual, running jobs, their TRES and their run minutes hold",
        )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    rest = len(listed) - _NAMES_SHOWN
    return f"({', '.join(listed[:_NAMES_SHOWN])}{f' and {rest:,} more' if rest > 0 else ''})"
