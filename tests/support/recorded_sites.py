"""Histories of a generated site with known rules, with starts from our model of Slurm."""

from dataclasses import replace

import numpy as np

from slurm_advisor.formats.cluster_file.overrides import with_slurm_keys
from slurm_advisor.model.cluster import (
    Association,
    Cluster,
    Limits,
    Node,
    Partition,
    Qos,
    Scheduler,
)
from slurm_advisor.model.history import History, Run
from slurm_advisor.replay.calibration.caps import Cap
from slurm_advisor.replay.calibration.replays import replayed_waits
from tests.support.histories import MONDAY_S

_USERS = 24
_CPU_NODES, _GPU_NODES = 16, 4


def bare_site(scale=1):
    """Nodes and partitions, as a slurm.conf that says nothing else would give them."""
    cpu = [Node(f"c{n}", 32, 128_000) for n in range(_CPU_NODES * scale)]
    gpu = [Node(f"g{n}", 32, 256_000, 4) for n in range(_GPU_NODES * scale)]
    partitions = (
        Partition("batch", tuple(node.name for node in cpu), default=True),
        Partition("gpu", tuple(node.name for node in gpu)),
    )
    return Cluster("site", (*cpu, *gpu), partitions, Scheduler(accounting=True))


def true_site(fair_share=0, scale=1, **rules):
    keys = {"PriorityWeightAge": "10000", "PriorityWeightFairShare": str(fair_share)}
    site = with_slurm_keys(bare_site(scale), keys)
    return replace(site, scheduler=replace(site.scheduler, enforces_limits=True), **rules)


def submissions(seed, jobs=2500, load=0.8, scale=1):
    """Users submit bursts of like jobs, some as arrays. Odd sizes leave nodes partly idle."""
    random, runs = np.random.default_rng(seed), []
    weights = 1 / np.arange(2, 2 + _USERS * scale)
    while len(runs) < jobs:
        user = int(random.choice(len(weights), p=weights / weights.sum()))
        shape, typical_s = _shape(random), random.lognormal(8.3, 0.7)
        count = 1 if shape["nodes"] > 1 else int(random.choice([1, 2, 5, 20, 60]))
        at, first, is_array = random.random(), len(runs) + 1, random.random() < 0.3
        who = {"account": f"a{user % 6}", "qos": "long" if typical_s > 7000 else "normal"}
        for task, run_s in enumerate((60 + typical_s * random.lognormal(0, 0.4, count)).tolist()):
            job_id = f"{first}_{task}" if is_array else str(first + task)
            times = {
                "run_s": int(run_s),
                "limit_s": 3600 * int(1 + max(run_s, 3 * typical_s) / 3600),
            }
            runs.append((at, Run(job_id, f"u{user}", 0, 0, **times, **shape, **who)))
    work_s = sum(run.cpus * run.run_s for _, run in runs if not run.gpus)
    span_s = work_s / (load * 32 * _CPU_NODES * scale)
    timed = ((MONDAY_S + int(at * span_s), run) for at, run in sorted(runs, key=lambda r: r[0]))
    return History.of(run._replace(submit_s=at_s, eligible_s=at_s) for at_s, run in timed)


def _shape(random):
    if random.random() < 0.2:
        gpus = int(random.choice([1, 1, 2, 3]))
        return {"partition": "gpu", "nodes": 1, "gpus": gpus, "cpus": int(random.choice([2, 8]))}
    cpus = int(random.choice([1, 2, 4, 8, 12, 20, 32, 64, 96]))
    memory_mib = cpus * int(random.choice([1000, 2000, 4000, 6000 if cpus < 32 else 4000]))
    nodes = max(1, cpus // 32)
    return {"partition": "batch", "nodes": nodes, "cpus": cpus, "memory_mib": memory_mib}


def recorded(history, site):
    waits_s = replayed_waits(history, site, None, lambda _: None)
    table = history.table.copy()
    table["start_s"] = table["eligible_s"] + waits_s
    return History(table[waits_s >= 0])


def _with_partition_qos(limits, *names, scope="per_user"):
    site = true_site(qos=(Qos("cap", **{scope: limits}),))
    partitions = (replace(p, qos="cap") if p.name in names else p for p in site.partitions)
    return replace(site, partitions=tuple(partitions))


CAPPED = {  # sites with one cap each
    Cap("user", "", "", "", "jobs", 10): _with_partition_qos(Limits(jobs=10), "batch", "gpu"),
    Cap("user", "", "partition", "gpu", "gpus", 6): _with_partition_qos(Limits(gpus=6), "gpu"),
    Cap("account", "", "partition", "batch", "cpus", 160): _with_partition_qos(
        Limits(cpus=160), "batch", scope="per_account"
    ),
    Cap("", "", "qos", "long", "cpus", 128): true_site(qos=(Qos("long", group=Limits(cpus=128)),)),
    Cap("account", "a0", "", "", "cpus", 96): true_site(
        associations=(Association("a0", group=Limits(cpus=96)),)
    ),
}
