"""What only slurm.conf says: slurmctld shows every client an empty PrioritySiteFactorPlugin."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.errors import InputError
from slurm_advisor.formats.slurm_conf.lines import MAX_BYTES, conf_lines
from slurm_advisor.formats.slurm_conf.scheduler_config import scheduler_from_config
from slurm_advisor.formats.source import read_text
from slurm_advisor.model.snapshot import Snapshot

_PLUGIN_KEY = "prioritysitefactorplugin"
_USUAL_FILES = ("/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf")


class LocalConf(NamedTuple):
    path: Path
    pairs: dict[str, str]  # with the keys in lower case


def local_conf(cluster_name: str, controllers_path: str) -> LocalConf | None:
    """Return this host's slurm.conf, if it describes that cluster."""
    chosen = os.environ.get("SLURM_CONF")
    for path in map(Path, (chosen,) if chosen else (controllers_path, *_USUAL_FILES)):
        try:
            lines = conf_lines(path, read_text(path, max_bytes=MAX_BYTES))
            pairs = {key.lower(): value for line in lines for key, value in line.pairs}
        except InputError:
            continue
        is_same = pairs.get("clustername", "").lower() == cluster_name.lower()
        return LocalConf(path, pairs) if is_same else None
    return None


def plugin_named(conf: LocalConf | None) -> str:
    return conf.pairs.get(_PLUGIN_KEY, "") if conf else ""


def plugin_in_container(runner: Runner, controllers_path: str) -> str:
    found = runner.run(["grep", "-i", "-e", _PLUGIN_KEY, "--", controllers_path], check=False)
    names = re.findall(rf'(?im)^[^#\n]*\b{_PLUGIN_KEY}\s*=\s*"?([\w/.-]+)', found.stdout)
    return names[-1] if names else ""


def with_site_factor_plugin(snapshot: Snapshot, plugin: str) -> Snapshot:
    cluster = snapshot.cluster
    name = scheduler_from_config({_PLUGIN_KEY: plugin}).site_factor_plugin
    scheduler = replace(cluster.scheduler, site_factor_plugin=name)
    return replace(snapshot, cluster=replace(cluster, scheduler=scheduler)) if name else snapshot
