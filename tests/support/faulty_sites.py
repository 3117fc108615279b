"""Small generated sites, sound or with one planted fault, as the files that an admin would have."""

from pathlib import Path

import numpy as np

from slurm_advisor.formats.accounting import QOS_COLUMNS
from slurm_advisor.formats.cluster_file.reader import read_clusters
from slurm_advisor.model.history import UNKNOWN, History, blank_runs
from slurm_advisor.replay.calibration.replays import replayed_waits
from tests.support.histories import MONDAY_S

# What the first change must name to be the cure.
CURES = {
    "cap": "MaxJobsPerUser",
    "partition": "PartitionName=main Nodes=",
    "window": "bf_window",
    "depth": "bf_max_job_test",
    "memory": "DefMemPerCPU",
}
_CPUS, _HOUR = 32, 3600
_CONF = """\
ClusterName=site
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
PriorityType=priority/multifactor
PriorityWeightAge=2000
PriorityWeightFairshare=10000
PriorityWeightJobSize={size_weight}
DefMemPerCPU={default_mib}
SchedulerParameters=bf_continue,bf_window={window},bf_max_job_test={depth}
NodeName=n[1-{nodes}] CPUs=32 RealMemory=128000
PartitionName=main Nodes=n[1-{main}] Default=YES MaxTime=1-0 DefaultTime=30
"""
_FIELDS = "JobID User Account Partition QOS Submit Start ElapsedRaw TimelimitRaw NCPUS NNodes"


def write_site(folder: Path, fault: str, seed: int, jobs: int = 2000) -> list[str]:
    """Return the arguments for tune. The starts are the model's. `fault` may be empty."""
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(10, 17))
    main = nodes - nodes // 4 * (fault == "partition")
    default_mib = 7000 if fault == "memory" else 4000
    window, depth = 30 if fault == "window" else 2880, 3 if fault == "depth" else 500
    # A short window harms only where wide jobs need reservations. Some sound sites have them too.
    capability = fault == "window" or (not fault and seed % 5 == 2)
    text = _CONF.format(
        size_weight=50_000 * capability,
        nodes=nodes,
        main=main,
        default_mib=default_mib,
        window=window,
        depth=depth,
    )
    if main < nodes:
        text += f"PartitionName=lab Nodes=n[{main + 1}-{nodes}] AllowAccounts=a0 MaxTime=1-0\n"
    dump, conf, qos = (folder / name for name in ("jobs.sacct", "slurm.conf", "qos.txt"))
    conf.write_text(text)
    normal = {"Name": "normal", "Priority": "0", "PreemptMode": "cluster"}
    normal["MaxJobsPU"] = "3" if fault == "cap" else "200"
    qos.write_text(
        "\n".join(map("|".join, (QOS_COLUMNS, [normal.get(c, "") for c in QOS_COLUMNS])))
    )
    runs = _submissions(rng, jobs, nodes, default_mib, capability)
    if main < nodes:
        runs["partition"][(runs["account"] == "a0") & (runs["cpus"] <= 8)] = "lab"
    waits_s = replayed_waits(runs, read_clusters([conf, qos]), None, lambda _: None)
    runs["start_s"][:] = runs["submit_s"] + waits_s
    with dump.open("w") as out:
        print(*_FIELDS.split(), "ReqMem", "MaxRSS", "State", sep="|", file=out)
        for r in runs:
            times = r.submit_s, r.start_s, r.run_s, r.limit_s // 60
            sizes = r.cpus, r.nodes, f"{r.memory_mib}M", f"{r.used_memory_mib / r.nodes:.0f}M"
            cells = r.job_id, r.user, r.account, r.partition, r.qos, *times, *sizes, r.state
            print(*cells, sep="|", file=out)
    return [str(dump), f"--cluster={conf}", f"--cluster={qos}"]


def _submissions(rng, jobs, nodes, default_mib, capability):
    """Thirty users submit bursts of like jobs by day, which use 70 to 80% of the nodes.

    On a `capability` site, most jobs are short and take three quarters of them.
    """
    table = blank_runs(jobs)
    bursts = np.repeat(np.arange(jobs), rng.choice([1, 1, 1, 1, 2, 4, 12], jobs))[:jobs]
    count = bursts[-1] + 1
    widths = rng.choice(
        [1, 2, 4, 8, 16, 32, 64, 128], count, p=np.array([4, 3, 3, 3, 2, 2, 2, 1]) / 20
    )
    table["cpus"] = np.where(np.bincount(bursts) > 2, widths.clip(max=16), widths)[bursts]
    table["nodes"] = -(-table["cpus"] // _CPUS)
    typical_s = rng.lognormal(8.3, 0.9, count).clip(120, 8 * _HOUR)[bursts]
    if capability:
        is_wide = rng.random(count) < 0.6
        table["nodes"] = np.where(is_wide[bursts], nodes * 3 // 4, 1)
        table["cpus"] = np.where(
            is_wide[bursts], _CPUS * table["nodes"], table["cpus"].clip(max=16)
        )
        typical_s = np.where(is_wide[bursts], typical_s / 30, 2 * typical_s)
    table["run_s"] = (typical_s * rng.lognormal(0, 0.2, jobs)).clip(60, 12 * _HOUR)
    table["limit_s"] = 900 * (1 + table["run_s"] * rng.uniform(1.1, 2, count)[bursts] // 900)
    asks = (rng.random(count) < 0.3)[bursts] | (table["cpus"] > 16)
    table["memory_mib"] = table["cpus"] * np.where(asks, 3000, default_mib)
    table["used_memory_mib"] = table["cpus"] * rng.uniform(1500, 3000, jobs)
    span_s = int(table["cpus"] @ table["run_s"] / (rng.uniform(0.7, 0.8) * nodes * _CPUS))
    days, within_s = np.divmod(np.sort(rng.integers(span_s, size=count)), 24 * _HOUR)
    table["submit_s"] = MONDAY_S + (24 * _HOUR * days + within_s * 2 // 3)[bursts]
    table["eligible_s"], table["start_s"], table["finished"] = table["submit_s"], UNKNOWN, True
    owners = rng.integers(30, size=count)[bursts]
    table["job_id"] = np.arange(1, jobs + 1).astype(str)
    table["user"] = np.char.add("u", owners.astype(str))
    table["account"] = np.char.add("a", (owners // 3).astype(str))
    table["partition"], table["qos"], table["state"] = "main", "normal", "COMPLETED"
    return History(table)
