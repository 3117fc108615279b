"""The generated files that the warm-ups read."""

import json
from dataclasses import replace
from pathlib import Path
from random import Random

from slurm_advisor.cli.demo import demo
from slurm_advisor.formats import snapshot_file
from slurm_advisor.model.cluster import Outage
from slurm_advisor.model.job import JobState
from slurm_advisor.model.ledger import Ledger

_TASKS = """
version = 1
tasks.a = { command = "true", run_time = "4m", output = "1G" }
tasks.b = { command = "true", run_time = "9m", output = "2G", needs = ["a"], sensitive = true }
tasks.c = { command = "true", run_time = "7m", output = "1G", needs = ["a"] }
tasks.d = { command = "true", run_time = "8m", output = "3G", needs = ["a"] }
tasks.f = { command = "true", run_time = "13m" }
tasks.g = { command = "true", run_time = "11m" }
tasks.e = { command = "true", run_time = "2m", needs = ["b", "c", "d"] }
"""
_HOSTS = {
    "bandwidth_bytes_per_s": 10**8,
    "hosts": [{"name": "a", "speed": 1.0, "trusted": True}, {"name": "b", "speed": 2.0}],
}


def write_samples(folder: Path) -> list[str]:
    """Write the files, and return the ids of pending jobs that wait for different reasons."""
    (folder / "tasks.toml").write_text(_TASKS, encoding="utf-8")
    (folder / "hosts.json").write_text(json.dumps(_HOSTS), encoding="utf-8")
    (folder / "trace.swf").write_text(_trace(), encoding="utf-8")
    (folder / "trace.sacct").write_text(_arrays(), encoding="utf-8")
    return _write_queue(folder / "queue.json")


def _trace() -> str:
    """Make an SWF history of more work than its cluster can start at once."""
    rng, lines = Random(0), ["; MaxProcs: 32"]
    for job in range(1, 81):
        run_s, cpus, user = rng.randint(60, 3000), rng.choice((1, 4, 16, 32)), rng.randint(1, 4)
        asked = f"{cpus} {run_s * rng.randint(1, 4)} -1"
        lines.append(f"{job} {job * 90} 0 {run_s} {cpus} -1 -1 {asked} 1 {user} 1 -1 1 1 -1 -1")
    return "\n".join(lines) + "\n"


def _arrays() -> str:
    """Make a sacct dump of job arrays, which SWF cannot hold, and of a job that only waited."""
    lines = ["JobID|User|Submit|Start|End|Timelimit|NCPUS|NNodes|State"]
    for job in range(60):
        submit, start, end = (
            f"2025-03-01T{minute // 60:02}:{minute % 60:02}:00"
            for minute in (job // 12, 10 * job + 5, 10 * job + 15)
        )
        name = f"{100 * (1 + job // 12)}_{job % 12}|user{job // 12}"
        lines.append(f"{name}|{submit}|{start}|{end}|01:00:00|4|1|COMPLETED")
    lines.append("900|user0|2025-03-01T00:01:00|None|2025-03-01T00:09:00|01:00:00|4|1|CANCELLED")
    return "\n".join(lines) + "\n"


def _write_queue(path: Path) -> list[str]:
    """Save the demo's queue, with a job that depends on each user's last, and an old outage."""
    snapshot, history = demo()
    waiting = [job for job in snapshot.jobs if job.state is JobState.PENDING]
    lasts = {job.user: job for job in waiting if job.reason == "Priority"}
    dependents = [
        replace(
            job,
            job_id=str(10**6 + index),
            raw_id=10**6 + index,
            eligible_s=None,
            dependency=f"afterok:{job.job_id}(unfulfilled)",
            reason="Dependency",
        )
        for index, job in enumerate(lasts.values())
    ]
    repair = Outage((snapshot.cluster.nodes[0].name,), 1000, 2000, "repair")
    cluster = replace(snapshot.cluster, outages=(repair, replace(repair, reservation="")))
    snapshot = replace(snapshot, cluster=cluster, jobs=(*snapshot.jobs, *dependents))
    snapshot_file.save(path, snapshot, history, Ledger())
    partitions = tuple(replace(each, qos="trial") for each in cluster.partitions)
    capped = replace(snapshot, cluster=replace(cluster, partitions=partitions))
    snapshot_file.save(path.with_stem("capped"), capped, history, Ledger())
    return list(
        {job.reason: job.job_id for job in (*waiting, *dependents) if job.job_id.isdigit()}.values()
    )
