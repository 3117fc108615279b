"""The model against real Slurm, on the same backlog."""

from dataclasses import replace

import numpy as np

from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.model.history import Run
from slurm_advisor.replay.slurm_model import SlurmModel
from slurm_advisor.scheduler.workload import workload_of
from tests.support.backlog import STOCK_TIMING, play

SPEED = 50
# CPUs, nodes and the share of jobs. The nodes have 4, 4, 8 and 8 CPUs.
SHAPES = [(1, 1, 0.42), (2, 1, 0.25), (4, 1, 0.18), (8, 1, 0.07), (8, 2, 0.05), (16, 4, 0.03)]


def backlog(seed, count=200):
    rng = np.random.default_rng(seed)
    for index in range(count):
        cpus, nodes, _ = SHAPES[rng.choice(len(SHAPES), p=[share for *_, share in SHAPES])]
        run_s = int(rng.choice([30, 45, 60, 90, 180]))
        limit_s = 60 * (run_s // 60 + int(rng.choice([1, 2, 5, 10])))
        memory_mib = cpus * int(rng.choice([500, 1000, 1900]))
        job = Run(str(index), "", 0, 0, run_s=run_s, limit_s=limit_s, cpus=cpus, nodes=nodes)
        yield job._replace(memory_mib=memory_mib, partition="main")


def modelled_starts_s(history, cluster, scheduler):
    workload = workload_of(history, cluster)
    starts_s = SlurmModel(workload, scheduler).run(lambda _: None).jobs["start_s"]
    return starts_s[workload.rows.argsort()]


def agreement(history, starts_s):
    """Return Spearman's correlation of the starts, and the ratio of the mean waits."""
    both = starts_s, history["start_s"]
    ranks = [np.sort(each).searchsorted([each - 0.5, each + 0.5]).sum(axis=0) for each in both]
    modelled_s, real_s = ((each - history["eligible_s"]).mean() for each in both)
    return np.corrcoef(*ranks)[0, 1], modelled_s / real_s


def test_a_backlog_starts_as_the_model_says(start_cluster):
    live = start_cluster(STOCK_TIMING, accounting=False, speed=SPEED)
    history, cluster = play(live, backlog(seed=2)), read_cluster(live.conf)
    assert len(history) == 200

    correlation, ratio = agreement(history, modelled_starts_s(history, cluster, cluster.scheduler))
    print(f"rank correlation {correlation:.3f}, modelled over real mean wait {ratio:.3f}")
    assert correlation >= 0.9
    assert 0.9 <= ratio <= 1.1

    # The backlog tells schedulers apart: a model without backfill is too far off.
    plain = replace(cluster.scheduler, backfill=False)
    assert agreement(history, modelled_starts_s(history, cluster, plain))[1] > 1.1
