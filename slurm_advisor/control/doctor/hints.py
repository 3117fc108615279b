"""Can node weights and the switches be used for hints?"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from slurm_advisor.advise.placement.compact import switch_features
from slurm_advisor.control.doctor.finding import Finding, Severity
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.marks import FEATURE_PREFIX
from slurm_advisor.model.node_weights import MAX_SITE_WEIGHT
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.switches import nodes_below, slurm_packs, topology_plugin

ON_NODE_LINES = "On these nodes' lines in slurm.conf, then run scontrol reconfigure"


def checks(snapshot: Snapshot, settings: Settings, user: str) -> Iterator[Finding]:
    """Check only what the site has, or has switched on."""
    cluster = snapshot.cluster
    if settings.placement.node_weights or any(node.our_weight for node in cluster.nodes):
        yield node_weights(snapshot, settings, user)
    if cluster.switches or topology_plugin(cluster):
        yield topology(cluster)


def node_weights(snapshot: Snapshot, settings: Settings, user: str) -> Finding:
    nodes = snapshot.cluster.nodes
    ours = f"{sum(bool(node.our_weight) for node in nodes):,} node(s) have a weight of ours."
    if not snapshot.can_set_weights:
        message = f"Only a Slurm administrator may set a node's weight, so you set none. {ours}"
        where = "As a Slurm administrator, run"
        line = f"sacctmgr modify user {shlex.quote(user)} set AdminLevel=Administrator"
        if not snapshot.cluster.scheduler.accounting:
            where, line = "Run as root or as SlurmUser", "sudo slurm-advisor doctor"
        return Finding("node_weights", Severity.WARNING, message, where, (line,))
    if not settings.placement.node_weights:
        message = f"placement.node_weights is off here, yet {ours}"
        where = "Unless a daemon with another config keeps them, run"
        return Finding("node_weights", Severity.WARNING, message, where, ("slurm-advisor revert",))
    if any(node.weight > MAX_SITE_WEIGHT for node in nodes):
        message = (
            f"A weight above {MAX_SITE_WEIGHT:,} does not fit within one of ours, so no node that"
            " partitions tie to such a node is moved. Only the order of weights matters to Slurm."
        )
        return Finding("node_weights", Severity.WARNING, message)
    return Finding("node_weights", Severity.OK, f"You may set node weights. {ours}")


def topology(cluster: Cluster) -> Finding:
    plugin = topology_plugin(cluster)
    if slurm_packs(cluster):
        known = f"{len(cluster.switches):,} switches are read"
        message = (
            f"Under topology/{plugin} Slurm keeps a job's nodes together, so we name no switch;"
            f" {known if cluster.switches else 'that topology is not modelled'}."
        )
        return Finding("topology", Severity.OK, message)
    missing = missing_switch_features(cluster)
    if not missing:
        message = f"{len(switch_features(cluster)):,} switch(es) can be named in hints."
        return Finding("topology", Severity.OK, message)
    message = (
        "Slurm does not keep a job's nodes under one switch here. A hint can, once each switch has"
        " a feature that exactly the nodes below it carry."
    )
    return Finding(
        "topology", Severity.WARNING, message, ON_NODE_LINES, feature_lines(cluster, missing)
    )


def missing_switch_features(cluster: Cluster) -> dict[str, list[str]]:
    """List the features to add, by node."""
    missing = defaultdict(list)
    if not slurm_packs(cluster):
        below = nodes_below(cluster.switches)
        for switch, feature in switch_features(cluster).items():
            name = f"{FEATURE_PREFIX}sw_" + re.sub(r"[^A-Za-z0-9_.-]", "_", switch)
            for node in () if feature else below[switch]:
                missing[node].append(name)
    return dict(missing)


def feature_lines(cluster: Cluster, nodes: dict[str, list[str]]) -> tuple[str, ...]:
    """Add all that a node lacks in one line, so that no finding's line undoes another's."""
    for_switches = missing_switch_features(cluster)
    lines = []
    for node in (node for node in cluster.nodes if node.name in nodes):
        is_bare = not any(feature.startswith(FEATURE_PREFIX) for feature in node.features)
        own = [FEATURE_PREFIX + node.name] * is_bare
        features = (*node.features, *own, *nodes[node.name], *for_switches.get(node.name, ()))
        lines.append(f"NodeName={node.name} Features={','.join(dict.fromkeys(features))}")
    return tuple(lines)
