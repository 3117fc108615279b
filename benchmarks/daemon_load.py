"""The daemon with 10,000 real pending jobs: round time, writes, cost to slurmctld, and memory.

    python -m benchmarks.daemon_load [--live-rounds 10] [--replayed-rounds 1000]

Needs root, and starts a test cluster. Rounds depend on those before them, so they are timed one
by one and not by pyperf. The long run for memory replays the real queue from memory, with a
change in every tenth round; `--live-rounds 1000` does it against Slurm.
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random
from unittest import mock

import psutil
from slurm_advisord import service

from benchmarks.harness import exit_status, sized
from slurm_advisor.cluster.slurm.backfill import BackfillPass
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.cluster.store.identity import record_id
from slurm_advisor.cluster.store.status import load_status
from slurm_advisor.model.daemon_settings import DaemonSettings
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from tests.support.backlog import STOCK_TIMING
from tests.support.cluster import LiveCluster

JOBS, TASKS = sized(10_000, 100), 50  # in all, and in each array
LIMITS_MIN = (5, 30, 120, 600)
MOST_ROUND_S, MOST_GROWTH_MIB = 5, 10
UPDATE = "REQUEST_UPDATE_JOB"


def block(cluster):
    blocker = cluster.sbatch("--exclusive", "--nodes=4", "--time=60", script="sleep 3600")
    cluster.wait_for_state(blocker, "RUNNING")


def submit_backlog(cluster, jobs):
    """Split arrays into jobs with limits of their own: far quicker than 10,000 sbatch calls."""

    def eligible():
        return len(cluster.run("sprio", "-h").stdout.splitlines())

    rng, updates, wanted = Random(0), [], eligible() + jobs
    for _ in range(jobs // TASKS):
        shape = (f"--array=1-{TASKS}", f"-n{rng.randint(1, 8)}", "--mem=100")
        array = cluster.sbatch(*shape, user=rng.choice(cluster.users))
        updates.append(f"update JobId={array}_[2-{TASKS}] Comment=split\n")
        order = rng.sample(range(1, TASKS + 1), TASKS)
        for first, limit in enumerate(LIMITS_MIN):
            some = ",".join(map(str, sorted(order[first :: len(LIMITS_MIN)])))
            updates.append(f"update JobId={array}_[{some}] TimeLimit={limit}\n")
    cluster.run("scontrol", stdin="".join(updates))
    cluster.wait_until(
        lambda: time.sleep(3) or eligible() == wanted,
        "the backlog to be eligible",
        timeout_s=300,
    )


def sdiag(cluster):
    """Return slurmctld's count of each kind of RPC, and its microseconds on each."""
    listing = cluster.run("sdiag").stdout
    rows = re.findall(r"(REQUEST_\w+) .*?count:(\d+) .*?total_time:(\d+)", listing)
    rows = [row for row in rows if row[0] != "REQUEST_STATS_INFO"]
    return Counter({k: int(n) for k, n, _ in rows}), Counter({k: int(us) for k, _, us in rows})


def good_round(daemon, folder):
    """Return its time, and the CPU time of the daemon and the commands that it ran."""
    began, cpu_s = time.monotonic(), sum(os.times()[:4])
    daemon.round()
    took = time.monotonic() - began, sum(os.times()[:4]) - cpu_s
    assert not load_status(folder).error, load_status(folder).error
    return took


def measure_live(cluster, settings, rounds):
    folder, daemon = Path(settings.state_dir), service.Service(None, settings)
    good_round(daemon, folder)  # loads the kernels and the history
    print(f"first round: {load_status(folder).written} writes; {load_status(folder).verdict}")
    verdicts = {}
    for kind in ("changed", "unchanged"):
        times, calls, spent_us = [], Counter(), Counter()
        for _ in range(rounds):
            if kind == "changed":
                cluster.sbatch("--time=5")
                time.sleep(4)  # until the scheduler has looked at it
            before = sdiag(cluster)
            times.append(good_round(daemon, folder))
            after = sdiag(cluster)
            calls, spent_us = calls + (after[0] - before[0]), spent_us + (after[1] - before[1])
        wall_s, cpu_s = zip(*times, strict=True)
        print(
            f"{kind} queue: median {statistics.median(wall_s):.2f} s, longest {max(wall_s):.2f} s,"
            f" CPU {statistics.median(cpu_s):.2f} s; {resident_mib():.0f} MiB; sdiag, a round:"
            f" {calls.total() / rounds:.1f} RPCs, {spent_us.total() / rounds / 1000:.0f} ms"
        )
        for name, micros in spent_us.most_common():
            print(f"    {name:28} {calls[name] / rounds:6.1f} {micros / rounds / 1000:8.1f} ms")
        verdicts[f"rounds on a {kind} queue take under 5 s"] = max(wall_s) < MOST_ROUND_S
    is_quiet = bool(cluster.site_factors()) and not calls[UPDATE]
    return verdicts | {"advice is in force, and an unchanged queue causes no write": is_quiet}


class ReplayedQueue:
    """The real queue, in which a job is now and then replaced by a new one."""

    def __init__(self, snapshot):
        self._snapshot, self._reads = snapshot, 0
        self._jobs = {record_id(job): job for job in snapshot.jobs}

    def snapshot(self):
        self._reads += 1
        if self._reads % 10 == 0:
            waiting = (name for name, job in self._jobs.items() if not job.allocation)
            left, new_id = self._jobs.pop(next(waiting)), 1_000_000 + self._reads
            new = replace(left, job_id=str(new_id), raw_id=new_id, array=None, site_factor=0)
            self._jobs[new.job_id] = new
        now_s = self._snapshot.taken_s + self._reads
        return replace(self._snapshot, taken_s=now_s, jobs=tuple(self._jobs.values()))

    def history(self, since_s, ended_only):
        return History.of()

    def backfill_pass(self):
        return BackfillPass("", is_running=False)

    def standings(self, job_ids):
        return {}

    def write(self, updates):
        for update in updates:
            job = self._jobs[update.job_id]
            self._jobs[update.job_id] = replace(job, site_factor=int(update.value))
        return []


def resident_mib():
    return psutil.Process().memory_info().rss / 2**20


def measure_memory(snapshot, settings, rounds):
    with mock.patch.object(service, "connect", lambda _: ReplayedQueue(snapshot)):
        daemon = service.Service(None, settings)
    sizes = []
    for number in range(1, rounds + 1):
        good_round(daemon, Path(settings.state_dir))
        if number % (rounds // 10) == 0:
            sizes.append(resident_mib())
            print(f"replayed round {number}: {sizes[-1]:.1f} MiB")
    return {"memory is flat": max(sizes) - sizes[0] < MOST_GROWTH_MIB}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--live-rounds", type=int, default=10)
    parser.add_argument("--replayed-rounds", type=int, default=1000)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings("apply", state_dir=folder, daemon=DaemonSettings(metrics_port=0))
        cluster = LiveCluster(STOCK_TIMING)
        try:
            os.environ["SLURM_CONF"] = str(cluster.conf)
            block(cluster)
            submit_backlog(cluster, JOBS)
            verdicts = measure_live(cluster, settings, arguments.live_rounds)
            snapshot = connect(settings).snapshot()
        finally:
            cluster.stop()
        if arguments.replayed_rounds >= 10:
            verdicts |= measure_memory(snapshot, settings, arguments.replayed_rounds)
    sys.exit(exit_status(verdicts))


if __name__ == "__main__":
    main()
