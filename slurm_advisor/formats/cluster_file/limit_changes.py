"""Change a QOS, a user or an account, by a line in sacctmgr's spelling."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.partition_changes import PREEMPT_MODES
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.tres import parse_count, parse_memory_mib, split_tres
from slurm_advisor.model.cluster import Association, Cluster, Limits, Qos

# Each key's field, and the part of it where that holds limits.
_GROUP = {
    "GrpJobs": ("group", "jobs"),
    "GrpTRES": ("group", "tres"),
    "GrpTRESRunMins": ("group", "run_minutes"),
    "GrpJobsAccrue": ("group", "jobs_accrue"),
}
QOS_KEYS = {
    **_GROUP,
    **{
        f"{key}Per{who}": (f"per_{who.lower()}", part)
        for who in ("User", "Account")
        for key, part in (
            ("MaxJobs", "jobs"),
            ("MaxTRES", "tres"),
            ("MaxTRESRunMins", "run_minutes"),
            ("MaxJobsAccrue", "jobs_accrue"),
        )
    },
    "Priority": ("priority", ""),
    "Preempt": ("preempts", ""),
    "PreemptMode": ("preempt_mode", ""),
    "UsageFactor": ("usage_factor", ""),
}
_INHERITED = {"MaxJobs": ("max_jobs", ""), "MaxJobsAccrue": ("max_jobs_accrue", "")}
ASSOCIATION_KEYS = {**_GROUP, **_INHERITED, "Fairshare": ("shares", "")}
_MAX_WALL = ("maxwall", "maxwalldurationperjob")
TRES_FIELDS = {"cpu": "cpus", "mem": "memory_mib", "gres/gpu": "gpus", "node": "nodes"}
_START = re.compile(
    r"\s*(?:sacctmgr\s+(?:-i\s+)?)?(?:(?:modify|update|add|create)\s+)?(qos|user|account)(?:=|\s+)",
    re.IGNORECASE,
)
TRES_NAME = re.compile(r"cpu|mem|node|billing|(?:gres|license)/\S+")
_MOST = 2**31 - 1
Holder = TypeVar("Holder", Qos, Association)


class LimitLine(NamedTuple):
    text: str
    kind: str  # qos, user or account
    names: tuple[str, ...]
    account: str  # to which a user's change is confined
    keys: Mapping[str, str]  # checked
    max_wall_s: int | None  # which bears on what jobs ask for, and is not among the keys

    @property
    def sets_a_limit(self) -> bool:
        return bool(self.max_wall_s) or any(key.startswith(("Grp", "Max")) for key in self.keys)


def parse_limit_line(text: str) -> LimitLine | None:
    """None for a text that is no such line."""
    if not (start := _START.match(text)):
        return None
    kind, names, account, keys = start[1].lower(), "", "", {}
    wall = ""
    known = QOS_KEYS if kind == "qos" else ASSOCIATION_KEYS
    spellings = {key.lower(): key for key in known}
    spellings |= {re.sub("per(u|a)(ser|ccount)$", r"p\1", low): k for low, k in spellings.items()}
    try:
        for word in text[start.end() :].replace('"', "").split():
            key, equals, value = word.partition("=")
            if word.lower() in ("where", "set"):
                continue
            if not names and (not equals or key.lower() in ("name", "names")):
                names = value or word
            elif kind == "user" and key.lower() == "account":
                account = value
            elif value and key.lower() in _MAX_WALL:
                wall = value
            elif equals and key.lower() in spellings:
                keys[spellings[key.lower()]] = value
            else:
                followed = ", ".join((*known, "MaxWall"))
                raise ValueError(f"the model does not follow {key[:40]}, only {followed}")
        if not names or not (keys or wall):
            raise ValueError(f"expected '{kind} NAME set KEY=VALUE'")
        wall_s = None if wall in ("", "-1") else parse_limit(wall)
        line = LimitLine(text, kind, tuple(names.split(",")), account, keys, wall_s)
        _changed(Qos(""), keys) if kind == "qos" else _changed(Association(""), keys)
    except ValueError as error:
        raise InputError(f"--set {text[:60]!r}: {error}") from None
    return line


def with_limit_line(
    cluster: Cluster, line: LimitLine, owners: Collection[tuple[str, str]], qos: Collection[str]
) -> Cluster:
    """`owners`, as user and account, and `qos` are those of the jobs. The cluster may lack them."""
    known = ((each.user, each.account) for each in cluster.associations if each.user)
    owners, qos = dict.fromkeys((*owners, *known)), {*qos, *(each.name for each in cluster.qos)}
    try:
        for name in line.names:
            if line.kind == "qos":
                cluster = _with_qos(cluster, name, line.keys, qos)
            else:
                cluster = _with_association(cluster, name, line, owners)
    except ValueError as error:
        raise InputError(f"--set {line.text[:60]!r}: {error}") from None
    return cluster


def _with_qos(
    cluster: Cluster, name: str, keys: Mapping[str, str], used: Collection[str]
) -> Cluster:
    known = {each.name: each for each in cluster.qos}
    in_use = {*used, *(each.qos for each in cluster.partitions)} - {""}
    changed = _changed(known.get(name, Qos(name)), keys)
    victims = changed.preempts if "Preempt" in keys else ()
    for each in (name, *(victim for victim in victims if victim not in known)):
        if each not in in_use:
            others = ", ".join(sorted(in_use))[:100]
            raise ValueError(f"no job or partition has the QOS {each[:40]}; they have {others}")
        known.setdefault(each, Qos(each))
    return replace(cluster, qos=tuple((known | {name: changed}).values()))


def _with_association(
    cluster: Cluster, name: str, line: LimitLine, owners: Collection[tuple[str, str]]
) -> Cluster:
    """As in sacctmgr, each of a user's associations gets the change, and users inherit MaxJobs."""
    keys, below = dict(line.keys), accounts_below(cluster, name)
    if line.kind == "user":
        own = [(u, account) for u, account in owners if u == name and line.account in ("", account)]
        changes = dict.fromkeys(own, keys)
    else:
        own = [(user, account) for user, account in owners if account in below]
        inherited = {key: keys.pop(key) for key in _INHERITED if key in keys}
        changes = {("", name): keys} | (dict.fromkeys(own, inherited) if inherited else {})
    if not own:
        under = f" under {line.account[:40]}" if line.account else ""
        raise ValueError(f"the {line.kind} {name[:40]} has no job{under} in this history")
    present = {(each.user, each.account) for each in cluster.associations if not each.partition}
    added = (Association(account, u) for u, account in changes if (u, account) not in present)
    associations = (
        _changed(each, own_keys) if (own_keys := changes.get((each.user, each.account))) else each
        for each in (*cluster.associations, *added)
    )
    return replace(cluster, associations=tuple(associations))


def accounts_below(cluster: Cluster, name: str) -> set[str]:
    found = {name}
    accounts = [each for each in cluster.associations if not each.user]
    while more := {each.account for each in accounts if each.parent in found} - found:
        found |= more
    return found


def _changed(holder: Holder, keys: Mapping[str, str]) -> Holder:
    for key, text in keys.items():
        field, part = (QOS_KEYS | ASSOCIATION_KEYS)[key]
        try:
            value = _limits(getattr(holder, field), part, text) if part else _value(field, text)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
        fields: dict[str, Any] = {field: value}
        if field == "shares":
            fields["shares_of_parent"] = False
        holder = replace(holder, **fields)
    return holder


def _value(field: str, text: str) -> object:
    if field == "preempts":
        return tuple(filter(None, text.split(",")))
    if field == "preempt_mode":
        if text.lower() not in (modes := (*PREEMPT_MODES, "cluster")):
            raise ValueError(f"should be {' or '.join(modes)}")
        return text.lower().replace("cluster", "")
    if field == "usage_factor":
        if not re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,9}", text):
            raise ValueError(f"{text[:40]!r} is not a factor")
        return float(text)
    return None if field.startswith("max_jobs") and text == "-1" else _whole(text)


def _limits(limits: Limits, part: str, text: str) -> Limits:
    """Resources that the text does not name keep their caps, and -1 lifts one."""
    fields: dict[str, Any] = {}
    if part.startswith("jobs"):
        fields[part] = None if text == "-1" else _whole(text)
        return replace(limits, **fields)
    others = dict(getattr(limits, part))
    if not (amounts := split_tres(text.lower())):
        raise ValueError("give a resource and an amount, such as cpu=64")
    for name, amount in amounts.items():
        if not TRES_NAME.fullmatch(name):
            raise ValueError(f"{name[:40]!r} is not cpu, mem, node, billing or gres/NAME")
        parse = parse_memory_mib if name == "mem" else parse_count
        cap = None if amount == "-1" else min(parse(amount), 2**50)
        (fields if part == "tres" and name in TRES_FIELDS else others)[name] = cap
    fields = {TRES_FIELDS[name]: cap for name, cap in fields.items()}
    fields[part] = tuple(pair for pair in others.items() if pair[1] is not None)
    return replace(limits, **fields)


def _whole(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19 and int(text) <= _MOST):
        raise ValueError(f"{text[:40]!r} is not a whole number up to {_MOST:,}")
    return int(text)
