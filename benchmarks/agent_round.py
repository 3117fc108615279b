"""What measured load adds to a round: asking 1,000 nodes, and filling in and classing a history.

python -m benchmarks.agent_round

The nodes are stand-ins on loopback, in this same process, so their work is in the figures.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyperf

from benchmarks.harness import sized
from slurm_advisor.advise.prediction.classes import memberships
from slurm_advisor.cluster.load import wire
from slurm_advisor.cluster.load.keys import derive
from slurm_advisor.cluster.load.monitor import LoadMonitor
from slurm_advisor.cluster.store.usage import UsageRecord, with_usage
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import Job
from tests.support.agents import Servers, on_loopback, say_nothing, snapshot_of, write_private

NODES, SILENT, RUNS, JOBS = sized((1000, 300, 100_000, 10_000), (10, 1, 500, 50))
SITE_KEY = b"k" * 32
SAMPLE = wire.Sample(busy_cpus=2, jobs=(wire.JobUsage(1, *[12345.67] * 8),) * 16)


def ask(loops: int, dead: int) -> float:
    with Servers() as servers, tempfile.TemporaryDirectory() as folder:
        ports = {f"d{number}": servers.add(say_nothing) for number in range(dead)}
        for node in (f"n{number}" for number in range(NODES - dead)):
            talk = partial(wire.answer, key=derive(SITE_KEY, node), sample=lambda _: SAMPLE)
            ports[node] = servers.add(talk)
        key_file = write_private(Path(folder, "site.key"), SITE_KEY.decode())
        monitor = LoadMonitor(on_loopback(ports, key_file=str(key_file), timeout_s=2))
        snapshot, began = snapshot_of(*ports), time.perf_counter()
        for _ in range(loops):
            assert len(monitor.read(snapshot).samples) == NODES - dead
        return time.perf_counter() - began


def measured_history(loops: int, step: str) -> float:
    amounts = np.random.default_rng(0).lognormal((5, 6, 19, 1, 13), 2, (RUNS, 5)).tolist()
    records = [UsageRecord(n, "n1", 600, 600, [*row, None]) for n, row in enumerate(amounts)]
    history = History.of(
        Run(str(n), f"u{n % 300}", 0, 0, 0, 600, raw_id=n, name="run", node_list="n1")
        for n in range(RUNS)
    )
    jobs = [Job(str(n), n, f"u{n % 400}", name="run") for n in range(JOBS)]
    work = partial(with_usage, history, records)
    if step == "class":
        work = partial(memberships, jobs, work(), snapshot_of("n1").cluster)
    began = time.perf_counter()
    for _ in range(loops):
        work()
    return time.perf_counter() - began


def main() -> None:
    runner = pyperf.Runner(
        processes=1, values=3, warmups=0, loops=1, program_args=("-m", "benchmarks.agent_round")
    )
    runner.bench_time_func(f"ask_{NODES}_agents", ask, 0)
    runner.bench_time_func(f"ask_{NODES}_agents_{SILENT}_silent", ask, SILENT)
    runner.bench_time_func(f"fill_in_{RUNS}_runs", measured_history, "fill")
    runner.bench_time_func(f"class_{JOBS}_jobs_by_{RUNS}_runs", measured_history, "class")


if __name__ == "__main__":
    main()
