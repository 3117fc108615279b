"""A replay with changed settings or nodes, beside the same replay without the change."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from slurm_advisor.errors import InputError
from slurm_advisor.formats.node_changes import with_node_line
from slurm_advisor.formats.overrides import (
    Overrides,
    keys_of_line,
    slurm_value,
    with_config_keys,
    with_slurm_keys,
)
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import CONFIDENCE, Figures, figures_of
from slurm_advisor.replay.names import OWN_SLURM, parts_of
from slurm_advisor.replay.placed import Conditions
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.runs import Experiment, Report, run_all
from slurm_advisor.replay.study import Study, Subject, WhatIf, study
from slurm_advisor.scheduler.workload import Workload, workload_of

_ASSUMED = ("PriorityWeightAge", "AccountingStorageType", "bf_window")


def spelled_out(workload: Workload) -> Workload:
    """Where the site gave no settings, make those that we assume its own."""
    if workload.cluster.config:
        return workload
    assumed = site_scheduler(workload)
    keys = {key: slurm_value(assumed, key) for key in _ASSUMED}
    cluster = replace(with_slurm_keys(workload.cluster, keys), scheduler=assumed)
    return replace(workload, cluster=cluster)


def reconfigured(workload: Workload, keys: Mapping[str, str]) -> Workload:
    return replace(workload, cluster=with_slurm_keys(spelled_out(workload).cluster, keys))


def study_what_if(
    subject: Subject,
    policies: Sequence[str],
    runs: int,
    settings: Settings,
    overrides: Overrides,
    report: Report,
    conditions: Conditions | None = None,
) -> Study:
    """With no overrides, this is the plain study."""
    if not overrides.texts:
        return study(subject, policies, runs, settings, report, conditions)
    keys = dict(overrides.slurm)
    if overrides.whole_line is not None:
        keys = keys_of_line(subject.cluster, overrides.whole_line) | keys
    changed = _with_nodes(subject, overrides.nodes)
    if keys:
        workload = reconfigured(changed.workload, keys)
        site = with_slurm_keys(changed.cluster, keys) if subject.cluster.config else changed.cluster
        site = replace(site, scheduler=workload.cluster.scheduler)
        changed = replace(changed, workload=workload, cluster=site, real_waits=False)
    if why := next(_without_effect(changed.cluster, keys, overrides, policies), None):
        raise InputError(f"--set {why}")
    ours = with_config_keys(settings, overrides.ours)
    found = study(changed, policies, runs, ours, lambda part: report(part / 2), conditions)
    today = run_all(
        Experiment(subject.workload, policies, runs, settings, conditions),
        lambda part: report(0.5 + part / 2),
    )
    against = {
        name: figures_of(found.measures[name], [run.score.measures for run in today[name]])
        for name in policies
    }
    told = (*_sentences(subject, changed, overrides, against), *found.caveats)
    return replace(found, what_if=WhatIf(overrides.texts, against), caveats=told)


def _with_nodes(subject: Subject, lines: Sequence[str]) -> Subject:
    if not lines:
        return subject
    cluster = reduce(with_node_line, lines, subject.cluster)
    workload = workload_of(subject.history, cluster)
    if not len(workload.jobs):
        raise InputError("--set leaves nodes that no job of this history fits")
    unread = Counter(subject.skipped) - Counter(subject.workload.skipped)
    return replace(
        subject,
        workload=workload,
        cluster=cluster,
        cluster_source=f"Changed by --set. Before that: {subject.cluster_source}",
        skipped=unread + Counter(workload.skipped),
        real_waits=False,
    )


def _without_effect(
    cluster: Cluster, keys: Mapping[str, str], overrides: Overrides, names: Sequence[str]
) -> Iterator[str]:
    scheduler = cluster.scheduler
    policies, methods = zip(*map(parts_of, names), strict=True)
    for key in keys:
        if not any(name in OWN_SLURM or name in OWN_SLURM.values() for name in policies):
            yield f"{key}: only the slurm and advisor policies follow it"
        if key == "PriorityWeightFairShare" and {"slurm", "advisor"}.isdisjoint(policies):
            yield f"{key}: the -fairshare policies set it themselves; use --policy slurm"
        if key.startswith("Priority") and key != "PriorityType" and not scheduler.multifactor:
            yield f"{key}: priority/basic ignores it; set PriorityType=priority/multifactor too"
        if key in ("PriorityWeightAge", "PriorityWeightFairShare") and not scheduler.accounting:
            yield (
                f"{key}: Slurm ignores it without a database; set "
                "AccountingStorageType=accounting_storage/slurmdbd too"
            )
        if key == "PriorityWeightQOS" and not cluster.qos:
            yield f"{key}: no QOS is known; give a snapshot as --cluster"
        if key.startswith("bf_") and not scheduler.backfill:
            yield f"{key}: backfill is off; set SchedulerType=sched/backfill too"
    placing = [key for key in overrides.ours if key.startswith("placement.")]
    if "graphepso" not in methods:
        yield from (f"{key}: only replay --placement graphepso follows it" for key in placing)
    if OWN_SLURM.keys().isdisjoint(policies):
        others = (key for key in overrides.ours if key not in placing)
        yield from (f"{key}: only the advisor policies follow it" for key in others)


def _sentences(
    subject: Subject, changed: Subject, overrides: Overrides, against: Mapping[str, Figures]
) -> Iterator[str]:
    yield f"What if: {'; '.join(overrides.texts)}. The tables show the changed setup."
    if changed.workload.cluster.config and not subject.cluster.config:
        yield "No settings were given, so the rest is age order and Slurm's defaults."
    for name, figures in against.items():
        if wait := figures.changes.get("mean_wait_s"):
            spread = "one run"
            if wait.low is not None:
                spread = f"{CONFIDENCE:.0%} interval {wait.low:+.0%} to {wait.high:+.0%}"
            yield f"Under {name}, the change moves the mean wait by {wait.change:+.0%} ({spread})."
    before, after = len(subject.workload.jobs), len(changed.workload.jobs)
    if before != after:
        yield f"{after:,} jobs fit these nodes and {before:,} fit today's, so the loads differ."
