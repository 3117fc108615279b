"""The cluster's switches: Slurm's own, or those of a topology.conf that it does not use."""

import os
from dataclasses import replace
from pathlib import Path

from slurm_advisor.cluster.slurm.local_conf import LocalConf
from slurm_advisor.cluster.slurm.runner import Runner, reading
from slurm_advisor.cluster.slurm.scontrol import parse_release
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.formats.topology_conf import parse_topology, read_topology, topology_beside
from slurm_advisor.formats.topology_yaml import parse_topologies
from slurm_advisor.model.cluster import Cluster, Switch
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.switches import topology_plugin, with_topology_plugin

_TOPOLOGY = ("scontrol", "show", "topology")
_TOPOCONF = ("scontrol", "show", "topoconf")
_YAML_FROM = (25, 5)


def with_switches(
    snapshot: Snapshot, runner: Runner, topology_file: str, conf: LocalConf | None
) -> Snapshot:
    """A fault is only a warning, since all else works without them, `revert` above all."""
    cluster, name = snapshot.cluster, ""
    try:
        if cluster.config and parse_release(cluster.slurm_version) >= _YAML_FROM:
            # topology.yaml overrides TopologyPlugin, so a failure to read it leaves any possible.
            cluster = with_topology_plugin(cluster, "unknown")
            cluster, name = _with_yaml(snapshot.cluster, runner)
        switches = _read(cluster, name, runner, topology_file, conf)
    except (InputError, SlurmError) as error:
        warnings = (*snapshot.warnings, f"no topology is read: {error}")
        return replace(snapshot, cluster=cluster, warnings=warnings)
    return replace(snapshot, cluster=replace(cluster, switches=switches))


def _with_yaml(cluster: Cluster, runner: Runner) -> tuple[Cluster, str]:
    """Let the first topology that is not flat stand for the whole cluster, and name it."""
    with reading(" ".join(_TOPOCONF)):
        topologies = parse_topologies(runner.run(_TOPOCONF).stdout)
    if not topologies:
        return cluster, ""
    return with_topology_plugin(cluster, topologies[0].plugin), topologies[0].name


def _read(
    cluster: Cluster, name: str, runner: Runner, topology_file: str, conf: LocalConf | None
) -> tuple[Switch, ...]:
    nodes, plugin = {node.name for node in cluster.nodes}, topology_plugin(cluster)
    if plugin == "tree":
        lines = runner.run([*_TOPOLOGY, name] if name else _TOPOLOGY).stdout.split("\n")
        shown = "\n".join(line for line in lines if line.startswith("SwitchName="))
        shown = shown.replace("= ", '="" ')  # in a file, the next word would be the value
        return parse_topology(Path(" ".join(_TOPOLOGY)), shown, nodes)
    if topology_file:
        return read_topology(os.path.expanduser(topology_file), nodes)  # noqa: PTH111 (never raises)
    return topology_beside(conf.path, nodes) if conf and not plugin else ()
