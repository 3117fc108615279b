"""Look a cluster's settings up in the table."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.coverage.preemption import Preemption, mode_words
from slurm_advisor.model.coverage.table import BELOW_THRESHOLD, TABLE, Rule, Treatment, rule_for

_UNSET = {
    *("", "(null)", "none", "no", "0", "0 min", "0 sec", "00:00:00", "unlimited", "infinite"),
    *("n/a", "all", "global", "-1"),
}
_LISTS = {key.lower(): key for key in TABLE if key[0].isupper() and " " not in key}
_ACCESS_KEYS = ("allowgroups", "allocnodes", "rootonly", "reqresv", "disablerootjobs")
_UNKNOWN_PREEMPTION = Rule(
    Treatment.WITHHELD, "a kind of preemption that we do not know", "nobody is preempted by it"
)
_UNKNOWN_FLAG = Rule(
    Treatment.WITHHELD, "its QOS has a flag that we do not know", "the model ignores it"
)


class Setting(NamedTuple):
    """Something that the site has set. With no partitions or QOS, it is the whole cluster's."""

    text: str  # as an admin would spell it
    rule: Rule | None  # None for an option that the table lacks
    partitions: frozenset[str] = frozenset()
    qos: frozenset[str] = frozenset()
    only_in_lists: bool = False  # it touches a job only if that names several partitions

    @property
    def why_withheld(self) -> str:
        return self.rule.why if self.rule else ""

    @property
    def withholds_all(self) -> bool:
        is_local = self.partitions or self.qos or self.why_withheld == BELOW_THRESHOLD
        return bool(self.why_withheld and not is_local)

    @property
    def whom(self) -> str:
        if self.why_withheld == BELOW_THRESHOLD:
            return "jobs below that priority"
        if self.qos:
            return f"jobs of the QOS {', '.join(sorted(self.qos))}"
        if self.partitions:
            jobs = "jobs with several partitions" if self.only_in_lists else "jobs"
            return f"{jobs} in {', '.join(sorted(self.partitions))}"
        return "any job"


def is_unset(value: str) -> bool:
    word = value.strip().lower()
    return word in _UNSET or word.endswith(("/none", "/default", "/flat"))


def is_listed(key: str) -> bool:
    """Say whether the table knows this key of slurm.conf."""
    return key.lower() in _LISTS or rule_for("slurm.conf", key) is not None


def options_of(cluster: Cluster, key: str) -> dict[str, str]:
    """Return the entries of a key such as SchedulerParameters, by their names in lower case."""
    text = next((value for name, value in cluster.config if name.lower() == key.lower()), "")
    entries = (entry.partition("=") for entry in text.split(","))
    return {name.strip().lower(): value.strip() for name, _, value in entries}


def settings_of(cluster: Cluster) -> list[Setting]:
    preemption = Preemption(cluster)
    found = (
        *_of_keys(cluster, preemption),
        *_of_preemption(cluster, preemption),
        *_of_partitions(cluster),
        *_of_accounting(cluster),
    )
    merged: dict[str, Setting] = {}
    for each in found:
        first = merged.setdefault(each.text, each)
        if not first.withholds_all:
            partitions, qos = first.partitions | each.partitions, first.qos | each.qos
            merged[each.text] = first._replace(partitions=partitions, qos=qos)
    return list(merged.values())


def warnings_of(settings: Iterable[Setting]) -> Iterator[str]:
    """Name what withholds advice from some jobs, and the options that we do not know."""
    for each in settings:
        if each.rule is None:
            yield f"{each.text} is an option that we do not know, so forecasts leave it out"
        elif each.why_withheld and not each.withholds_all:
            yield f"{each.text}: no lift for {each.whom} ({each.why_withheld})"


def _of_keys(cluster: Cluster, preemption: Preemption) -> Iterator[Setting]:
    for key, value in cluster.config:
        name = key.lower()
        if name in ("preempttype", "preemptmode", "grestypes") or is_unset(value):
            continue
        if name not in _LISTS:
            if (name, value) != ("fairsharedampeningfactor", "1"):
                yield Setting(f"{key}={value}", rule_for("slurm.conf", name))
            continue
        listed = value.partition(":")[0] if name == "mcsparameters" else value  # then its labels
        for entry in filter(None, map(str.strip, listed.split(","))):
            option, _, number = entry.lower().partition("=")
            rule, text = rule_for(_LISTS[name], option), f"{key}={entry}"
            if option == "min_exempt_priority":
                victims = set().union(*preemption.victims.values())
                yield from _of_ranks(text, rule, victims if number != "0" else (), preemption)
            elif (rule or name != "slurmctldparameters") and entry != "bf_min_prio_reserve=0":
                yield Setting(text, rule)


def _of_preemption(cluster: Cluster, preemption: Preemption) -> Iterator[Setting]:
    scheduler = cluster.scheduler
    if scheduler.preempt_type and not rule_for("PreemptType", scheduler.preempt_type):
        yield Setting(f"PreemptType=preempt/{scheduler.preempt_type}", _UNKNOWN_PREEMPTION)
    if not scheduler.preempt_type and "gang" not in scheduler.preempt_mode:
        return
    for word in mode_words(scheduler.preempt_mode):
        yield Setting(f"PreemptMode={word.upper()}", _mode_rule(word))
    for rank in cluster.qos if preemption.by_qos else cluster.partitions:
        for word in mode_words(rank.preempt_mode):
            ranks = {rank.name, *preemption.victims.get(rank.name, ())}
            if word in ("within", "priority"):
                ranks = set(preemption.decided_by_priority(word))
            yield from _of_ranks(f"PreemptMode={word.upper()}", _mode_rule(word), ranks, preemption)


def _mode_rule(word: str) -> Rule:
    return rule_for("PreemptMode", word) or _UNKNOWN_PREEMPTION


def _of_ranks(
    text: str, rule: Rule | None, ranks: Iterable[str], preemption: Preemption
) -> Iterator[Setting]:
    if names := frozenset(ranks):
        yield Setting(text, rule, qos=names) if preemption.by_qos else Setting(text, rule, names)


def _of_partitions(cluster: Cluster) -> Iterator[Setting]:
    for partition in cluster.partitions:
        name = frozenset({partition.name})
        if partition.oversubscribed:
            yield Setting("OverSubscribe", rule_for("partition", "OverSubscribe"), name)
        for key, _ in partition.settings:
            in_lists = key.lower() in _ACCESS_KEYS
            yield Setting(key, rule_for("partition", key), name, only_in_lists=in_lists)


def _of_accounting(cluster: Cluster) -> Iterator[Setting]:
    for qos in cluster.qos:
        name = frozenset({qos.name})
        using = frozenset(each.name for each in cluster.partitions if each.qos == qos.name)
        for flag in qos.flags:
            rule = rule_for("QOS flag", re.sub("[^A-Za-z]", "", flag))
            # Of a partition's QOS Slurm takes only the limits, as far as we know its flags.
            partitions = frozenset() if rule else using
            yield Setting(f"Flags={flag}", rule or _UNKNOWN_FLAG, partitions, name)
        if qos.usage_factor != 1:
            yield Setting("UsageFactor", rule_for("sacctmgr", "UsageFactor"), qos=name)
    thresholds = [each.min_priority for each in cluster.qos]
    thresholds += [each.min_priority for each in cluster.associations]
    if cluster.scheduler.enforces_limits and any(thresholds):
        yield Setting("MinPrioThreshold", rule_for("sacctmgr", "MinPrioThreshold"))
