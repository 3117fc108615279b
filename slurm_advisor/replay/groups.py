"""Mean waits by partition, by account, and with and without GPUs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.model.codes import codes_of
from slurm_advisor.scheduler.tables import GPUS, SHARDS
from slurm_advisor.scheduler.workload import Workload


class Group(NamedTuple):
    jobs: int
    mean_wait_s: float


Groups = dict[str, dict[str, Group]]  # by partition, account or gpu; then by name


def grouped(workload: Workload, chosen: Ints, waits_s: Ints) -> Groups:
    """Group the waits of some of the workload's jobs. The largest groups come first."""
    jobs = workload.jobs
    accounts = np.array([account for _, account in workload.users], object)
    has_gpus = jobs["per_node"][:, [GPUS, SHARDS]].any(axis=1)
    return {
        "partition": _by_name(workload.partition_names[chosen], waits_s),
        "account": _by_name(accounts[jobs["user"][chosen]], waits_s),
        "gpu": _by_name(np.array(["cpu", "gpu"], object)[1 * has_gpus[chosen]], waits_s),
    }


def _by_name(labels: Iterable[str], waits_s: Ints) -> dict[str, Group]:
    codes, names = codes_of(labels)
    counts = np.bincount(codes)
    groups = map(Group, counts.tolist(), (np.bincount(codes, waits_s) / counts).tolist())
    pairs = zip(names, groups, strict=True)
    return dict(sorted(pairs, key=lambda pair: (-pair[1].jobs, pair[0])))
