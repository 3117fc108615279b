"""The site's settings that a replay leaves out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.coverage.site import options_of, settings_of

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
    for name in sorted(options_of(cluster, "GresTypes").keys() - {"", "(null)", "gpu"}):
        yield Omission(f"GresTypes={name}", "only GPUs are counted")


def _of_partitions(cluster: Cluster) -> Iterator[Omission]:
    partitions, nodes = cluster.partitions, cluster.nodes
    for setting, names, instead in (
        ("Closed partitions", [p.name for p in partitions if not p.up], "they are open throughout"),
        (
            "Nodes out of service",
            [node.name for node in nodes if not node.usable and node.state != "future"],
            "they are up throughout",
        ),
        ("Reservations", [each.name for each in cluster.reservations], "their nodes are free"),
        ("Licenses", [each.name for each in cluster.licenses], "a history does not say who asked"),
    ):
        if names:
            yield Omission(f"{setting} {_some(names)}", instead)
    if len(kinds := {kind for node in nodes for kind in node.gpu_types}) > 1:
        yield Omission(f"GPU types {_some(sorted(kinds))}", "any GPU serves")


def _of_accounting(cluster: Cluster) -> Iterator[Omission]:
    scheduler = cluster.scheduler
    if not cluster.config or not scheduler.accounting:
        return
    if scheduler.weight_fair_share:
        yield Omission("Earlier usage", "fair-share starts from none, and counts CPU time only")
    if not cluster.qos and not cluster.associations:
        yield Omission(
            "QOS, limits and shares",
            "slurm.conf does not hold them, so all are equal; a snapshot as --cluster has them",
        )
        return
    if any(each.parent not in ("", "root") for each in cluster.associations):
        yield Omission("Nested accounts", "fair-share ranks all accounts as siblings")
    if scheduler.enforces_limits:
        yield Omission(
            "Limits on minutes, submissions and accrual",
            "only caps on running jobs, CPUs, memory, GPUs and nodes hold",
        )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    rest = len(listed) - _NAMES_SHOWN
    return f"({', '.join(listed[:_NAMES_SHOWN])}{f' and {rest:,} more' if rest > 0 else ''})"
