"""Generated sites for the benchmarks of speed, as the files that an admin would have."""

from pathlib import Path

import numpy as np

_FIRST_S, DAY_S = 1_735_689_600, 86_400
_FIELDS = "JobID User Account Partition Submit Start End ElapsedRaw TimelimitRaw NCPUS NNodes"
_CONF = """\
ClusterName={name}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
PriorityType=priority/multifactor
PriorityWeightAge=10000
PriorityWeightFairshare={fair_share}
AccountingStorageType=accounting_storage/slurmdbd
SchedulerParameters=bf_window=2880
NodeName=n[1-{nodes}] CPUs={cpus} RealMemory={memory_mib}
PartitionName=all Nodes=ALL Default=YES MaxTime=2-0
"""


def large_site(folder: Path, nodes: int, jobs: int, days: float, seed: int = 0):
    """Jobs mostly of 1 to 8 CPUs, of 500 users under fair-share, and more work than nodes.

    The first hour brings a backlog of twelve jobs a node, which then grows.
    """
    rng, node_cpus = np.random.default_rng(seed), 32
    parts = [0.38, 0.15, 0.21, 0.21, 0.03, 0.015, 0.004, 0.001]
    cpus = rng.choice([1, 2, 4, 8, 16, 32, 64, 128], jobs, p=parts)
    weights = 1 / np.arange(5, 505)
    users = rng.choice(500, jobs, p=weights / weights.sum())
    runs_s = np.exp(rng.normal(0, 0.7, 500)[users] + rng.normal(0, 0.9, jobs))
    work_s = 1.25 * nodes * node_cpus * days * DAY_S * jobs / (jobs - 12 * nodes)
    for _ in range(5):  # the partition's limit cuts the longest
        runs_s = (runs_s * work_s / (runs_s * cpus).sum()).clip(30, 2 * DAY_S)
    minutes = 60 * np.ceil(runs_s * rng.uniform(1, 4, jobs) / 3600).clip(max=48)
    times_s = rng.uniform(0, days * DAY_S, jobs)
    times_s[: 12 * nodes] = rng.uniform(0, 3600, 12 * nodes)
    times_s.sort()
    memory_mib = cpus * rng.choice([1000, 2000, 4000, 6000], jobs, p=[0.3, 0.3, 0.3, 0.1])
    memory_mib = np.where(cpus >= node_cpus, 2000 * cpus, memory_mib)
    columns = users, times_s, runs_s, minutes, cpus, -(-cpus // node_cpus), memory_mib
    return _written(folder, f"large{jobs}", columns, nodes, node_cpus, 100_000)


def wide_site(folder: Path, jobs: int, seed: int = 0):
    """Jobs of up to 500 whole nodes on 5,000, of 40 users, by age, at a load of 0.95."""
    rng, nodes, node_cpus = np.random.default_rng(seed), 5000, 64
    sizes = np.geomspace(1, 500, 10_000).round().astype(int)[rng.integers(10_000, size=jobs)]
    runs_s = np.exp(rng.uniform(np.log(600), np.log(36_000), jobs)).astype(int)
    minutes = 15 * np.ceil(runs_s * rng.uniform(1, 4, jobs) / 900)
    times_s = rng.exponential((sizes * runs_s).mean() / nodes / 0.95, jobs).cumsum()
    users, cpus = rng.integers(40, size=jobs), node_cpus * sizes
    columns = users, times_s, runs_s, minutes, cpus, sizes, 1000 * cpus
    return _written(folder, f"wide{jobs}", columns, nodes, node_cpus, 0)


def _written(folder, name, columns, nodes, cpus, fair_share):
    """Return the paths of a dump and of its slurm.conf. In the dump no job has waited."""
    dump, conf = folder / f"{name}.sacct", folder / f"{name}.conf"
    site = {"nodes": nodes, "cpus": cpus, "memory_mib": 4000 * cpus, "fair_share": fair_share}
    conf.write_text(_CONF.format(name=name, **site))
    rows = np.array(columns, np.int64).T.tolist()
    with dump.open("w") as out:
        print(*_FIELDS.split(), "ReqMem", "State", sep="|", file=out)
        for number, (user, at_s, run_s, minutes, cpus, count, memory_mib) in enumerate(rows, 1):
            at_s += _FIRST_S
            owner, times = f"u{user}|a{user % 25}|all", f"{at_s}|{at_s}|{at_s + run_s}|{run_s}"
            out.write(
                f"{number}|{owner}|{times}|{minutes}|{cpus}|{count}|{memory_mib}M|COMPLETED\n"
            )
    return dump, conf
