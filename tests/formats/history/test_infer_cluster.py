import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.model.history import WHOLE_MEMORY, History, Run


def job(start_s, run_s, cpus, node_list="", **more):
    return Run("1", "ann", 0, 0, start_s, run_s, cpus=cpus, node_list=node_list, **more)


def infer(*runs):
    return infer_cluster(History.of(runs))


def test_a_pool_is_as_large_as_the_peak():
    cluster, sentence = infer(job(0, 100, 4), job(50, 100, 3, gpus=1), job(150, 10, 6))
    assert [(node.cpus, node.gpus, node.pool) for node in cluster.nodes] == [(7, 1, True)]
    assert "one pool of 7 CPUs and 1 GPU" in sentence


def test_nodes_are_sized_by_their_load_and_lie_where_their_jobs_ran():
    cluster, _ = infer(
        job(0, 100, 3, "n1", partition="cpu", memory_mib=10),
        job(0, 100, 5, "n1", partition="cpu", memory_mib=20),
        job(100, 100, 8, "n[1-2]", partition="cpu"),
        job(200, 100, 2, "n2", partition="gpu", gpus=2, constraint="a100"),
    )
    assert [(n.name, n.cpus, n.memory_mib, n.gpus, n.features) for n in cluster.nodes] == [
        ("n1", 8, 30, 0, ()),
        ("n2", 4, 0, 2, ("a100",)),
    ]
    assert [(p.name, p.nodes, p.default) for p in cluster.partitions] == [
        ("cpu", ("n1", "n2"), True),
        ("gpu", ("n2",), False),
    ]


def test_a_brief_overlap_does_not_double_a_node():
    cluster, _ = infer(job(0, 10**6, 8, "n1"), job(10**6 - 60, 10**6, 8, "n1"))
    assert cluster.nodes[0].cpus == 8


@pytest.mark.parametrize(("cpus", "pooled"), [(4, False), (5, True)])
def test_a_job_on_unknown_nodes_must_fit_too(cpus, pooled):
    placed = [job(start, 10, 4, "n1") for start in range(0, 200, 10)]
    cluster, _ = infer(*placed, job(300, 10, cpus, "n[1-1000000000]", nodes=1))
    assert [(node.cpus, node.pool) for node in cluster.nodes] == [(cpus, pooled)]


def test_memory_is_not_scheduled_where_every_job_shows_all_of_it():
    cluster, _ = infer(*[job(0, 10, 1, "n1", memory_mib=WHOLE_MEMORY)] * 2)
    assert not cluster.scheduler.schedules_memory


def test_nothing_is_inferred_from_jobs_that_never_ran():
    with pytest.raises(InputError, match="no job"):
        infer(Run("1", "ann", 0, 0))
