"""Lend on real Slurm, on the real clock, and hold `replay --lend` against the result.

    python -m benchmarks.lending_real [--seeds 5]

Needs root. Each seed has two test clusters of 24 CPUs, with a cap of two jobs a user: one under
Slurm alone, and one with the daemon, which gets the loan QOS that `doctor` prints. Two users send
batches, and two send single jobs. The replay is given only the record of Slurm alone.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random
from statistics import fmean

from benchmarks.harness import exit_status, sized
from tests.random_walk.processes import DAEMON
from tests.support import recording
from tests.support.cluster import LiveCluster
from tests.support.commands import wait_until

CONF = """\
JobAcctGatherType=jobacct_gather/none
SchedulerParameters=bf_continue,bf_interval=2,sched_interval=2,batch_sched_delay=1
NodeName=n1 CPUs=12 RealMemory=8000
NodeName=n2 CPUs=12 RealMemory=8000
"""
CONFIG = """\
mode = "apply"
interval_s = 4
state_dir = "{state}"
[daemon]
metrics_address = ""
[lending]
qos = ["normal"]
caps = ["MaxJobsPerUser"]
"""
SEEDS_AT_ONCE = 3  # the jobs only sleep
SPAN_S, RUNS_S, BATCH = sized((60, (15, 35), (7, 10)), (1, (1, 2), (3, 3)))


def submissions(seed, users):
    rng, jobs = Random(seed), []
    for user in users[:2]:
        at_s, cpus = rng.uniform(0, SPAN_S / 2), rng.randint(1, 3)
        jobs += [(at_s, user, cpus)] * rng.randint(*BATCH)
    for user in users[2:]:
        jobs += [(rng.uniform(0, SPAN_S), user, rng.randint(1, 4)) for _ in range(sized(3, 1))]
    return [
        recording.Submission(at_s, user, ("--time=1", "-N1", f"-n{cpus}"), (rng.randint(*RUNS_S),))
        for at_s, user, cpus in sorted(jobs)
    ]


def prepare(stack, lends):
    cluster = LiveCluster(CONF)
    stack.callback(cluster.stop)
    config = cluster.work_dir / "config.toml"
    config.write_text(CONFIG.format(state=cluster.work_dir / "state"))
    recording.sacctmgr(cluster, "modify qos normal set MaxJobsPerUser=2")
    checks = cluster.advisor("doctor", "--config", config, "--format=json").json()["checks"]
    for line in next(each["fix"] for each in checks if each["check"] == "lending"):
        cluster.run("sh", "-c", line)
    if lends:
        argv = *DAEMON, "--config", config
        daemon = stack.enter_context(
            subprocess.Popen(argv, env=cluster.env, stderr=subprocess.DEVNULL)
        )
        stack.callback(daemon.kill)
        status = cluster.work_dir / "state/status.json"
        wait_until(
            lambda: status.exists() and json.loads(status.read_text())["rounds"], "a round", 600
        )
    return cluster


def mean_wait_s(cluster, seed):
    began = time.monotonic()
    for job in submissions(seed, cluster.users):
        time.sleep(max(0, began + job.at_s - time.monotonic()))
        recording.submit(cluster, job)
    while cluster.run("squeue", "--noheader").stdout:
        time.sleep(2)
    recording.wait_for_accounting(cluster)
    words = "sacct", "-anPX", "--format=Submit,Start"
    rows = cluster.run(*words, env={"SLURM_TIME_FORMAT": "%s"}).stdout.split()
    return fmean(int(start) - int(submit) for submit, start in (row.split("|") for row in rows))


def foretold(cluster):
    folder = cluster.work_dir
    recording.record(cluster, folder)
    words = "replay", recording.DUMP, "--cluster", recording.SNAPSHOT, "--config", "config.toml"
    policies = cluster.advisor(*words, "--lend", "--format=json").json()["policies"]
    return [policies[name]["mean_wait_s"] for name in ("slurm", "advisor")]


def play(seed):
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        clusters = [prepare(stack, lends) for lends in (False, True)]
        return *pool.map(mean_wait_s, clusters, [seed] * 2), *foretold(clusters[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    print("seed | Slurm alone, s | lending, s | replayed: Slurm alone, s | lending, s")
    rows = []
    with ThreadPoolExecutor(SEEDS_AT_ONCE) as pool:
        for seed, row in enumerate(pool.map(play, range(parser.parse_args().seeds))):
            rows.append(row)
            print(seed, *(f"{wait_s:.1f}" for wait_s in row), sep=" | ", flush=True)
    alone_s, lent_s, modelled_s, modelled_lent_s = map(fmean, zip(*rows, strict=True))
    real, replayed = lent_s / alone_s, modelled_lent_s / modelled_s
    return exit_status(
        {
            f"lending halves the mean wait: {real:.2f}": real <= 0.5,
            f"the replay is within 10 points: {replayed:.2f}": abs(replayed - real) <= 0.1,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
