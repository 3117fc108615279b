"""Public traces and configurations, against the figures that come with them."""

import pytest

from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.constraint import is_per_node, satisfies
from slurm_advisor.model.history import UNKNOWN


@pytest.mark.parametrize(
    ("name", "jobs", "nodes", "cpus", "overruns"),
    [
        ("wagap-2013", 17_900, 68, 2176, 702),
        ("hpc2n-sample", 3170, 120, 240, 320),
        ("kth-sp2", 28_489, 1, 100, 475),
        ("ctc-sp2-easy-simulated", 77_199, 1, 338, 0),
        ("ricc-2010", 447_794, 1, 8192, 7092),
    ],
)
def test_swf(shared_data, name, jobs, nodes, cpus, overruns):
    trace = read_trace(shared_data / "swf" / f"{name}.swf.gz")
    history, machines = trace.history, trace.cluster.nodes
    assert (len(history), len(machines), sum(node.cpus for node in machines)) == (jobs, nodes, cpus)
    limit = history["limit_s"]
    assert ((history["run_s"] > limit) & (limit != UNKNOWN)).sum() == overruns
    assert (history["submit_s"][1:] >= history["submit_s"][:-1]).all()


@pytest.mark.parametrize(
    ("name", "jobs", "with_gpus", "unfinished"),
    [
        ("mason-2017-usage-converted.sacct.gz", 16_221, 0, 0),
        ("fox-2025-05-03-usage.sacct.gz", 294, 84, 0),
        ("sonar-2024-finished.sacct", 29, 16, 0),
        ("sonar-2025-gpu.sacct", 122, 65, 63),
        ("xdmod-pozidriv.sacct.gz", 11_704, 0, 0),
        ("xdmod-phillips.sacct.gz", 4285, 2, 0),
        ("ubccr-all-fields-multiline.sacct", 1, 0, 0),  # and one of another cluster
        ("../rest/25.11/accounting-job-gpus-completed.json", 1, 0, 0),
    ],
)
def test_sacct_reads_and_fits_its_inferred_cluster(shared_data, name, jobs, with_gpus, unfinished):
    trace = read_trace(shared_data / "sacct" / name)
    history = trace.history
    assert len(history) == jobs
    assert ((history["gpus"] > 0).sum(), (~history["finished"]).sum()) == (with_gpus, unfinished)
    assert set(trace.skipped) <= {"repeats another row", "a job of another cluster"}

    cluster, _ = infer_cluster(history)
    nodes = {node.name: node for node in cluster.nodes}
    members = {part.name: [nodes[name] for name in part.nodes] for part in cluster.partitions}
    for run in history.where(history["run_s"] != UNKNOWN):
        fitting = [
            node
            for node in members[run.partition]
            if node.cpus * run.nodes >= run.cpus
            and node.memory_mib * run.nodes >= run.memory_mib
            and node.gpus * run.nodes >= run.gpus
            and (not is_per_node(run.constraint) or satisfies(node.features, run.constraint))
        ]
        assert len(fitting) >= run.nodes > 0, run


def test_mason_is_18_nodes_of_32_cpus_and_half_a_terabyte(shared_data):
    trace = read_trace(shared_data / "sacct" / "mason-2017-usage-converted.sacct.gz")
    cluster, _ = infer_cluster(trace.history)
    assert [node.cpus for node in cluster.nodes] == [32] * 18
    assert all(500 * 1024 <= node.memory_mib <= 512 * 1024 for node in cluster.nodes)
    assert "2017-11-05" in trace.notes[0]


def test_slurm_conf(shared_data):
    simulated = read_cluster(shared_data / "conf" / "ubhpc-sim" / "slurm.conf").nodes
    assert len(simulated) == 217
    assert (sum(node.cpus for node in simulated), sum(node.gpus for node in simulated)) == (
        7968,
        20,
    )
    real = read_cluster(shared_data / "conf" / "ubhpc-production" / "slurm.conf")
    assert (len(real.nodes), len(real.partitions), len(real.licenses)) == (974, 4, 6)
    assert real.scheduler.preempt_type == "partition_prio"
