"""Will the code that runs inside slurmctld load, and be fed?"""

import os
import re
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from slurm_advisor.advise.placement.submit_table import tolerates_hints
from slurm_advisor.control.doctor.finding import (
    SLURM_CONF_RECONFIGURE,
    SLURM_CONF_RESTART,
    Finding,
    Severity,
)
from slurm_advisor.control.doctor.priority import setting
from slurm_advisor.control.doctor.scheduling import mended_parameters
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.glue_settings import PLUGIN_NAME
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

_PLUGIN_FILE = f"site_factor_{PLUGIN_NAME}.so"
_USUAL_FOLDERS = ("/usr/lib*/slurm*", "/usr/lib/*/slurm*", "/usr/local/lib*/slurm*")
_BUILT_FOR = re.compile(rb"slurm-advisor site_factor for Slurm ([0-9]+\.[0-9]+\.[0-9]+)")
_MAX_PLUGIN_BYTES = 16 << 20
_IN_GLUE_TABLE = "In the --config file's [glue] table"


def checks(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    """Check only the parts that are switched on."""
    cluster = snapshot.cluster
    has_plugin = settings.glue.uses_plugin(cluster)
    if has_plugin or settings.glue.submit_hints:
        yield folder(settings)
    if has_plugin:
        yield plugin_switch(cluster, settings)
        yield plugin_release(cluster, settings)
        yield plugin_period(cluster, settings)
    if settings.glue.submit_hints:
        yield submit_hints(snapshot, settings)


def folder(settings: Settings) -> Finding:
    if not settings.glue.folder:
        message = "Nothing feeds the code inside slurmctld, so its advice goes nowhere."
        line = 'folder = "/var/lib/slurm-advisor-feeds"'
        return Finding("glue_folder", Severity.PROBLEM, message, _IN_GLUE_TABLE, (line,))
    path = Path(os.path.expanduser(settings.glue.folder)).absolute()  # noqa: PTH111
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Finding("glue_folder", Severity.PROBLEM, f"You cannot write files in {nearest}.")
    if path.exists() and (path.stat().st_mode & 0o022 or path.stat().st_uid != os.geteuid()):
        message = f"The carrier takes files only if their writer owns {path}, and none else writes."
        return Finding("glue_folder", Severity.PROBLEM, message)
    return Finding("glue_folder", Severity.OK, f"The files for slurmctld go in {path}.")


def plugin_switch(cluster: Cluster, settings: Settings) -> Finding:
    if cluster.scheduler.site_factor_plugin != PLUGIN_NAME:
        message = (
            "The config sends factors to our plugin, but no slurm.conf on this host loads it."
            " Unless the controller's does, no job is lifted."
        )
        line = f"PrioritySiteFactorPlugin=site_factor/{PLUGIN_NAME}"
        return Finding("plugin_switch", Severity.WARNING, message, SLURM_CONF_RESTART, (line,))
    if not settings.glue.site_factors:
        message = "slurm.conf loads our plugin, which clears every factor that is not in its file."
        line = "site_factors = true"
        return Finding("plugin_switch", Severity.PROBLEM, message, _IN_GLUE_TABLE, (line,))
    if settings.order.max_split_tasks:
        message = "The plugin cannot split tasks off an array, so no plan should count on that."
        where, line = "In the --config file's [order] table", "max_split_tasks = 0"
        return Finding("plugin_switch", Severity.WARNING, message, where, (line,))
    return Finding("plugin_switch", Severity.OK, "slurm.conf and the config agree on the plugin.")


def plugin_release(cluster: Cluster, settings: Settings) -> Finding:
    usual = (path for each in _USUAL_FOLDERS for path in glob(f"{each}/{_PLUGIN_FILE}"))  # noqa: PTH207
    path = settings.glue.plugin_file or next(usual, "")
    built_for = _built_for(Path(path))
    if not built_for:
        return Finding(
            "plugin_release",
            Severity.WARNING,
            f"Found no plugin of ours at {path or 'the usual places on this host'}, so cannot tell"
            f" whether it was built for Slurm {cluster.slurm_version}.",
            f"Run doctor on the controller, or name the file. {_IN_GLUE_TABLE}",
            (f'plugin_file = "PLUGIN_DIR/{_PLUGIN_FILE}"',),
        )
    if built_for != cluster.slurm_version.partition("-")[0]:
        return Finding(
            "plugin_release",
            Severity.WARNING,
            f"{path} was built for Slurm {built_for}, but the cluster runs {cluster.slurm_version}."
            " Slurm 22.05 will not load it, and 24.11 and later will not start.",
            "Rebuild it in plugin_glue/site_factor, then restart slurmctld",
            ("make && make install PLUGIN_DIR=FOLDER",),
        )
    return Finding("plugin_release", Severity.OK, f"{path} was built for Slurm {built_for}.")


def _built_for(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            found = _BUILT_FOR.search(file.read(_MAX_PLUGIN_BYTES))
    except OSError:
        return ""
    return found[1].decode() if found else ""


def plugin_period(cluster: Cluster, settings: Settings) -> Finding:
    period_min = cluster.scheduler.calc_period_s // 60
    if not cluster.scheduler.accounting:
        message = "Without slurmdbd, Slurm never asks the plugin for new factors."
        where = "Delete this from slurm.conf, and restart slurmctld"
        line = f"PrioritySiteFactorPlugin=site_factor/{PLUGIN_NAME}"
        return Finding("plugin_period", Severity.PROBLEM, message, where, (line,))
    if "INCR_ONLY" in setting(cluster, "PriorityFlags").upper():
        message = "Under PriorityFlags=INCR_ONLY a job keeps its priority when its factor lapses."
        return Finding("plugin_period", Severity.WARNING, message)
    message = f"The plugin takes up new advice every {period_min:,} minute(s)."
    if cluster.scheduler.calc_period_s > max(60, settings.interval_s):
        line = f"PriorityCalcPeriod={max(1, settings.interval_s // 60)}"
        message += " That is less often than the daemon gives it, which costs part of the gain."
        return Finding("plugin_period", Severity.WARNING, message, SLURM_CONF_RECONFIGURE, (line,))
    return Finding("plugin_period", Severity.OK, message)


def submit_hints(snapshot: Snapshot, settings: Settings) -> Finding:
    plugins = setting(snapshot.cluster, "JobSubmitPlugins")
    if "lua" not in plugins:
        where = "Install the Lua module, put this in slurm.conf, and restart slurmctld"
        line = "JobSubmitPlugins=" + ",".join(filter(None, (plugins, "lua")))
        message = "Slurm runs no job_submit.lua, so no job is hinted at submission."
        return Finding("submit_hints", Severity.WARNING, message, where, (line,))
    if not tolerates_hints(snapshot.cluster):
        message = (
            "No job is hinted at submission, since Slurm would refuse one whose hint names a"
            " feature that has just gone."
        )
        line = mended_parameters(snapshot, settings)
        return Finding("submit_hints", Severity.WARNING, message, SLURM_CONF_RECONFIGURE, (line,))
    return Finding("submit_hints", Severity.OK, "Slurm runs Lua, and refuses no job for its hint.")
