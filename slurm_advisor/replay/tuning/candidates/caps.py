"""Raise the caps at which jobs wait, or turn them into caps on run minutes."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slurm_advisor.formats.cluster_file.limit_changes import ASSOCIATION_KEYS, QOS_KEYS, TRES_FIELDS
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Association, Cluster, Qos
from slurm_advisor.replay.tuning.change import Change, Choice, shell
from slurm_advisor.replay.tuning.diagnosis import NOTABLE, Diagnosis, Stop
from slurm_advisor.replay.tuning.today import Today
from slurm_advisor.scheduler.limits import Kind

_TIMES = {2: 0.0, 4: 0.05, 8: 0.10}  # with the price of each
_MINUTES_PRICE = 0.05
_MOST_CAPS = 3
_AS_MINUTES = {
    "MaxJobsPerUser": "MaxTRESRunMinsPerUser",
    "MaxTRESPerUser": "MaxTRESRunMinsPerUser",
    "MaxJobsPerAccount": "MaxTRESRunMinsPerAccount",
    "MaxTRESPerAccount": "MaxTRESRunMinsPerAccount",
    **dict.fromkeys(("MaxJobs", "GrpJobs", "GrpTRES"), "GrpTRESRunMins"),
}
_UNITS = {"jobs": "jobs", "cpu": "CPUs", "mem": "MiB", "node": "nodes", "gres/gpu": "GPUs"}
_FOUND = (
    "The cap was found in the record; `sacctmgr show qos` or `show assoc` tells where it is set."
)
_INHERITED = "If these users inherit the cap from an account, change it there instead."


class Cap(NamedTuple):
    """All users, or all accounts, that have the same cap count as one."""

    holder: str  # qos, user or account
    name: str  # of the QOS
    key: str  # as sacctmgr spells it
    kind: Kind
    most: int

    def setting(self, amount: int) -> str:
        """sacctmgr 22.05 knows the keys of run minutes only with PU and PA."""
        key = re.sub(r"(?<=RunMins)Per([UA])\w+", r"P\1", self.key)
        return f"{key}={'' if self.kind[0] == 'jobs' else f'{self.kind[0]}='}{amount}"


def binding_caps(diagnosis: Diagnosis) -> dict[Cap, list[Stop]]:
    """Return those at which much of the waiting was, the worst first. A cap of 0 is a ban."""
    accounts, parts = Accounts(diagnosis.today.cluster), Counter[Cap]()
    stops: dict[Cap, list[Stop]] = {}
    for stop, part in diagnosis.at_limits.items():
        holders: list[Qos | Association] = [*accounts.qos_in_force(stop.qos, stop.partition)]
        holders += accounts.lineage(stop.user, stop.account, stop.partition)
        caps = [cap for each in holders for cap in _caps_of(each) if cap.kind == stop.limit.kind]
        most = stop.limit.most // (60 if stop.limit.kind[1] else 1)
        if caps and (cap := min(caps, key=lambda cap: cap.most != most)).most:
            parts[cap] += part
            stops.setdefault(cap, []).append(stop)
    return {cap: stops[cap] for cap, part in parts.most_common(_MOST_CAPS) if part >= NOTABLE}


def cap_changes(diagnosis: Diagnosis) -> Iterator[Change]:
    today = diagnosis.today
    for cap, stops in binding_caps(diagnosis).items():
        unit = _UNITS.get(cap.kind[0], cap.kind[0]) if not cap.kind[1] else f"{cap.kind[0]}-minutes"
        what, back = f"the cap of {cap.most:,} {unit} {_whose(cap, today)}", cap.setting(cap.most)
        for times, price in _TIMES.items():
            title = f"Raise {what} to {times * cap.most:,}"
            yield _change(today, cap, title, cap.setting(times * cap.most), back, price)
        if minutes := _as_minutes(diagnosis, cap, stops):
            title = f"Turn {what} into {minutes.most:,} {minutes.kind[0]}-minutes"
            forth = f"{cap.setting(-1)} {minutes.setting(minutes.most)}"
            yield _change(today, cap, title, forth, f"{back} {minutes.setting(-1)}", _MINUTES_PRICE)


def _caps_of(holder: Qos | Association) -> Iterator[Cap]:
    if isinstance(holder, Qos):
        keys, who = QOS_KEYS, ("qos", holder.name)
    else:
        keys, who = ASSOCIATION_KEYS, ("user" if holder.user else "account", "")
    for key, (field, part) in keys.items():
        value, amounts = getattr(holder, field), []
        if field == "max_jobs" or part == "jobs":
            amounts = [("jobs", value.jobs if part else value)]
        elif part in ("tres", "run_minutes"):
            named = TRES_FIELDS.items() if part == "tres" else ()
            amounts = [*((name, getattr(value, at)) for name, at in named), *getattr(value, part)]
        for name, most in amounts:
            if most is not None:
                yield Cap(*who, key, (name.lower(), part == "run_minutes"), most)


def _holders(cluster: Cluster, cap: Cap) -> list[Qos | Association]:
    every: list[Qos | Association] = [*cluster.qos, *cluster.associations]
    return [each for each in every if cap in _caps_of(each)]


def _as_minutes(diagnosis: Diagnosis, cap: Cap, stops: list[Stop]) -> Cap | None:
    """Allow what the cap allows to the longer jobs of those whom it stops. Short ones get more."""
    name = "cpu" if cap.kind[0] == "jobs" else cap.kind[0]
    column = {"cpu": "cpus", "gres/gpu": "gpus"}.get(name)
    if not column or cap.key not in _AS_MINUTES:
        return None
    minutes = cap._replace(key=_AS_MINUTES[cap.key], kind=(name, True))
    holders = _holders(diagnosis.today.cluster, cap)
    if any(other[:4] == minutes[:4] for each in holders for other in _caps_of(each)):
        return None
    users, jobs = {stop.user for stop in stops}, diagnosis.jobs
    jobs = jobs.where(np.array([user in users for user in jobs["user"]]) & (jobs["limit_s"] > 0))
    if not len(jobs):
        return None
    each_s = jobs["limit_s"] * (jobs[column] if cap.kind[0] == "jobs" else 1)
    every = diagnosis.today.subject.history
    largest_s = (every["limit_s"] * every[column]).max()  # or that job could never start
    allowed = max(cap.most * np.quantile(each_s, 0.9), 1.05 * largest_s) / 60
    return minutes._replace(most=int(float(f"{allowed:.2g}")))


def _is_found(cap: Cap, today: Today) -> bool:
    return not _holders(today.given, cap)


def _whose(cap: Cap, today: Today) -> str:
    if cap.holder != "qos":
        holders = [h for h in _holders(today.cluster, cap) if isinstance(h, Association)]
        names = {each.user or each.account for each in holders}
        return f"of {cap.holder} {min(names)}" if len(names) == 1 else f"per {cap.holder}"
    scope = cap.key.partition("Per")[2].lower()
    where = "" if _is_made_up(cap, today) else f" in QOS {cap.name}"
    return (f"per {scope}" if scope else "for all users together") + where


def _is_made_up(cap: Cap, today: Today) -> bool:
    """Calibration needs a QOS to put a cap on, and names one itself if the record has none."""
    known = {each.name for each in today.given.qos} | {p.qos for p in today.given.partitions}
    return cap.name not in known and cap.name not in today.subject.history["qos"]


def _change(today: Today, cap: Cap, title: str, forth: str, back: str, price: float) -> Change:
    targets = shown = _targets(today.cluster, cap)
    if cap.holder == "qos" and _is_made_up(cap, today):
        shown = [("qos", "normal")]
    note = _FOUND if _is_found(cap, today) else _INHERITED if cap.key == "MaxJobs" else ""
    lines, undo = (
        shell(*(shlex.join(("sacctmgr", "-i", "modify", *t, "set", *s.split())) for t in shown))
        for s in (forth, back)
    )
    choice = Choice(texts=tuple(f"{' '.join(target)} set {forth}" for target in targets))
    return Change("cap", repr(cap), title, choice, lines, undo, note, price)


def _targets(cluster: Cluster, cap: Cap) -> list[tuple[str, ...]]:
    """Name just those that have this cap, so that the undo gives each its own value back."""
    if cap.holder == "qos":
        return [("qos", cap.name)]
    have = [each for each in _holders(cluster, cap) if isinstance(each, Association)]
    if cap.holder == "account":
        return [("account", ",".join(sorted({each.account for each in have})))]
    others = set(cluster.associations).difference(have)
    mixed_users, mixed = {a.user for a in others}, {(a.user, a.account) for a in others}
    targets: list[tuple[str, ...]] = []
    if alike := sorted({each.user for each in have} - mixed_users):
        targets.append(("user", ",".join(alike)))
    rest = {(each.user, each.account) for each in have if each.user in mixed_users} - mixed
    return targets + [("user", user, f"account={account}") for user, account in sorted(rest)]
