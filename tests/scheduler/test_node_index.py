"""A search that skips by the index of nodes finds what one through all of them does."""

import numpy as np
import pytest

from slurm_advisor.model.cluster import Cluster, Node, Outage, Partition, Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import at_every_event, slurm_model
from tests.support.replays import job, workload_for

HOUR = 3600


def mixed_site(seed):
    """Unequal nodes whose weights interleave, with preemption, outages and a reservation."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    weights = pick((1,), (1, 1, 1, 2))
    nodes = tuple(
        Node(f"n{at}", cpus, 1000 * cpus, pick(0, 0, 2), (pick(*"aab"),), weight=pick(*weights))
        for at in range(pick(100, 170))
        for cpus in [pick(6, 8, 12)]
    )
    names = tuple(node.name for node in nodes)
    scheduler = Scheduler(
        accounting=True,
        weight_age=1000,
        weight_fair_share=pick(0, 10_000),
        preempt_type=pick("", "", "partition_prio"),
        preempt_mode="requeue",
    )
    partitions = (
        Partition("low", names, preempt_mode="requeue"),
        Partition("high", names[30:], tier=2, preempt_mode="requeue"),
    )
    outages = Outage(names[5:45:3], HOUR, 4 * HOUR), Outage(names[50:70], 5 * HOUR, 6 * HOUR, "r")
    runs = []
    for _ in range(500):
        count, limit_s = pick(0, 1, 1, 1, 2, 5, 17), 60 * pick(10, 45, 60, 200, 600)
        cpus = count * pick(1, 3, 4, 6) or pick(5, 40)
        request = {
            "limit_s": limit_s,
            "user": pick(*"abcdef"),
            "nodes": count,
            "memory_mib": cpus * pick(0, 300, 900),
            "gpus": pick(0, 0, 0, 1) * count * (count < 3),
            "exclusive": pick(False, False, True),
            "partition": pick("low", "low", "low", "high"),
            "constraint": pick("", "", "a"),
        }
        runs.append(
            job(int(rng.integers(4 * HOUR)), int(rng.integers(1, limit_s)), cpus, **request)
        )
    cluster = Cluster("mixed", nodes, partitions, scheduler, config=(("a", ""),), outages=outages)
    return workload_for(cluster, runs)


def schedule(name, workload, windows):
    """Replay with room for so many windows in the index. With none, it is not used."""
    model = (at_every_event if name == "easy" else slurm_model)(name, workload, Settings())
    timeline = model.state.timeline
    nodes = timeline.nodes._replace(windows=timeline.nodes.windows[:windows])
    model.state = model.state._replace(timeline=timeline._replace(nodes=nodes))
    state = model.run(lambda _: None)
    assert nodes.views["end_member"].any() == (windows != 0)
    slots = state.booked.slots
    taken = [
        state.booked.allocations["resource"][s["first_allocation"] : s["end_allocation"]].tolist()
        for s in slots
    ]
    return state.jobs["start_s"].tolist(), taken


@pytest.mark.parametrize("name", ["slurm", "easy"])
@pytest.mark.parametrize("seed", range(6))
def test_the_index_changes_no_start_and_no_node(name, seed):
    workload = mixed_site(seed)
    starts_s, taken = schedule(name, workload, 0)
    assert np.mean(starts_s - workload.jobs["eligible_s"]) > 600
    assert schedule(name, workload, None) == (starts_s, taken)
    assert schedule(name, workload, 500) == (starts_s, taken)  # views are forgotten all the time
