from collections import Counter

import pytest

from slurm_advisor.cli.demo import demo
from slurm_advisor.model.constraint import satisfies
from slurm_advisor.model.job import JobState

SIZES = [{}, {"nodes": 8, "running": 10, "pending": 12}, {"nodes": 200, "running": 1000}]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("seed", range(4))
def test_slurm_could_be_in_this_state(seed, size):
    snapshot, history = demo(seed, **size)
    nodes = {node.name: node for node in snapshot.cluster.nodes}
    partitions = {partition.name: partition for partition in snapshot.cluster.partitions}
    cpus, memory, gpus = Counter(), Counter(), Counter()
    for job in snapshot.jobs:
        partition, asked = partitions[job.partitions[0]], job.request
        assert job.time_limit_s <= partition.max_time_s
        able = [
            nodes[name]
            for name in partition.nodes
            if satisfies(nodes[name].features, asked.constraint)
            and nodes[name].cpus * asked.nodes >= asked.cpus
        ]
        assert len(able) >= asked.nodes
        for share in job.allocation:
            assert nodes[share.node] in able
            assert job.submit_s <= job.start_s < snapshot.taken_s < job.start_s + job.time_limit_s
            cpus[share.node] += share.cpus
            memory[share.node] += share.memory_mib
            gpus[share.node] += share.gpus
    for name, node in nodes.items():
        assert cpus[name] <= node.cpus
        assert memory[name] <= node.memory_mib
        assert gpus[name] <= node.gpus
    ids = [job.raw_id for job in snapshot.jobs] + history["raw_id"].tolist()
    assert len(set(ids)) == len(ids)
    just_ended = history["start_s"] + history["run_s"] >= snapshot.taken_s - 1
    free = sum(node.cpus for node in nodes.values()) - cpus.total()
    assert free == history["cpus"][just_ended].sum() > 0


def test_sizes_are_as_asked():
    snapshot, _ = demo(nodes=50, running=250, pending=333)
    states = Counter(job.state for job in snapshot.jobs)
    assert len(snapshot.cluster.nodes) == 50
    assert states == {JobState.RUNNING: 250, JobState.PENDING: 333}


def test_the_queue_has_the_jobs_that_advice_must_respect():
    jobs = demo()[0].jobs
    assert {job.reason for job in jobs} >= {"JobHeldUser", "Dependency", "QOSMaxJobsPerUserLimit"}
    assert sum(job.qos == "trial" and job.state is JobState.RUNNING for job in jobs) == 2
    assert any(job.site_factor for job in jobs)
    assert any(job.array for job in jobs)


def test_a_seed_gives_one_cluster():
    assert demo(1)[0] == demo(1)[0] != demo(2)[0]


@pytest.mark.parametrize("size", [{"nodes": 3}, {"running": 10_000}])
def test_impossible_sizes_are_refused(size):
    with pytest.raises(ValueError, match="nodes"):
        demo(**size)
