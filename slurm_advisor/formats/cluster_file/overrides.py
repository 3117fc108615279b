"""Changes to a site's setup, as `--set` spells them."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.limit_changes import TRES_NAME, LimitLine, parse_limit_line
from slurm_advisor.formats.cluster_file.node_changes import NODE_LINES, SCONTROL
from slurm_advisor.formats.cluster_file.partition_changes import PREEMPT_MODES
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.cluster_file.request_changes import (
    REQUEST_KEYS,
    RequestLine,
    parse_request_line,
)
from slurm_advisor.formats.config import all_keys, read_table
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.slurm_conf.scheduler_config import (
    CEILINGS,
    PARAMETERS,
    PERIODS,
    WEIGHTS,
    check_words,
    scheduler_from_config,
)
from slurm_advisor.formats.tres import parse_weights
from slurm_advisor.model.cluster import Cluster, Scheduler
from slurm_advisor.model.settings import Settings

PARAMETERS_KEY = "SchedulerParameters"
_SWITCHES = {
    "PriorityType": ("multifactor", ("priority/basic", "priority/multifactor")),
    "PriorityFavorSmall": ("favor_small", ("no", "yes")),
    "SchedulerType": ("backfill", ("sched/builtin", "sched/backfill")),
    "AccountingStorageType": (
        "accounting",
        ("accounting_storage/none", "accounting_storage/slurmdbd"),
    ),
}
_CHOICES = {
    **{key: entry[1] for key, entry in _SWITCHES.items()},
    "PreemptType": ("preempt/none", "preempt/partition_prio", "preempt/qos"),
    "PreemptMode": PREEMPT_MODES,
}
_OF_EVERY_PARTITION = (
    "maxtime",
    "defaulttime",
    "defmempercpu",
    "defmempernode",
    "tresbillingweights",
)
_FIELDS = {
    "PreemptType": "preempt_type",
    "PreemptMode": "preempt_mode",
    "PriorityWeightTRES": "weight_tres",
    "PriorityFlags": "priority_flags",
    "AccountingStorageEnforce": "enforces_limits",
    **WEIGHTS,
    **PERIODS,
    **{key: entry[0] for key, entry in (_SWITCHES | PARAMETERS).items()},
}
_SPELLINGS = {key.lower(): key for key in _FIELDS} | {"max_job_bf": "bf_max_job_test"}
SLURM_KEYS = tuple(dict.fromkeys(_SPELLINGS.values()))
_OURS = [
    key
    for key in all_keys(Settings(), "")
    if key in ("interval_s", "partitions")
    or (key.startswith("order.") and key != "order.max_split_tasks")
    or (key.startswith("placement.") and key.endswith(("_weight", ".min_gain")))
]


@dataclass(frozen=True, slots=True)
class Overrides:
    slurm: Mapping[str, str]  # keys of slurm.conf and items of SchedulerParameters, checked
    ours: Mapping[str, Any]  # dotted keys of the config file, checked
    nodes: tuple[str, ...]  # lines of slurm.conf
    whole_line: str | None  # of SchedulerParameters, in place of the site's
    texts: tuple[str, ...]
    limits: tuple[LimitLine, ...]  # lines of sacctmgr
    conf: Cluster | None  # in place of the site's slurm.conf, before the rest is changed
    requests: tuple[RequestLine, ...]

    @property
    def sets_scheduler(self) -> bool:
        return bool(self.slurm or self.conf or self.whole_line is not None)


def parse_overrides(
    texts: Sequence[str], new_conf: Path | None = None, warn: Callable[[str], None] = lambda _: None
) -> Overrides:
    slurm: dict[str, str] = {}
    ours: dict[str, Any] = {}
    nodes, limits, requests, whole_line = [], [], [], None
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not text.isprintable():
            raise InputError(f"--set {text[:60]!r}: expected KEY=VALUE on one line")
        if key.lower() in NODE_LINES or SCONTROL.match(text):
            nodes.append(text)
        elif key.lower() in REQUEST_KEYS:
            requests.append(parse_request_line(text))
        elif key.lower() in _OF_EVERY_PARTITION:
            nodes.append(f"PartitionName=DEFAULT {text}")
        elif line := parse_limit_line(text):
            limits.append(line)
        elif key.lower() == PARAMETERS_KEY.lower():
            whole_line = value
        elif key.lower() in _SPELLINGS:
            slurm[_SPELLINGS[key.lower()]] = _checked(_SPELLINGS[key.lower()], value)
        elif key in _OURS:
            ours[key] = _toml_value(key, value)
        else:
            raise _refusal(key)
    with_config_keys(Settings(), ours)
    conf = read_cluster(new_conf, warn) if new_conf else None
    said = (*[f"{new_conf} as slurm.conf"] * bool(new_conf), *texts)
    return Overrides(
        slurm, ours, tuple(nodes), whole_line, said, tuple(limits), conf, tuple(requests)
    )


def with_config_keys(settings: Settings, keys: Mapping[str, Any]) -> Settings:
    for key, value in keys.items():
        table, _, name = key.rpartition(".")
        nested = {table: {name: value}} if table else {name: value}
        settings = read_table(Path("--set"), settings, nested)
    return settings


def config_value(settings: Settings, key: str) -> Any:
    table, _, name = key.rpartition(".")
    return getattr(getattr(settings, table) if table else settings, name)


def with_slurm_keys(cluster: Cluster, keys: Mapping[str, str]) -> Cluster:
    """Change checked keys in the scheduler and in the config, leaving all else as it is."""
    lines = conf_changes(cluster, keys)
    read = scheduler_from_config(lines)
    fields = {_FIELDS[key]: getattr(read, _FIELDS[key]) for key in keys}
    replaced = {key.lower() for key in lines}
    kept = [pair for pair in cluster.config if pair[0].lower() not in replaced]
    scheduler = replace(cluster.scheduler, **fields)
    partitions = tuple(
        replace(each, preempt_mode=scheduler.preempt_mode)
        if each.preempt_mode == cluster.scheduler.preempt_mode
        else each
        for each in cluster.partitions
    )
    config = (*kept, *lines.items())
    return replace(cluster, scheduler=scheduler, partitions=partitions, config=config)


def conf_changes(cluster: Cluster, keys: Mapping[str, str]) -> dict[str, str]:
    """Return the lines of slurm.conf that set these keys. SchedulerParameters is one whole line."""
    lines = {key: value for key, value in keys.items() if key not in PARAMETERS}
    if items := {key: f"{key}={value}" for key, value in keys.items() if key in PARAMETERS}:
        lines[PARAMETERS_KEY] = ",".join((_site_items(cluster) | items).values())
    return lines


def keys_of_line(cluster: Cluster, line: str) -> dict[str, str]:
    """Read a whole SchedulerParameters line. What we do not model must stay as the site has it."""
    before, after, keys = _site_items(cluster), _items(line), {}
    for name in before | after:
        if name not in PARAMETERS:
            if before.get(name) != after.get(name):
                raise InputError(f"--set {PARAMETERS_KEY}: {name[:60]} is not modelled; keep it")
        elif name not in after:
            keys[name] = slurm_value(Scheduler(), name)
        elif before.get(name) != after[name]:
            keys[name] = _checked(name, after[name].partition("=")[2])
    return keys


def slurm_value(scheduler: Scheduler, key: str) -> str:
    """Spell a setting as slurm.conf does."""
    value = getattr(scheduler, _FIELDS[key])
    if key in _SWITCHES:
        return _SWITCHES[key][1][bool(value)]
    if key in PERIODS:
        return slurm_time(value)
    match key:
        case "PreemptType":
            return f"preempt/{value or 'none'}"
        case "PriorityWeightTRES":
            return ",".join(f"{name}={weight}" for name, weight in value)
        case "PriorityFlags":
            return ",".join(sorted(value)).upper()
        case "AccountingStorageEnforce":
            return "limits" if value else "none"
    return str(-(-value // PARAMETERS[key][1]) if key in PARAMETERS else value)


def slurm_time(seconds: int) -> str:
    return (
        f"{seconds // 86_400}-{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    )


def _site_items(cluster: Cluster) -> dict[str, str]:
    config = {key.lower(): value for key, value in cluster.config}
    return _items(config.get(PARAMETERS_KEY.lower(), ""))


def _items(line: str) -> dict[str, str]:
    entries = [entry for entry in map(str.strip, line.split(",")) if entry not in ("", "(null)")]
    names = (entry.partition("=")[0].lower() for entry in entries)
    return {_SPELLINGS.get(name, name): entry for name, entry in zip(names, entries, strict=True)}


def _checked(key: str, value: str) -> str:
    if key in _CHOICES:
        if value.lower() in _CHOICES[key]:
            return value.lower()
        rule = " or ".join(_CHOICES[key])
    elif key == "AccountingStorageEnforce":
        return _enforcement(value)
    elif key == "PriorityFlags":
        return value.upper()
    elif key == "PriorityWeightTRES":
        with suppress(ValueError):
            if all(TRES_NAME.fullmatch(n) and abs(w) < 2**32 for n, w in parse_weights(key, value)):
                return value.strip('"')
        rule = "weights such as CPU=1000,GRES/gpu=4000"
    elif key in PERIODS:
        try:
            if (seconds := parse_limit(value)) or (seconds == 0 and "Decay" in key):
                return value
        except ValueError:
            pass
        rule = "a time, such as 7-0 for a week"
    else:
        least = PARAMETERS[key][2] if key in PARAMETERS else 0
        most = CEILINGS.get(key, 2**31 - 1 if key in PARAMETERS else 2**32 - 1)
        if value.isdecimal() and len(value) < 19 and least <= int(value) <= most:
            return str(int(value))
        rule = f"a whole number from {least} to {most:,}"
    raise InputError(f"--set {key}: should be {rule}, not {value[:40]!r}")


def _enforcement(value: str) -> str:
    try:
        check_words({"AccountingStorageEnforce": value})
    except ValueError as error:
        raise InputError(f"--set {error}") from None
    return value.lower()


def _toml_value(key: str, text: str) -> Any:
    """A shell eats quotes, so a bare word is a string."""
    if key == "partitions" and not text.startswith("["):
        return list(filter(None, text.split(",")))
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _refusal(key: str) -> InputError:
    known = _SPELLINGS | {name.rpartition(".")[2]: name for name in _OURS}
    near = get_close_matches(key.lower().rpartition(".")[2][:100], known, n=1, cutoff=0.8)
    hint = (
        f"did you mean {known[near[0]]}?"
        if near
        else "docs/reference/tune.md lists those that it does"
    )
    return InputError(f"--set {key[:60]}: the model does not follow this key; {hint}")
