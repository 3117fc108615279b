"""Read the queue with Slurm's own commands, and the ledger with SQLite."""

import json
import re
import sqlite3
import time
from contextlib import closing
from typing import NamedTuple

FIELDS = (
    *("JobArrayID", "JobID", "State", "UserName", "QOS", "Partition", "PriorityLong", "Nice"),
    *("SubmitTime", "RestartCnt", "TimeLimit", "NumNodes", "NodeList", "EligibleTime"),
    *("Deadline", "ReqNodes", "Reason"),
)
ENDED = ("CANCELLED", "COMPLETED", "FAILED", "PREEMPTED", "TIMEOUT", "NODE_FAIL", "DEADLINE")
NO_FACTORS = -(2**31)  # sprio's site factor for a job that was requeued after a restart


def is_ours(factor):
    return factor > 0 and factor % 100 == 61


class Partition(NamedTuple):
    up: bool
    tier: int
    max_minutes: int
    nodes: frozenset


class Job(NamedTuple):
    id: str  # 12, or 12_3 for a task
    state: str
    user: str
    qos: str
    partitions: tuple
    priority: int  # as squeue shows it, which is what Slurm goes by
    nice: int
    submit_s: int
    restarts: int
    minutes: int
    node_count: int
    nodes: frozenset  # where it runs
    factor: int | None  # None unless the job is eligible
    sums: dict  # sprio's sum of the factors, by partition
    deadline_s: int | None
    named_nodes: frozenset
    eligible_s: int | None
    reason: str

    def __str__(self):
        where = ",".join(self.partitions)
        terms = f"{self.state}, {self.qos}, {where}, {self.minutes} min, nice {self.nice}"
        return f"job {self.id} ({terms}; {self.priority}, sprio {self.sums}, factor {self.factor})"

    @property
    def is_eligible(self):
        return self.state == "PENDING" and self.factor is not None and self.priority > 0

    @property
    def lift(self):
        return self.factor if self.is_eligible and is_ours(self.factor) else 0

    @property
    def is_lent(self):
        return self.qos.endswith("_loan")

    @property
    def is_pinned(self):
        return len(self.named_nodes) >= self.node_count

    def priority_in(self, partition):
        """squeue shows only one priority of a job that has several."""
        return self.priority if len(self.partitions) == 1 else self.sums.get(partition, 0)


class View(NamedTuple):
    jobs: dict
    partitions: dict

    def usable(self, job):
        """Return the partitions in which Slurm could start the job."""
        return {
            name: partition._replace(nodes=job.named_nodes) if job.is_pinned else partition
            for name in job.partitions
            if (partition := self.partitions[name]).up
            and job.minutes <= partition.max_minutes
            and job.node_count <= len(partition.nodes)
            and job.named_nodes <= partition.nodes
        }


class LedgerRow(NamedTuple):
    submit_s: int
    restarts: int
    fingerprint: str
    due_s: int | None


def look(cluster):
    def rows(*argv):
        listing = cluster.run(*argv, "--noheader", env={"SLURM_TIME_FORMAT": "%s"}).stdout
        return [[cell.strip() for cell in line.split("|")] for line in listing.splitlines()]

    factors, sums = {}, {}
    columns = ",".join(f"{field}:0|" for field in FIELDS)
    queue = rows("squeue", "--all", "--array", "--states=all", f"--Format={columns}")
    for raw_id, partition, total, factor in rows("sprio", "--format=%i|%r|%Y|%S"):
        if int(factor) == NO_FACTORS:
            continue
        factors[raw_id] = int(factor)
        sums.setdefault(raw_id, {})[partition] = int(total)
    jobs = [_job(row, factors.get(row[1]), sums.get(row[1], {})) for row in queue]
    partitions = {
        name: Partition(state == "up", int(tier), _minutes(limit), _nodes(nodes))
        for name, state, tier, limit, nodes in rows("sinfo", "--all", "--format=%R|%a|%p|%l|%N")
    }
    return View({job.id: job for job in jobs}, partitions)


def read_ledger(state_dir):
    path = state_dir / "state.sqlite"
    if not path.exists():
        return {}
    # Not read-only, which could not roll back the transaction of a killed writer.
    with closing(sqlite3.connect(path, timeout=60)) as database:
        rows = database.execute("SELECT job_id, submit_s, restarts, entry FROM ledger").fetchall()
    ledger = {}
    for job_id, submit_s, restarts, text in rows:
        entry = json.loads(text)
        ledger[job_id] = LedgerRow(submit_s, restarts, entry.get("fingerprint"), entry.get("due_s"))
    return ledger


def _job(row, factor, sums):
    job_id, _, state, user, qos, partitions, *numbers = row[:-8]
    limit, node_count, nodes, eligible, deadline, named, reason, _ = row[-8:]
    # Under ACCRUE_ALWAYS, sprio also shows jobs that wait for their begin time.
    factor = factor if eligible.isdigit() and int(eligible) <= time.time() else None
    return Job(
        *(job_id, state, user, qos, tuple(partitions.split(",")), *map(int, numbers)),
        *(_minutes(limit), int(node_count.partition("-")[0]), _nodes(nodes), factor, sums),
        *(int(deadline) if deadline.isdigit() else None, _nodes(named)),
        *(int(eligible) if eligible.isdigit() else None, reason),
    )


def _minutes(limit):
    days, _, clock = limit.rpartition("-")
    hours, minutes, _ = ["0", *clock.split(":")][-3:]
    return (int(days or 0) * 24 + int(hours)) * 60 + int(minutes)


def _nodes(host_list):
    """Return the numbers in a list such as n[1,3-4]."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", host_list)
    return frozenset(n for first, last in spans for n in range(int(first), int(last or first) + 1))
