"""The cluster's switches: Slurm's own, or those of a topology.conf that it does not use."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from slurm_advisor.cluster.slurm.local_conf import LocalConf
from slurm_advisor.cluster.slurm.runner import Runner, last_line
from slurm_advisor.cluster.slurm.scontrol import parse_release
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.formats.slurm_conf.topology_conf import (
    parse_topology,
    read_topology,
    topology_beside,
)
from slurm_advisor.model.cluster import Cluster, Switch
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.switches import topology_plugin, with_topology_plugin

# Never `show topoconf`, which is fatal to a slurmctld that was built without JSON.
_TOPOLOGY = ("scontrol", "show", "topology")
_YAML_FROM = (25, 5)
_PLUGINS = {"SwitchName": "tree", "BlockName": "block", "RingName": "ring", "TorusName": "torus3d"}


def with_switches(
    snapshot: Snapshot,
    runner: Runner,
    topology_file: str,
    conf: LocalConf | None,
    of_partitions: Iterable[str] = (),
) -> Snapshot:
    """A fault is only a warning, since all else works without them, `revert` above all.

    The first topology that is not flat, the default or a partition's, stands for the cluster.
    """
    cluster, shown = snapshot.cluster, ""
    try:
        if cluster.config and parse_release(cluster.slurm_version) >= _YAML_FROM:
            # topology.yaml overrides TopologyPlugin, so a failure to read it leaves any possible.
            cluster = with_topology_plugin(cluster, "unknown")
            answers = (_show(runner, name) for name in dict.fromkeys(("", *of_partitions)))
            shown = next(filter(None, answers), "")
            plugin = _PLUGINS.get(shown.partition("=")[0], "unknown")
            cluster = with_topology_plugin(cluster, plugin) if shown else snapshot.cluster
        switches = _read(cluster, shown, runner, topology_file, conf)
    except (InputError, SlurmError) as error:
        warnings = (*snapshot.warnings, f"no topology is read: {error}")
        return replace(snapshot, cluster=cluster, warnings=warnings)
    return replace(snapshot, cluster=replace(cluster, switches=switches))


def _show(runner: Runner, name: str = "") -> str:
    """A flat topology shows nothing."""
    output = runner.run([*_TOPOLOGY, name] if name else _TOPOLOGY)
    if "slurm_load_topo error" in output.stderr:  # scontrol exits with 0 all the same
        raise SlurmError(f"{' '.join(_TOPOLOGY)} failed: {last_line(output.stderr)}")
    return output.stdout.strip()


def _read(
    cluster: Cluster, shown: str, runner: Runner, topology_file: str, conf: LocalConf | None
) -> tuple[Switch, ...]:
    nodes, plugin = {node.name for node in cluster.nodes}, topology_plugin(cluster)
    if plugin == "tree":
        lines = (shown or _show(runner)).split("\n")
        shown = "\n".join(line for line in lines if line.startswith("SwitchName="))
        shown = shown.replace("= ", '="" ')  # in a file, the next word would be the value
        return parse_topology(Path(" ".join(_TOPOLOGY)), shown, nodes)
    if topology_file:
        return read_topology(os.path.expanduser(topology_file), nodes)  # noqa: PTH111 (never raises)
    return topology_beside(conf.path, nodes) if conf and not plugin else ()
