"""Run `impact` on a million jobs, from the dump to the page.

    python -m benchmarks.impact

The record is of a generated site of 2,000 users that is 80% busy, with starts from the model. Its
first two weeks count as unadvised. Making it takes as long as one run.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from multiprocessing import Process
from pathlib import Path

import numpy as np
import pyperf

from benchmarks.read_sacct import pass_folder
from slurm_advisor.formats.cluster_file import read_cluster
from slurm_advisor.model.history import UNKNOWN, History, blank_runs
from slurm_advisor.replay.calibration.replays import replayed_waits
from tests.support.histories import MONDAY_S, write_dump

JOBS, USERS, NODES, CPUS, LOAD = 1_000_000, 2000, 200, 64, 0.8
CONF = f"""\
ClusterName=million
AccountingStorageType=accounting_storage/slurmdbd
SelectType=select/cons_tres
PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightFairshare=10000
NodeName=n[1-{NODES}] CPUs={CPUS} RealMemory=256000
PartitionName=batch Nodes=ALL Default=YES
"""
SINCE = datetime.fromtimestamp(MONDAY_S + 14 * 86_400, UTC)


def submissions():
    """Users submit bursts of like jobs, of 1 to 256 CPUs, and ask for a few times their run."""
    random, table = np.random.default_rng(0), blank_runs(JOBS)
    bursts = np.repeat(np.arange(JOBS), random.choice([1, 1, 1, 2, 5, 20, 100], JOBS))[:JOBS]
    count = bursts[-1] + 1
    users = random.integers(USERS, size=count)[bursts]
    widest = np.where(np.bincount(bursts) > 5, 6, 9)
    table["cpus"] = (2 ** random.integers(widest))[bursts]
    typical_s = random.lognormal(8.3, 1, count).clip(60, 40_000)[bursts]
    table["run_s"] = 1 + typical_s * random.lognormal(0, 0.3, JOBS)
    table["limit_s"] = 3600 * (1 + np.maximum(table["run_s"], 3 * typical_s) // 3600)
    span_s = int(table["cpus"] @ table["run_s"] / (LOAD * NODES * CPUS))
    table["submit_s"] = MONDAY_S + np.sort(random.integers(span_s, size=count))[bursts]
    table["eligible_s"], table["start_s"], table["finished"] = table["submit_s"], UNKNOWN, True
    table["job_id"] = np.arange(1, JOBS + 1).astype(str)
    table["user"] = np.char.add("user", users.astype(str))
    table["account"] = np.char.add("group", (users % 200).astype(str))
    table["partition"], table["state"], table["name"] = "batch", "COMPLETED", "job"
    return History(table)


def make_record(folder):
    (folder / "slurm.conf").write_text(CONF)
    history = submissions()
    waits_s = replayed_waits(history, read_cluster(folder / "slurm.conf"), None, lambda _: None)
    history.table["start_s"] = history["submit_s"] + waits_s
    write_dump(folder / "jobs.sacct", history)
    days = np.ptp(history["submit_s"]) / 86_400
    print(f"{days:.0f} days, with a mean wait of {waits_s.mean():,.0f} s", file=sys.stderr)


def impact(folder):
    inputs = folder / "jobs.sacct", "--cluster", folder / "slurm.conf", f"--since={SINCE:%Y-%m-%d}"
    page = folder / "impact.html"
    subprocess.run(
        [sys.executable, "-m", "slurm_advisor", "impact", *inputs, "-o", page], check=True
    )
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s, peak_gb = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9
    print(f"CPU {cpu_s:.1f} s, peak {peak_gb:.2f} GB", file=sys.stderr)


def main():
    runner = pyperf.Runner(
        processes=3,
        values=1,
        warmups=0,
        loops=1,
        add_cmdline_args=pass_folder,
        program_args=("-m", "benchmarks.impact"),
    )
    runner.argparser.add_argument("--folder", help=argparse.SUPPRESS)
    arguments = runner.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.folder = arguments.folder or scratch
        folder = Path(arguments.folder)
        if not (folder / "jobs.sacct").exists():
            maker = Process(target=make_record, args=[folder])  # so that its memory is given back
            maker.start()
            maker.join()
        runner.bench_func("impact_million_jobs", impact, folder)


if __name__ == "__main__":
    main()
