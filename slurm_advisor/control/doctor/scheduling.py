"""Will Slurm's schedulers carry out an order, and can jobs be hinted to nodes?"""

from math import ceil

from slurm_advisor.advise.placement.prefer import hint_features
from slurm_advisor.advise.placement.submit_table import LENIENT_PREFER
from slurm_advisor.control.doctor.finding import (
    SLURM_CONF_RECONFIGURE,
    SLURM_CONF_RESTART,
    Finding,
    Severity,
)
from slurm_advisor.control.doctor.hints import ON_NODE_LINES, feature_lines
from slurm_advisor.control.doctor.priority import setting
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.marks import FEATURE_PREFIX
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

_WIDEST_WINDOW_MIN = 43_200  # Slurm refuses more
_FIRST_WITH_PREFER = "22.05"
_ON_PARTITION_LINES = "On these partitions' lines in slurm.conf, then run scontrol reconfigure"


def backfill(cluster: Cluster) -> Finding:
    if cluster.scheduler.backfill:
        return Finding("backfill", Severity.OK, "Backfill is on.")
    lines = ["SchedulerType=sched/backfill"]
    if "bf_interval=-1" in _parameters(cluster):
        lines.append(_parameters_line(cluster, {"bf_interval": "bf_interval=30"}))
    message = "Backfill is off. We model sched/backfill only, and give no advice without it."
    return Finding("backfill", Severity.PROBLEM, message, SLURM_CONF_RESTART, tuple(lines))


def backfill_continues(snapshot: Snapshot, settings: Settings) -> Finding:
    if snapshot.cluster.scheduler.bf_continue:
        return Finding("bf_continue", Severity.OK, "Our updates do not end a backfill pass.")
    message = "Without bf_continue any job update, ours included, can end a backfill pass early."
    line = mended_parameters(snapshot, settings)
    return Finding("bf_continue", Severity.WARNING, message, SLURM_CONF_RECONFIGURE, (line,))


def backfill_window(snapshot: Snapshot, settings: Settings) -> Finding:
    window_min, needed_min = snapshot.cluster.scheduler.bf_window_s // 60, _needed_min(snapshot)
    if window_min >= needed_min:
        message = f"Backfill looks {window_min:,} minutes ahead, which covers the time limits."
        return Finding("bf_window", Severity.OK, message)
    message = (
        f"Backfill looks {window_min:,} minutes ahead, but the longest time limit needs"
        f" {needed_min:,}: a wide job may get no reservation, and starve."
    )
    line = mended_parameters(snapshot, settings)
    return Finding("bf_window", Severity.WARNING, message, SLURM_CONF_RECONFIGURE, (line,))


def _needed_min(snapshot: Snapshot) -> int:
    limits = [partition.max_time_s for partition in snapshot.cluster.partitions if partition.up]
    limits += [job.time_limit_s for job in snapshot.jobs]
    return min(_WIDEST_WINDOW_MIN, ceil(max(filter(None, limits), default=0) / 60))


def mended_parameters(snapshot: Snapshot, settings: Settings) -> str:
    """Make all the changes in one line, so that no finding's line undoes another's."""
    changes = {"bf_continue": "bf_continue"}
    if snapshot.cluster.scheduler.bf_window_s < 60 * _needed_min(snapshot):
        changes["bf_window"] = f"bf_window={_needed_min(snapshot)}"
    if settings.glue.submit_hints:
        changes[LENIENT_PREFER] = LENIENT_PREFER
    return _parameters_line(snapshot.cluster, changes)


def _parameters(cluster: Cluster) -> list[str]:
    return list(filter(None, setting(cluster, "SchedulerParameters").split(",")))


def _parameters_line(cluster: Cluster, changes: dict[str, str]) -> str:
    entries = {entry.partition("=")[0].lower(): entry for entry in _parameters(cluster)}
    return "SchedulerParameters=" + ",".join((entries | changes).values())


def time_limits(cluster: Cluster) -> Finding:
    unbounded = [
        partition.name
        for partition in cluster.partitions
        if partition.up and partition.max_time_s is None and partition.default_time_s is None
    ]
    if not unbounded:
        return Finding("time_limits", Severity.OK, "Every partition gives its jobs a time limit.")
    return Finding(
        "time_limits",
        Severity.WARNING,
        f"In {', '.join(unbounded)} a job may have no time limit. Slurm then plans a year for it,"
        " and no start behind it can be forecast. Choose a default that suits your users: it ends"
        " jobs that ask for no other.",
        _ON_PARTITION_LINES,
        tuple(f"PartitionName={name} DefaultTime=1-0" for name in unbounded),
    )


def sharing(cluster: Cluster) -> Finding:
    shared = [partition.name for partition in cluster.partitions if partition.oversubscribed]
    if not shared:
        return Finding("oversubscription", Severity.OK, "No partition lets jobs share a CPU.")
    return Finding(
        "oversubscription",
        Severity.PROBLEM if len(shared) == len(cluster.partitions) else Severity.WARNING,
        f"In {', '.join(shared)} jobs may share a CPU. We do not model that, and leave them alone.",
        _ON_PARTITION_LINES,
        tuple(f"PartitionName={name} OverSubscribe=NO" for name in shared),
    )


def usable_nodes(cluster: Cluster) -> Finding:
    usable = sum(node.usable for node in cluster.nodes)
    if usable:
        return Finding(
            "nodes", Severity.OK, f"{usable:,} of {len(cluster.nodes):,} nodes take jobs."
        )
    message = "No node can start a job, so there is nothing to plan."
    return Finding("nodes", Severity.PROBLEM, message, "To see why, run", ("sinfo --list-reasons",))


def hints(cluster: Cluster, settings: Settings) -> Finding:
    if "" < cluster.slurm_version < _FIRST_WITH_PREFER:
        message = f"Hints need Prefer, which came with Slurm {_FIRST_WITH_PREFER}."
        return Finding("node_features", Severity.WARNING, message)
    features = hint_features(cluster.nodes)
    bare = [node for node, ours in zip(cluster.nodes, features, strict=True) if not ours]
    switch = (
        ""
        if settings.placement.hint_queued_jobs or settings.glue.submit_hints
        else (" Hints are off until the config's [placement] table says hint_queued_jobs = true.")
    )
    if not bare:
        return Finding("node_features", Severity.OK, f"Every node has a feature to hint.{switch}")
    return Finding(
        "node_features",
        Severity.WARNING,
        f"No job can be hinted to {fold(node.name for node in bare)}, for want of a feature that"
        f" starts with {FEATURE_PREFIX}. One for each node or each group of nodes will do.{switch}",
        ON_NODE_LINES,
        feature_lines(cluster, {node.name: [FEATURE_PREFIX + node.name] for node in bare}),
    )
