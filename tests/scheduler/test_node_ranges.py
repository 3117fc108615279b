"""Nodes that share their intervals get the jobs that they would get each alone."""

import numpy as np
import pytest

from slurm_advisor.model.cluster import Cluster, Node, Outage, Partition, Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import at_every_event, slurm_model
from tests.support.replays import job, workload_for

HOUR = 3600


def wide_site(seed):
    """Mostly equal nodes, in partitions that overlap, with outages and a reservation."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    count = (40, 100, 170)[seed % 3]
    nodes = tuple(
        Node(f"n{at}", 8, 8000 + 4000 * (at > 0.7 * count), 0, ("ab"[at // 7 % 3 > 0],), weight=w)
        for at in range(count)
        for w in [1 + (20 <= at < 27)]
    )
    names, mode = tuple(node.name for node in nodes), pick("requeue", "suspend")
    scheduler = Scheduler(preempt_type=pick("", "partition_prio"), preempt_mode=mode)
    partitions = (
        Partition("low", names[:-5], preempt_mode=mode),
        Partition("high", names[11:], tier=2, preempt_mode=mode),
    )
    outages = Outage(names[5:30:4], HOUR, 4 * HOUR), Outage(names[14:35], 5 * HOUR, 6 * HOUR, "r")
    runs = []
    for _ in range(300):
        width, limit_s = pick(0, 1, 2, 9, 12, count // 3), 60 * pick(10, 45, 60, 200)
        cpus = width * pick(2, 8, 8) - pick(0, width // 2) or pick(5, 90)
        request = {
            "limit_s": limit_s,
            "nodes": width,
            "memory_mib": cpus * pick(0, 300, 900),
            "partition": pick("low", "low", "high"),
            "constraint": pick("", "", "b"),
        }
        runs.append(
            job(int(rng.integers(4 * HOUR)), int(rng.integers(1, limit_s)), cpus, **request)
        )
    cluster = Cluster(
        "wide",
        nodes,
        partitions,
        scheduler,
        config=(("a", ""),),
        outages=outages,
        slurm_version=pick("22.05.8", "25.05.3"),
    )
    return workload_for(cluster, runs)


def schedule(name, workload, *, with_ranges):
    model = (at_every_event if name == "easy" else slurm_model)(name, workload, Settings())
    resources = model.state.timeline.resources
    resources["like_previous"] &= with_ranges
    state = model.run(lambda _: None)
    assert resources["follows"].any() == with_ranges
    nodes = state.booked.allocations["resource"]
    taken = [
        nodes[s["first_allocation"] : s["end_allocation"]].tolist() for s in state.booked.slots
    ]
    return state.jobs["start_s"].tolist(), taken


@pytest.mark.parametrize("name", ["slurm", "easy"])
@pytest.mark.parametrize("seed", range(9))
def test_ranges_change_no_start_and_no_node(name, seed):
    workload = wide_site(seed)
    starts_s, taken = schedule(name, workload, with_ranges=False)
    assert np.mean(starts_s - workload.jobs["eligible_s"]) > 600
    assert schedule(name, workload, with_ranges=True) == (starts_s, taken)
