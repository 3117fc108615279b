"""Small clusters and queues: written out, or drawn at random."""

import random
from dataclasses import replace

from slurm_advisor.model.cluster import (
    Cluster,
    License,
    Limits,
    Node,
    Partition,
    Qos,
    Reservation,
    Scheduler,
)
from slurm_advisor.model.job import Job, JobState, NodeAllocation, Request
from slurm_advisor.model.snapshot import Snapshot
from tests.support.reference_planner import Reference

NOW = 1_700_000_000
HOUR = 3600


def waiting(number, user="ann", cpus=4, limit_s=HOUR, **fields):
    """A pending job. Lower numbers come first in Slurm's order."""
    defaults = {
        "request": Request(cpus=cpus),
        "partitions": ("main",),
        "priority": 10_000 - number,
        "submit_s": NOW - 100,
        "eligible_s": NOW - 100,
        "time_limit_s": limit_s,
    }
    return Job(**{"job_id": str(number), "raw_id": number, "user": user, **defaults, **fields})


def busy_node(*pending, **cluster_fields):
    """One node of four CPUs, full for another ten minutes."""
    fields = {"nodes": (Node("n1", 4),), "partitions": (Partition("main", ("n1",)),)}
    running = replace(
        waiting(999_999, "zed", limit_s=600),
        state=JobState.RUNNING,
        start_s=NOW,
        allocation=(NodeAllocation("n1", 4),),
    )
    return Snapshot(NOW, Cluster("test", **fields | cluster_fields), (running, *pending))


def random_snapshot(seed, pending, times=1):
    """The nodes, and the jobs that run, are `times` as many."""
    rng = random.Random(seed)
    cluster = _random_cluster(rng, times)
    running = []
    for number in range(1000, 1000 + times * rng.randint(2, 10)):
        job = _random_job(rng, number)
        start_s, shares = Reference(Snapshot(NOW, cluster, tuple(running))).earliest(job)
        if start_s == NOW:
            allocation = tuple(NodeAllocation(*share) for share in shares)
            started_s = NOW - rng.randrange(job.time_limit_s)
            job = replace(job, state=JobState.RUNNING, start_s=started_s, allocation=allocation)
            running.append(job)
    jobs = [_random_job(rng, number) for number in range(1, pending + 1)]
    return Snapshot(NOW, cluster, (*running, *jobs))


def _random_cluster(rng, times):
    nodes = tuple(
        Node(
            f"n{index}",
            cpus=rng.choice([4, 4, 8]),
            memory_mib=rng.choice([8000, 16_000]),
            gpus=rng.choice([0, 0, 2]),
            features=tuple(rng.sample("abc", 2)),
            weight=rng.choice([1, 1, 5]),
            usable=rng.random() > 0.05,
        )
        for index in range(times * rng.randint(2, 5))
    )
    names = tuple(node.name for node in nodes)
    start_s = NOW + rng.randint(-HOUR, 3 * HOUR)
    return Cluster(
        "random",
        nodes,
        (Partition("main", names), Partition("rear", names[1:])),
        Scheduler(enforces_limits=True),
        qos=(Qos("normal"), Qos("capped", per_user=Limits(jobs=2), group=Limits(cpus=12))),
        licenses=(License("solver", 3),),
        reservations=(Reservation("repair", start_s, start_s + 2 * HOUR, names[:1]),)[
            : rng.randint(0, 1)
        ],
    )


def _random_job(rng, number):
    nodes, spreads = rng.choice([(1, False), (1, False), (2, False), (3, False), (1, True)])
    request = Request(
        cpus=rng.randint(2, 12) if spreads else nodes * rng.choice([1, 2, 3, 4]),
        nodes=nodes,
        spreads=spreads,
        gpus=0 if spreads else nodes * (rng.random() < 0.1),
        exclusive=rng.random() < 0.1,
        constraint=rng.choice(["", "", "", "", "a", "a|b", "a&b"]),
        excluded_nodes=("n0",) * (rng.random() < 0.1),
        licenses=(("solver", 2),) * (rng.random() < 0.15),
        **rng.choice(
            [{}, {"memory_per_node_mib": 5000}, {"memory_per_cpu_mib": 1900}] * 3
            + [{"whole_memory": True}]
        ),
    )
    return waiting(
        number,
        user=rng.choice(["ann", "bob", "cy"]),
        limit_s=60 * rng.choice([5, 20, 45, 60, 130, 240, 600]),
        request=request,
        qos=rng.choice(["normal", "normal", "capped"]),
        partitions=rng.choice([("main",), ("main",), ("rear",)]),
        eligible_s=NOW - rng.randrange(5 * HOUR),
        fair_share=rng.random(),
    )
