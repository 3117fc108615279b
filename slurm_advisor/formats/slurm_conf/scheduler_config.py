"""The scheduler's settings, from slurm.conf or `scontrol show config`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from slurm_advisor.formats.slurm_conf.values import UNLIMITED, YES, number, whole_minutes_s
from slurm_advisor.formats.tres import NOTHING, parse_weights
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.coverage.site import is_listed

# A key that starts so is kept even if we do not know it, to be named.
_SCHEDULING_KEYS = (
    *("priority", "preempt", "scheduler", "select", "topology", "fairshare", "grestypes"),
)
# Parameter: our field, the seconds in its unit, and the least value that Slurm accepts.
PARAMETERS = {
    "sched_interval": ("sched_interval_s", 1, 0),
    "batch_sched_delay": ("batch_sched_delay_s", 1, 0),
    "default_queue_depth": ("default_queue_depth", 1, 0),
    "bf_interval": ("bf_interval_s", 1, 1),
    "bf_window": ("bf_window_s", 60, 1),
    "bf_resolution": ("bf_resolution_s", 1, 1),
    "max_job_bf": ("bf_max_job_test", 1, 1),
    "bf_max_job_test": ("bf_max_job_test", 1, 1),
    "bf_max_job_user": ("bf_max_job_user", 1, 0),
    "bf_max_job_array_resv": ("bf_max_job_array_resv", 1, 0),
    "bf_max_job_assoc": ("bf_max_job_assoc", 1, 0),
    "bf_max_job_part": ("bf_max_job_part", 1, 0),
    "bf_max_job_user_part": ("bf_max_job_user_part", 1, 0),
    "bf_max_job_start": ("bf_max_job_start", 1, 0),
    "bf_job_part_count_reserve": ("bf_job_part_count_reserve", 1, 0),
    "bf_min_age_reserve": ("bf_min_age_reserve_s", 1, 0),
    "bf_min_prio_reserve": ("bf_min_prio_reserve", 1, 0),
}
# Slurm takes its default in place of a larger value.
CEILINGS = {
    "bf_window": 43_200,
    "bf_resolution": 3600,
    "bf_interval": 10_800,
    "max_job_bf": 1_000_000,
    "bf_max_job_test": 1_000_000,
    "bf_max_job_array_resv": 1000,
    "bf_max_job_start": 10_000,
    "bf_job_part_count_reserve": 100_000,
    "bf_min_age_reserve": 30 * 86_400,
}
# The words of AccountingStorageEnforce, and whether each makes limits hold. scontrol prints none.
_ENFORCEMENTS = {
    **dict.fromkeys(("limits", "safe", "all", "2"), True),
    **dict.fromkeys(
        ("associations", "qos", "wckeys", "nojobs", "nosteps", "none", "1", "0"), False
    ),
}
_WORDS: dict[str, Collection[str]] = {
    "AccountingStorageEnforce": _ENFORCEMENTS,
    "PreemptMode": (
        *("off", "cluster", "cancel", "requeue", "suspend", "on", "checkpoint"),
        *("gang", "within", "priority"),
    ),
}
WEIGHTS = {
    "PriorityWeightAge": "weight_age",
    "PriorityWeightAssoc": "weight_association",
    "PriorityWeightFairShare": "weight_fair_share",
    "PriorityWeightJobSize": "weight_size",
    "PriorityWeightPartition": "weight_partition",
    "PriorityWeightQOS": "weight_qos",
}
PERIODS = {
    "PriorityMaxAge": "max_age_s",
    "PriorityDecayHalfLife": "decay_half_life_s",
    "PriorityCalcPeriod": "calc_period_s",
}


def scheduling_keys(pairs: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Keep what bears on scheduling, and so no host, path or secret."""
    return tuple(
        (key, value)
        for key, value in pairs.items()
        if is_listed(key) or key.lower().startswith(_SCHEDULING_KEYS)
    )


def scheduler_from_config(pairs: Mapping[str, str]) -> Scheduler:
    """Read the settings that we model. Keys match in any case; absent ones take the defaults."""
    config = {
        key.lower(): value.strip().lower()
        for key, value in pairs.items()
        if value.strip() not in NOTHING
    }
    parameters = _parameters(config.get("schedulerparameters", ""))
    linear = _plugin(config.get("selecttype", "")) == "linear"
    consumed = config.get("selecttypeparameters", "" if linear else "cr_core_memory")
    return Scheduler(
        backfill=_plugin(config.get("schedulertype", "backfill")) == "backfill"
        and parameters.get("bf_interval") != "-1",
        bf_continue="bf_continue" in parameters,
        schedules_memory="memory" in consumed,
        whole_nodes=linear,
        whole_cores=any(unit in ("cr_core", "cr_socket") for unit in _units(consumed)),
        multifactor=_plugin(config.get("prioritytype", "multifactor")) != "basic",
        favor_small=config.get("priorityfavorsmall", "no") in YES,
        site_factor_plugin=_plugin(config.get("prioritysitefactorplugin", "")),
        accounting=_plugin(config.get("accountingstoragetype", "")) == "slurmdbd",
        enforces_limits=any(map(_ENFORCEMENTS.get, _words(pairs, "AccountingStorageEnforce"))),
        preempt_type=_plugin(config.get("preempttype", "")),
        preempt_mode=config.get("preemptmode", "off"),
        job_requeue=config.get("jobrequeue") != "0",
        weight_tres=tuple(
            parse_weights("PriorityWeightTRES", config.get("priorityweighttres", ""))
        ),
        priority_flags=tuple(filter(None, _parameters(config.get("priorityflags", "")))),
        **_numbers(config, parameters),
    )


def check_words(pairs: Mapping[str, str]) -> None:
    """A mistyped word would switch off limits or preemption here; slurmctld would not start."""
    for key, known in _WORDS.items():
        for word in _words(pairs, key):
            if word not in known:
                listed = ", ".join(filter(str.isalpha, known))
                raise ValueError(f"{key}: Slurm does not know {word[:40]!r}, only {listed}")


def _words(pairs: Mapping[str, str], key: str) -> list[str]:
    text = {name.lower(): value for name, value in pairs.items()}.get(key.lower(), "")
    return [] if text in NOTHING else text.lower().replace(",", " ").split()


def _numbers(config: Mapping[str, str], parameters: Mapping[str, str]) -> dict[str, Any]:
    numbers = {}
    for name, (field, unit, least) in PARAMETERS.items():
        digits = re.match(r"\+?[0-9]{1,18}", parameters.get(name, ""))  # as in C, 30s is 30
        most = CEILINGS.get(name, 2**31 - 1)
        if digits and least <= int(digits[0]) <= most:  # else Slurm too takes its default
            numbers[field] = int(digits[0]) * unit
    if parameters.get("sched_interval") == "-1":  # the main scheduler is off
        numbers["sched_interval_s"] = -1
    for key, field in WEIGHTS.items():
        numbers[field] = number(config, key, 0, UNLIMITED)
    for key, field in PERIODS.items():
        if (seconds := whole_minutes_s(config, key)) is not None:
            numbers[field] = seconds
    return numbers


def _parameters(text: str) -> dict[str, str]:
    entries = (entry.partition("=") for entry in text.split(","))
    return {name.strip(): value.strip() for name, _, value in entries}


def _units(select_parameters: str) -> list[str]:
    return [name.removesuffix("_memory") for name in _parameters(select_parameters)]


def _plugin(text: str) -> str:
    name = text.rpartition("/")[2]
    return "" if name == "none" else name
