"""Two months of a small generated site, the second with advice, and what the admin knows of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slurm_advisor.formats.cluster_file.overrides import with_slurm_keys
from slurm_advisor.model.cluster import Cluster, Limits, Node, Outage, Partition, Qos, Scheduler
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.scheduler.workload import workload_of
from tests.support.histories import MONDAY_S

MONTH_S = 28 * 86_400
SINCE_S = MONDAY_S + MONTH_S
FLAWS = ("an unknown cap", "unknown outages", "wrong weights", "wrong backfill", "a wrong size")
_NODES, _CPUS, _USERS = 16, 16, 14


class AdvisedSite(NamedTuple):
    history: History  # as recorded
    known: Cluster  # what the model is told
    true_change: float  # of the second month's mean wait


def cluster_of(nodes=_NODES, fair_share=50_000):
    made = tuple(Node(f"n{at}", _CPUS) for at in range(nodes))
    partition = Partition("batch", tuple(node.name for node in made), default=True)
    site = Cluster("site", made, (partition,), Scheduler(accounting=True))
    keys = {"PriorityWeightAge": "10000", "PriorityWeightFairShare": str(fair_share)}
    site = with_slurm_keys(site, keys)
    return replace(site, scheduler=replace(site.scheduler, enforces_limits=True))


def submissions(random, jobs):
    """Users submit bursts of like jobs. Each month has a load of its own."""
    runs, weights = [], 1 / np.arange(2, 2 + _USERS)
    for first_s in (MONDAY_S, SINCE_S):
        drawn = []
        while len(drawn) < jobs:
            user = int(random.choice(_USERS, p=weights / weights.sum()))
            cpus, length = int(random.choice([1, 2, 4, 8, 16, 32, 64])), random.lognormal(0, 0.8)
            at_s, slack = first_s + int(random.integers(MONTH_S)), random.uniform(1.5, 5)
            count = 1 if cpus > _CPUS else int(random.choice([1, 1, 2, 5, 12]))
            lengths = length * random.lognormal(0, 0.4, count)
            drawn += [(at_s, user, cpus, each, max(each, slack * length)) for each in lengths]
        work = sum(cpus * length for _, _, cpus, length, _ in drawn)
        unit_s = random.uniform(0.6, 0.8) * _NODES * _CPUS * MONTH_S / work
        runs += [
            Run("", f"u{user}", at_s, at_s, run_s=60 + int(unit_s * length), cpus=cpus)._replace(
                limit_s=3600 * (2 + int(unit_s * limit / 3600)),
                account=f"a{user % 4}",
                partition="batch",
            )
            for at_s, user, cpus, length, limit in drawn
        ]
    runs.sort(key=lambda run: run.submit_s)
    return History.of(run._replace(job_id=str(at + 1)) for at, run in enumerate(runs))


def _true_and_known(flaw, random):
    site = cluster_of()
    if flaw == "an unknown cap":
        cap = Qos("cap", per_user=Limits(cpus=int(random.choice([96, 112, 128]))))
        return replace(site, qos=(cap,), partitions=(replace(site.partitions[0], qos="cap"),)), site
    if flaw == "unknown outages":
        outages = tuple(
            Outage((f"n{random.integers(_NODES)}",), at_s, at_s + int(random.exponential(129_600)))
            for at_s in (MONDAY_S + random.integers(2 * MONTH_S, size=20)).tolist()
        )
        return replace(site, outages=outages), site
    if flaw == "wrong weights":
        return site, cluster_of(fair_share=int(random.choice([0, 5000])))
    if flaw == "wrong backfill":
        scheduler = replace(site.scheduler, bf_window_s=7 * 86_400, bf_max_job_user=3)
        return replace(site, scheduler=scheduler), site
    return site, cluster_of(_NODES + int(random.choice([-1, 1]))) if flaw else site


def advised_site(seed, flaw=None, jobs=700, policy="advisor"):
    """`jobs` is of one month. With the policy `slurm`, the second has no advice either."""
    random = np.random.default_rng(seed)
    history, (site, known) = submissions(random, jobs), _true_and_known(flaw, random)
    history, true_change = replayed(history, site, SINCE_S, policy)
    return AdvisedSite(history, known, true_change)


def replayed(jobs, site, since_s, policy="advisor"):
    """Return the record of Slurm alone and then, from `since_s`, of `policy`; and its change."""
    history = jobs.where(np.sort(workload_of(jobs, site, None).rows))

    def starts_s(name, since_s):
        workload, found_s = workload_of(history, site, since_s), np.zeros(len(history), np.int64)
        found_s[workload.rows] = run_policy(name, workload, Settings(), lambda _: None).starts_s
        return found_s

    history.table["start_s"] = alone_s = starts_s("slurm", None)
    later = alone_s >= since_s
    if policy != "slurm":
        history.table["start_s"] = np.where(later, starts_s(policy, since_s), alone_s)
    recorded, alone = (
        (s - history["submit_s"])[later].sum() for s in (history["start_s"], alone_s)
    )
    return history, recorded / alone - 1
