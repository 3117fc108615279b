"""Partitions, limits on nodes and GPU types, as Slurm counts them."""

import random
from dataclasses import replace

import pytest

from slurm_advisor.formats.gres import counted_apart, shared_gpus
from slurm_advisor.model.cluster import (
    Association,
    Cluster,
    Limits,
    Node,
    Partition,
    Qos,
    Scheduler,
)
from slurm_advisor.model.job import JobState, NodeAllocation, Request
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.replay.policies import slurm_model
from tests.support.asking import ask, waits
from tests.support.queues import HOUR, NOW, busy_node, waiting
from tests.support.replays import job, site, starts, workload_for

NODES = (Node("n1", 4), Node("n2", 4))
MAIN = Partition("main", ("n1",))
LIMITED = Scheduler(accounting=True, enforces_limits=True)


def running(number, allocation, limit_s=600, **fields):
    job = waiting(number, limit_s=limit_s, **fields)
    return replace(job, state=JobState.RUNNING, start_s=NOW, allocation=(allocation,))


def on_nodes(nodes, *jobs, **fields):
    everything = Partition("main", tuple(node.name for node in nodes), qos=fields.pop("own", ""))
    return Snapshot(NOW, Cluster("test", nodes, (everything,), LIMITED, **fields), jobs)


@pytest.mark.parametrize(
    ("keys", "flags", "is_used"),
    [
        ({}, (), True),
        ({"max_time_s": 60}, (), False),
        ({"max_time_s": 60}, ("PartitionTimeLimit",), True),
        ({"min_nodes": 2}, (), False),
        ({"allow_accounts": ("other",)}, (), False),
        ({"allow_accounts": ("science",)}, (), True),
        ({"deny_accounts": ("optics",)}, (), False),
        ({"allow_qos": ("other",)}, (), False),
        ({"deny_qos": ("q",)}, (), False),
    ],
)
def test_a_job_is_planned_only_where_slurm_would_start_it(keys, flags, is_used):
    # Slurm may show the reason of a partition that it has dropped.
    reason = "Priority" if is_used else "PartitionConfig"
    both = waiting(1, partitions=("main", "idle"), account="optics", qos="q", reason=reason)
    snapshot = busy_node(
        both,
        replace(both, job_id="2", raw_id=2, partitions=("idle",), priority=1, reason=""),
        nodes=NODES,
        partitions=(MAIN, Partition("idle", ("n2",), **keys)),
        qos=(Qos("q", flags=flags),),
        associations=(Association("science"), Association("optics", parent="science")),
    )
    assert waits(ask(snapshot)) == ({"1": 0, "2": HOUR} if is_used else {"1": 600, "2": None})


def test_a_limit_on_nodes_counts_each_node_once():
    qos = (Qos("", per_user=Limits(nodes=1)),)
    jobs = [
        running(9, NodeAllocation("n2", 1)),
        *(waiting(number, cpus=1) for number in range(1, 6)),
    ]
    found = waits(ask(on_nodes(NODES, *jobs, qos=qos)))
    assert found == {"1": 0, "2": 0, "3": 0, "4": 600, "5": HOUR}


def test_a_replay_counts_each_node_once():
    cluster = site(4, 4, qos=[Qos("q", per_user=Limits(nodes=1))], enforces_limits=True)
    runs = [job(0, 100, qos="q") for _ in range(5)] + [job(0, 100, 4, qos="q", user="bob")]
    assert starts(cluster, *runs) == [0, 0, 0, 0, 100, 0]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("policy", ["slurm", "advisor"])
def test_nested_limits_on_nodes_are_never_passed_and_stall_nobody(seed, policy):
    rng = random.Random(seed)
    qos = [Qos("q", per_user=Limits(nodes=2), group=Limits(nodes=3))]
    runs = [
        job(rng.randrange(900), rng.randint(50, 400), cpus, nodes=nodes, user=user, qos="q")
        for user in rng.choices("abc", k=40)
        for cpus, nodes in [rng.choice([(1, 1), (3, 1), (4, 2), (6, 0), (12, 0)])]
    ]
    workload = workload_for(site(2, 4, 4, 8, 6, qos=qos, enforces_limits=True), runs)
    state = slurm_model(policy, workload, Settings()).run(print)
    assert len(workload.jobs) == state.clock["finished"][0] == len(runs)
    jobs, slots = state.jobs, state.booked.slots
    for at_s in jobs["start_s"]:
        held = {
            (jobs["user"][index], resource)
            for index in ((jobs["start_s"] <= at_s) & (state.facts["end_s"] > at_s)).nonzero()[0]
            for resource in state.booked.allocations["resource"][
                slots["first_allocation"][index] : slots["end_allocation"][index]
            ]
            if resource < 5
        }
        assert len({node for _, node in held}) <= 3
        assert all(sum(user == each for each, _ in held) <= 2 for user in range(3))


@pytest.mark.parametrize(
    ("own", "of_partition", "at_once"),
    [
        (Qos("q", per_user=Limits(jobs=2)), Qos("p", per_user=Limits(jobs=1)), 1),
        (
            Qos("q", per_user=Limits(jobs=2), flags=("OverPartQOS",)),
            Qos("p", per_user=Limits(jobs=1)),
            2,
        ),
        (Qos("q", group=Limits(cpus=50), flags=("Relative",)), Qos("p"), 4),
        (Qos("q", limit_factor=0.5), Qos("p"), 3),
    ],
)
def test_qos_flags_and_factors_change_the_limits(own, of_partition, at_once):
    jobs = [waiting(number, cpus=1, qos="q", account="lab") for number in range(1, 9)]
    lab = (Association("lab", group=Limits(cpus=6)),)
    snapshot = on_nodes(NODES, *jobs, qos=(own, of_partition), own="p", associations=lab)
    assert list(waits(ask(snapshot)).values()).count(0) == at_once


def gpu_job(number, gpus, kind=""):
    return waiting(number, request=Request(gpus=gpus, gpu_type=kind))


def gpu_node(gres, gpus, *types):
    return (Node("n1", 64, gpus=gpus, gpu_types=types, gres=counted_apart(gres)),)


def test_each_gpu_type_is_counted_apart():
    node = gpu_node("gpu:a100:2,gpu:1g.10gb:14", 16, "a100", "1g.10gb")
    holder = running(9, NodeAllocation("n1", 1, gpus=1, gres=(("gpu:a100", 1),)))
    jobs = (gpu_job(1, 8, "a100"), gpu_job(2, 8, "1g.10gb"), gpu_job(3, 2, "a100"))
    assert waits(ask(on_nodes(node, holder, *jobs))) == {"1": None, "2": 0, "3": 600}


@pytest.mark.parametrize(
    ("held", "free"),
    [
        (["shard:1", "shard:1"], 1),
        (["shard:1(1/4,0/4)", "shard:a100:1(0/4,1/4)"], 0),
        (["shard:5"], 0),
        (["shard:1(IDX:0)", "shard:(null):1(IDX:1)"], 0),
    ],
)
def test_a_gpu_with_shards_in_use_is_not_free(held, free):
    holders = [
        running(9 + at, NodeAllocation("n1", 1, 0, 0, counted_apart(gres), shared_gpus(gres)))
        for at, gres in enumerate(held)
    ]
    node = gpu_node("gpu:a100:2,shard:8", 2, "a100")
    found = waits(ask(on_nodes(node, *holders, gpu_job(1, 1), gpu_job(2, 1))))
    assert sorted(found.values()) == [0] * free + [600] * (2 - free)
