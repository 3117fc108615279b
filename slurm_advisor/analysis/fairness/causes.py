"""Why the jobs of a period waited, and at which limits each owner stood."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import Names, PeriodRuns, alike
from slurm_advisor.compiled import Floats
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.formats.history.machines import pool
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.replay.waiting.account import Waiting, WaitSpans, account_for
from slurm_advisor.replay.waiting.record import RecordedCluster
from slurm_advisor.scheduler.past_cluster import throughout, with_future_nodes


class AtLimits(NamedTuple):
    """By owner. The seconds are NaN where the site's limits are not known."""

    own_s: Floats
    shared_s: Floats
    chief: list[str]  # the limit at which they stood longest


def waiting_of(jobs: PeriodRuns, whole: History, cluster: Cluster) -> Waiting:
    """The `whole` history shows the nodes where the cluster names none, as it does to `replay`."""
    if not (cluster.nodes and cluster.partitions):
        seen = infer_cluster(whole)[0] if (whole["run_s"] != UNKNOWN).any() else pool("", 1)
        scheduler = replace(cluster.scheduler, schedules_memory=seen.scheduler.schedules_memory)
        cluster = replace(
            cluster, nodes=seen.nodes, partitions=seen.partitions, scheduler=scheduler
        )
    cluster = throughout(jobs.history, with_future_nodes(whole, cluster)[0], jobs.until_s)
    rows = np.arange(len(jobs.history))
    waits = WaitSpans(rows, jobs.eligible_s.clip(jobs.since_s), jobs.left_s, jobs.tasks)
    return account_for(jobs.history, RecordedCluster(jobs.history, cluster), waits)


def at_limits(jobs: PeriodRuns, owners: Names, waiting: Waiting, cluster: Cluster) -> AtLimits:
    count, looks, limits = len(owners.names), waiting.looks, waiting.recorded.limits
    stopped = (looks["counter"] >= 0) & jobs.chosen[looks["row"]]
    whose, stood_s = owners.of_job[looks["row"][stopped]], waiting.waited_s[stopped]
    counters, places = np.unique(looks["counter"][stopped], return_inverse=True)
    met = [limits[counter] for counter in counters.tolist()]
    is_own = np.array([limit.is_own for limit in met], bool)[places]
    own_s, shared_s = (
        np.bincount(whose, stood_s * kind, count).astype(float) for kind in (is_own, ~is_own)
    )
    # Of the kind, own or shared, at which the owner stood longer. Limits that read alike are one.
    of_kind, texts = is_own == (own_s >= shared_s)[whose], Names.of(np.array([m.text for m in met]))
    whose, named, chief = whose[of_kind], texts.of_job[places[of_kind]], [""] * count
    firsts, pairs = alike(whose, named)
    for at in firsts[np.bincount(pairs, stood_s[of_kind]).argsort(kind="stable")].tolist():
        chief[whose[at]] = texts.names[named[at]]
    is_unenforced = bool(cluster.config) and not cluster.scheduler.enforces_limits
    if not (cluster.qos or cluster.associations or is_unenforced):  # only throttles show
        own_s[own_s == 0] = shared_s[:] = np.nan
    return AtLimits(own_s, shared_s, chief)
