"""Does a site factor change the order, and is there a history to learn from?"""

from slurm_advisor.advise.prediction.classes import measured_rows
from slurm_advisor.control.doctor.finding import (
    SLURM_CONF_RECONFIGURE,
    SLURM_CONF_RESTART,
    SLURM_CONF_RESTART_ALL,
    Finding,
    Severity,
)
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.glue_settings import PLUGIN_NAME
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings

_ENOUGH_RUNS = 20  # to be sure that usage is missing, and not just slow to arrive


def setting(cluster: Cluster, key: str) -> str:
    """Return a value of slurm.conf; empty where it is unset."""
    value = next((value for name, value in cluster.config if name.lower() == key.lower()), "")
    return "" if value == "(null)" else value


def plugin(cluster: Cluster) -> Finding:
    if cluster.scheduler.multifactor:
        return Finding("priority_type", Severity.OK, "priority/multifactor honours site factors.")
    return Finding(
        "priority_type",
        Severity.PROBLEM,
        "priority/basic ignores site factors, so no job can be moved. Run doctor again after the"
        " change: until then Slurm hides the priority weights.",
        SLURM_CONF_RESTART,
        ("PriorityType=priority/multifactor",),
    )


def weights(cluster: Cluster) -> Finding:
    now = cluster.scheduler
    others = (
        setting(cluster, "PriorityWeightAssoc").strip("0"),
        setting(cluster, "PriorityWeightTRES"),
    )
    if any(
        (
            now.weight_age,
            now.weight_fair_share,
            now.weight_size,
            now.weight_partition,
            now.weight_qos,
            *others,
        )
    ):
        return Finding("priority_weights", Severity.OK, "Priority has weights.")
    return Finding(
        "priority_weights",
        Severity.WARNING,
        "Every priority weight is zero: Slurm's order is first come, first served, and neither"
        " waiting nor light use raises a job.",
        SLURM_CONF_RECONFIGURE,
        ("PriorityWeightAge=1000", "PriorityWeightFairshare=10000"),
    )


def site_factor_plugin(cluster: Cluster) -> Finding:
    name = cluster.scheduler.site_factor_plugin
    if not name:
        return Finding("site_factor_plugin", Severity.OK, "No plugin sets site factors.")
    if name == PLUGIN_NAME:
        return Finding("site_factor_plugin", Severity.OK, "Our own plugin sets the site factors.")
    return Finding(
        "site_factor_plugin",
        Severity.PROBLEM,
        f"The plugin site_factor/{name} runs on every job update, and can overwrite our factors.",
        "If the site can do without it, delete this from slurm.conf and restart slurmctld",
        (f"PrioritySiteFactorPlugin=site_factor/{name}",),
    )


def accounting(cluster: Cluster) -> Finding:
    if cluster.scheduler.accounting:
        return Finding("accounting", Severity.OK, "slurmdbd keeps the history.")
    return Finding(
        "accounting",
        Severity.WARNING,
        "There is no accounting: jobs are judged by their time limits and requests alone, and"
        " Slurm ignores the age and fair-share weights.",
        "Set up slurmdbd, put this in slurm.conf, and restart slurmctld",
        ("AccountingStorageType=accounting_storage/slurmdbd",),
    )


def usage(cluster: Cluster, history: History, settings: Settings) -> Finding:
    result = "so classes come from requests alone, and no job is known to be I/O-bound."
    if setting(cluster, "JobAcctGatherType").rpartition("/")[2] in ("", "none"):
        message = f"Slurm gathers no usage, {result}"
        line = "JobAcctGatherType=jobacct_gather/linux"
        return Finding("usage", Severity.WARNING, message, SLURM_CONF_RESTART_ALL, (line,))
    if not settings.history_days:
        message = f"We read no history, {result}"
        where = "In the --config file"
        line = f"history_days = {Settings().history_days}"
        return Finding("usage", Severity.WARNING, message, where, (line,))
    finished = int((history["finished"] & (history["run_s"] > 0)).sum())
    measured = len(measured_rows(history))
    if finished >= _ENOUGH_RUNS and not measured:
        message = f"None of the {finished:,} recent runs has usage figures, {result}"
        line = "JobAcctGatherFrequency=task=30"
        return Finding("usage", Severity.WARNING, message, SLURM_CONF_RECONFIGURE, (line,))
    message = f"Slurm gathers usage; {measured:,} of {finished:,} recent runs have it."
    return Finding("usage", Severity.OK, message)
