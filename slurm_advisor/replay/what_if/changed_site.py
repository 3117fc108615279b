"""A subject of replay, with the changes of a what-if made to its cluster and its jobs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from slurm_advisor.compiled import Flags
from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.limit_changes import with_limit_line
from slurm_advisor.formats.cluster_file.node_changes import with_node_lines
from slurm_advisor.formats.cluster_file.overrides import (
    Overrides,
    keys_of_line,
    slurm_value,
    with_slurm_keys,
)
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.since import measured_since
from slurm_advisor.replay.study import Subject
from slurm_advisor.replay.what_if.requests import change_requests
from slurm_advisor.replay.what_if.resubmission import Resubmitted, resubmitted
from slurm_advisor.scheduler.past_cluster import with_future_nodes_of
from slurm_advisor.scheduler.record import preempted_runs
from slurm_advisor.scheduler.workload import Workload, workload_of

_ASSUMED = ("PriorityWeightAge", "AccountingStorageType", "bf_window")
_DEFAULT_QOS = "normal"


@dataclass(frozen=True, slots=True)
class ChangedSite:
    """Both workloads hold the same jobs."""

    subject: Subject
    today: Workload
    keys: Mapping[str, str]  # of slurm.conf, that were set
    left_out: Mapping[str, int]
    remarks: tuple[str, ...]  # on what became of the jobs


def spelled_out(workload: Workload) -> Workload:
    """Where the site gave no settings, make those that we assume its own."""
    if workload.cluster.config:
        return workload
    assumed = site_scheduler(workload)
    keys = {key: slurm_value(assumed, key) for key in _ASSUMED}
    cluster = replace(with_slurm_keys(workload.cluster, keys), scheduler=assumed)
    return replace(workload, cluster=cluster)


def reconfigured(workload: Workload, keys: Mapping[str, str]) -> Workload:
    """For keys that bear only on the scheduler, and not on what jobs may have."""
    return replace(workload, cluster=with_slurm_keys(spelled_out(workload).cluster, keys))


def changed_site(subject: Subject, overrides: Overrides) -> ChangedSite:
    site, keys = _with_new_conf(subject.cluster, overrides.conf), dict(overrides.slurm)
    if overrides.whole_line is not None:
        keys = keys_of_line(site, overrides.whole_line) | keys
    # The keys go first, so that a partition's own PreemptMode outranks the cluster's.
    keyed = with_slurm_keys(site, keys)
    site = with_node_lines(replace(keyed, config=keyed.config * bool(site.config)), overrides.nodes)
    history, site = _with_limits(subject.history, site, overrides)
    today = subject.workload
    dated = _dated_as(today, history)
    asked = change_requests(dated, subject.since_s, subject.cluster, site, overrides)
    jobs = resubmitted(dated, subject.cluster, site)
    workload = workload_of(jobs.history, site, today.since_s)
    workload = measured_since(subject.since_s, history, workload)
    # What was used before the first job, and where each job ran, are facts.
    workload = replace(
        workload,
        usage=today.usage,
        usage_s=today.usage_s,
        partition_names=history["partition"][workload.rows],
    )
    if overrides.sets_scheduler and not site.config:
        workload = reconfigured(workload, keys)
        site = replace(site, scheduler=workload.cluster.scheduler)
    ran, runs = _has(history, today), _has(history, workload)
    lost, unfit = preempted_runs(history)[0], ran & ~(runs | jobs.too_long | jobs.shut_out)
    gone = {
        "ran for longer than the new MaxTime": ran & jobs.too_long,
        "ran for longer than the new MaxWall": ran & asked.past_wall & ~jobs.too_long,
        "are no longer admitted to their partition": ran & jobs.shut_out,
        "are too large for the changed nodes or limits": unfit & ~lost,
        "are runs that ended in a requeue": unfit & lost,
    }
    common = ran & runs & ~(jobs.too_long | jobs.shut_out | asked.past_wall)
    if not common.any():
        why = max(gone, key=lambda why: gone[why].sum())
        raise InputError(f"the change leaves no job of this history to replay: they {why}")
    left_out = +Counter({why: int(rows.sum()) for why, rows in gone.items()})
    is_same = (site.nodes, site.partitions) == (subject.cluster.nodes, subject.cluster.partitions)
    changed = replace(
        subject,
        history=jobs.history,
        workload=_cut_to(workload, common),
        cluster=site,
        cluster_source="Changed. Before that: " * (not is_same) + subject.cluster_source,
        skipped=Counter(subject.skipped) + left_out,
        real_waits=False,
    )
    remarks = (
        *_of_new_nodes(subject.cluster, site, overrides),
        *asked.remarks,
        *_of_jobs(jobs, common, subject.cluster),
        *_of_losses(history, gone, ran, runs & ~lost),
    )
    remarks += tuple(
        f"With the change, {count:,} more jobs {what}."
        for what, count in (Counter(workload.adjusted) - Counter(today.adjusted)).items()
        if "may run in any" in what or "constraint" in what
    )
    return ChangedSite(changed, _cut_to(today, common), keys, left_out, remarks)


def _with_new_conf(today: Cluster, new: Cluster | None) -> Cluster:
    """What the accounting database holds is not in slurm.conf, and so stays."""
    if new is None:
        return today
    return replace(
        with_future_nodes_of(today, new),
        qos=new.qos or today.qos,
        associations=new.associations or today.associations,
        usage_s=today.usage_s,
        outages=today.outages,
        slurm_version=today.slurm_version,
    )


def _with_limits(history: History, site: Cluster, overrides: Overrides) -> tuple[History, Cluster]:
    if not overrides.limits:
        return history, site
    if not history["qos"].any() and any(line.kind == "qos" for line in overrides.limits):
        history = History(history.table.copy())
        history["qos"][:] = _DEFAULT_QOS
    owners = dict.fromkeys(zip(history["user"], history["account"], strict=True))
    for line in overrides.limits:
        site = with_limit_line(site, line, owners, set(history["qos"]))
    if not site.config and any(line.sets_a_limit for line in overrides.limits):
        site = replace(site, scheduler=replace(site.scheduler, enforces_limits=True))
    return history, site


def _dated_as(today: Workload, history: History) -> History:
    """A job that was preempted waits from its first run, even if the change ends preemption."""
    unlinked = np.ones(len(today.jobs), bool)
    unlinked[today.links["child"]] = False
    table = history.table.copy()
    table["eligible_s"][today.rows[unlinked]] = today.jobs["eligible_s"][unlinked]
    return History(table)


def _has(history: History, workload: Workload) -> Flags:
    return np.bincount(workload.rows, minlength=len(history)) > 0


def _cut_to(workload: Workload, rows: Flags) -> Workload:
    kept = rows[workload.rows]
    return workload if kept.all() else workload.with_jobs(np.flatnonzero(kept))


def _of_new_nodes(before: Cluster, after: Cluster, overrides: Overrides) -> Iterator[str]:
    old = {node.name for node in (overrides.conf or before).nodes}
    homes = {p.name: new for p in after.partitions if (new := set(p.nodes) - old)}
    if homes:
        joins = (f"{name} gains {fold(nodes)}" for name, nodes in homes.items())
        yield f"New nodes: {'; '.join(joins)}. Those that a PartitionName line names go only there."


def _of_jobs(jobs: Resubmitted, common: Flags, before: Cluster) -> Iterator[str]:
    if count := (jobs.shortened & common).sum():
        yield (
            f"{count:,} of the jobs asked for more than the new MaxTime but ran for less: they ask "
            "for MaxTime instead."
        )
    for name, offered in jobs.offered.items():
        count = (offered & common).sum()
        if all(each.name != name for each in before.partitions):
            yield (
                f"No past job names the partition {name}, so the {count:,} that it admits may run "
                "there as well as in their own. Nodes with GPUs are offered only to jobs that "
                "want GPUs."
            )
        elif count:
            yield (
                f"The partition {name} now admits {count:,} more of the jobs, which are taken to "
                "name it beside their own. Users must do so, or job_submit for them."
            )


def _of_losses(
    history: History, gone: Mapping[str, Flags], ran: Flags, runs: Flags
) -> Iterator[str]:
    cpu_s = np.maximum(0, history["run_s"]) * history["cpus"].astype(float)
    for why, rows in gone.items():
        if rows.any():
            share = cpu_s[rows].sum() / max(1, cpu_s[ran].sum())
            yield (
                f"{rows.sum():,} of the jobs, with {share:.1%} of the CPU time, {why}. They are "
                "left out both before and after, so that losing their load counts as no gain."
            )
    if count := (runs & ~ran).sum():
        yield f"{count:,} of the jobs fit only with the change, and are left out of both sides."
