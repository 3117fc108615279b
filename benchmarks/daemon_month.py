"""The daemon's memory and state over a simulated month, in apply mode.

    python -m benchmarks.daemon_month [--days N]

A toy site stands in for Slurm, since no test cluster runs a month: one-node jobs start by priority
as nodes come free. The history fills for `history_days`, and the month begins after that.
"""

import argparse
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random
from unittest import mock

import psutil
from slurm_advisord import service

from benchmarks.harness import exit_status
from slurm_advisor.cluster.slurm.backfill import BackfillPass
from slurm_advisor.cluster.store.database import DATABASE_NAME
from slurm_advisor.cluster.store.status import load_status
from slurm_advisor.model.cluster import Cluster, Node, Partition, Scheduler
from slurm_advisor.model.daemon_settings import DaemonSettings
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import JobState, NodeAllocation
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from tests.support.queues import HOUR, NOW, waiting

NODES, USERS, STEP_S, DAY_S = 64, 100, 1800, 86_400
MOST_GROWTH_MIB, MOST_SHADOW_GROWTH = 10, 2


class ToySite:
    """A day's jobs come in its first eight hours, so a queue forms and clears every day."""

    def __init__(self):
        names = tuple(f"n{number}" for number in range(NODES))
        self._cluster = Cluster(
            "toy",
            tuple(Node(name, 4) for name in names),
            (Partition("main", names),),
            Scheduler(accounting=True, weight_age=1000),
        )
        self._rng, self.now_s, self.submitted = Random(0), NOW, 0
        self._jobs, self._runs_s, self._ended = {}, {}, []

    def step(self):
        self.now_s += STEP_S
        for job in list(self._jobs.values()):
            if job.allocation and job.start_s + self._runs_s[job.job_id] <= self.now_s:
                self._end(job)
        busy = {job.allocation[0].node for job in self._jobs.values() if job.allocation}
        free = [node.name for node in self._cluster.nodes if node.name not in busy]
        line = sorted((j for j in self._jobs.values() if not j.allocation), key=self._priority)
        for node, job in zip(free, reversed(line), strict=False):
            self._jobs[job.job_id] = replace(
                job,
                state=JobState.RUNNING,
                start_s=self.now_s,
                allocation=(NodeAllocation(node, 4),),
            )
        for _ in range(28 * (self.now_s % DAY_S < 8 * HOUR)):
            self.submitted += 1
            user, limit_s = self._rng.randrange(USERS), HOUR * self._rng.choice((1, 2, 12))
            times = {"submit_s": self.now_s, "eligible_s": self.now_s, "site_factor": 0}
            job = waiting(self.submitted, f"user{user}", limit_s=limit_s, **times)
            self._jobs[job.job_id], self._runs_s[job.job_id] = job, self._rng.randrange(limit_s) + 1

    def _end(self, job):
        times_s = job.submit_s, job.submit_s, job.start_s, self._runs_s.pop(job.job_id)
        asked = {"limit_s": job.time_limit_s, "cpus": 4, "nodes": 1, "partition": "main"}
        self._ended.append(Run(job.job_id, job.user, *times_s, raw_id=job.raw_id, **asked))
        del self._jobs[job.job_id], self._ended[:-2000]

    def _priority(self, job):
        return 1 + (self.now_s - job.submit_s) // 600 + job.site_factor

    def snapshot(self):
        jobs = (replace(job, priority=self._priority(job)) for job in self._jobs.values())
        return Snapshot(self.now_s, self._cluster, tuple(jobs))

    def history(self, since_s, ended_only):
        return History.of(run for run in self._ended if run.start_s + run.run_s >= since_s)

    def backfill_pass(self):
        return BackfillPass("", is_running=False)

    def standings(self, job_ids):
        return {}

    def write(self, updates):
        for update in updates:
            job = self._jobs[update.job_id]
            self._jobs[update.job_id] = replace(job, site_factor=int(update.value))
        return []


def kib_by_table(folder):
    with closing(sqlite3.connect(folder / DATABASE_NAME)) as database:
        query = (
            "SELECT tbl_name, sum(pgsize) / 1024 FROM dbstat JOIN sqlite_master USING (name)"
            " GROUP BY tbl_name"
        )
        return dict(database.execute(query))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=Settings().history_days + 30)
    days, site, resident_mib, shadow_kib = parser.parse_args().days, ToySite(), [], []
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings("apply", state_dir=folder, daemon=DaemonSettings(metrics_port=0))
        with mock.patch.object(service, "connect", lambda _: site):
            daemon = service.Service(None, settings)
        for day in range(1, days + 1):
            for _ in range(DAY_S // STEP_S):
                site.step()
                daemon.round()
                assert not load_status(Path(folder)).error, load_status(Path(folder)).error
            if day >= min(days, settings.history_days):
                tables = kib_by_table(Path(folder))
                resident_mib.append(psutil.Process().memory_info().rss / 2**20)
                shadow_kib.append(tables["shadow"])
                print(
                    f"day {day}: {site.submitted:,} jobs, {resident_mib[-1]:.1f} MiB; KiB {tables}"
                )
    verdicts = {
        "memory is flat": max(resident_mib) - resident_mib[0] < MOST_GROWTH_MIB,
        "the shadow's state is flat": max(shadow_kib) < MOST_SHADOW_GROWTH * shadow_kib[0],
    }
    sys.exit(exit_status(verdicts))


if __name__ == "__main__":
    main()
