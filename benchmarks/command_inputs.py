"""What commands.py gives to the commands. A site's nodes and users grow with its jobs."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

import numpy as np

from benchmarks.read_sacct import clock
from slurm_advisor.cli.demo import demo
from slurm_advisor.formats import snapshot_file
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.model.cluster import Reservation
from slurm_advisor.model.history import UNKNOWN, History, blank_runs
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.replay.calibration.replays import replayed_waits
from tests.support.histories import MONDAY_S

_CPUS, _HOUR = 64, 3600
_CONF = f"""\
ClusterName=bench
AccountingStorageType=accounting_storage/slurmdbd
SelectType=select/cons_tres
PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightFairshare=10000
NodeName=a[1-{{half}}] CPUs={_CPUS} RealMemory=256000
NodeName=b[1-{{half}}] CPUs={_CPUS} RealMemory=512000
PartitionName=batch Nodes=ALL Default=YES
"""
_FIELDS = "JobID User Account Partition Submit Start ElapsedRaw TimelimitRaw NCPUS State JobName"


def history(folder, jobs, scale, load=0.8):
    """A record of 10 nodes and 100 users for each unit of `scale`, with starts from the model."""
    nodes, dump, conf = max(8, 10 * scale), folder / "jobs.sacct", folder / "slurm.conf"
    conf.write_text(_CONF.format(half=nodes // 2))
    runs = _submissions(jobs, nodes, 10 * nodes, load)
    waits_s = replayed_waits(runs, read_cluster(conf), None, lambda _: None)
    runs.table["start_s"] = runs["submit_s"] + waits_s
    _write_dump(dump, runs)
    middle = datetime.fromtimestamp(np.median(runs["submit_s"]), UTC)
    return {"trace": f"{dump} --cluster {conf}", "middle": f"{middle:%Y-%m-%dT%H:%M}"}


def _submissions(jobs, nodes, users, load):
    """Users submit bursts of like jobs, of 1 to 256 CPUs, and ask for a few times their run."""
    random, table = np.random.default_rng(0), blank_runs(jobs)
    bursts = np.repeat(np.arange(jobs), random.choice([1, 1, 1, 2, 5, 20, 100], jobs))[:jobs]
    count = bursts[-1] + 1
    owners = random.integers(users, size=count)[bursts]
    widest = np.where(np.bincount(bursts) > 5, 6, 9)
    table["cpus"] = (2 ** random.integers(widest))[bursts]
    typical_s = random.lognormal(8.3, 1, count).clip(60, 40_000)[bursts]
    table["run_s"] = 1 + typical_s * random.lognormal(0, 0.3, jobs)
    table["limit_s"] = _HOUR * (1 + np.maximum(table["run_s"], 3 * typical_s) // _HOUR)
    span_s = int(table["cpus"] @ table["run_s"] / (load * nodes * _CPUS))
    # A day's jobs come in twelve hours. With even arrivals a larger site would have no queue.
    days, within_s = np.divmod(np.sort(random.integers(span_s, size=count)), 24 * _HOUR)
    table["submit_s"] = MONDAY_S + (24 * _HOUR * days + within_s // 2)[bursts]
    table["eligible_s"], table["start_s"], table["finished"] = table["submit_s"], UNKNOWN, True
    table["job_id"] = np.arange(1, jobs + 1).astype(str)
    table["user"] = np.char.add("user", owners.astype(str))
    table["account"] = np.char.add("group", (owners // 10).astype(str))
    table["name"] = np.char.add("job", (bursts % 5).astype(str))
    table["partition"], table["state"] = "batch", "COMPLETED"
    return History(table)


def _write_dump(path, runs):
    rng = Random(0)
    with path.open("w") as out:
        print(*_FIELDS.split(), "TotalCPU", "MaxRSS", sep="|", file=out)
        for r in runs:
            used = clock(int(r.cpus * r.run_s * rng.random())), f"{rng.randint(1, 4000) * r.cpus}M"
            times = r.submit_s, r.start_s, r.run_s, r.limit_s // 60
            cells = r.job_id, r.user, r.account, r.partition, *times, r.cpus, r.state, r.name, *used
            out.write("|".join(map(str, cells)) + "\n")


def saved_queue(folder, pending, _scale):
    """A node for ten pending jobs, five running on each, and a day's maintenance ahead."""
    nodes = max(20, pending // 10)
    snapshot, past = demo(nodes=nodes, running=5 * nodes, pending=pending)
    names, now_s = tuple(node.name for node in snapshot.cluster.nodes), snapshot.taken_s
    repair = Reservation("repair", now_s + 72 * _HOUR, now_s + 96 * _HOUR, names)
    snapshot = replace(snapshot, cluster=replace(snapshot.cluster, reservations=(repair,)))
    snapshot_file.save(folder / "queue.json", snapshot, past, Ledger())
    line = sorted((j for j in snapshot.jobs if j.reason == "Priority"), key=lambda j: -j.priority)
    return {"queue": folder / "queue.json", "job": line[len(line) // 5].job_id}


def workflow(folder, tasks, _scale):
    """Each task needs up to three of the hundred before it. The hosts are 16, of four speeds."""
    rng, lines = Random(0), ["version = 1"]
    for task in range(tasks):
        earlier = range(max(0, task - 100), task)
        needs = [f"t{at}" for at in rng.sample(earlier, min(task, rng.randint(0, 3)))]
        lines.append(
            f'tasks.t{task} = {{ command = "true", run_time = "{rng.randint(1, 30)}m", '
            f'output = "{rng.randint(1, 4000)}M", needs = {json.dumps(needs)} }}'
        )
    (folder / "tasks.toml").write_text("\n".join(lines) + "\n")
    hosts = [{"name": f"h{at}", "speed": 1 + at % 4 / 2} for at in range(16)]
    (folder / "hosts.json").write_text(json.dumps({"bandwidth_bytes_per_s": 10**8, "hosts": hosts}))
    return {"tasks": folder / "tasks.toml", "hosts": folder / "hosts.json"}
