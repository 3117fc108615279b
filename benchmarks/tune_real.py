"""Paste the lines that `tune` prints into real Slurm, and set the gain against its interval.

    python -m benchmarks.tune_real [cap] [partition] [memory]

It needs root, and takes ten minutes on the real clock. A test cluster with one fault runs 240 short
jobs, and `tune` reads it. The same jobs then run again, and the first change is pasted at the
moment when the later part began. Last comes the undo.
"""

import argparse
import re
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random
from statistics import fmean

from benchmarks.harness import TINY, exit_status, sized
from tests.support.cluster import LiveCluster
from tests.support.faulty_sites import write_site

NODES = "".join(f"NodeName=n{at} CPUs=8 RealMemory=8000\n" for at in range(1, 5))
COMMON = f"{NODES}JobAcctGatherFrequency=task=10\nPriorityWeightFairshare=0\n"
FAULTS = {
    "cap": "",
    "partition": "PartitionName=main Nodes=n[1-2] Default=YES MaxTime=1-0\n"
    "PartitionName=lab Nodes=n[3-4] AllowAccounts=biology MaxTime=1-0\n",
    "memory": "DefMemPerCPU=2000\n",
}
JOBS, GAP_S = sized(240, 4), 0.7


def play(cluster, name, paste_at_s=None, lines=()):
    """Return each job's submission and start, in seconds."""
    rng, began = Random(0), time.monotonic()
    for at in range(JOBS):
        time.sleep(max(0, began + at * GAP_S - time.monotonic()))
        if lines and at * GAP_S >= paste_at_s:
            lines = paste(cluster, lines)
        script = f"sleep {rng.randint(12, 26) * (not TINY)}"
        options = f"--job-name={name}", "--time=1"
        cluster.sbatch(*options, user=rng.choice(cluster.users), script=script)

    def recorded():
        argv = "sacct", "-aXnP", f"--name={name}", "--format=Submit,Start,State"
        rows = cluster.run(*argv, env={"SLURM_TIME_FORMAT": "%s"}).stdout.splitlines()
        done = [tuple(map(int, row.split("|")[:2])) for row in rows if row.endswith("COMPLETED")]
        return done if len(done) == JOBS else time.sleep(2)

    return cluster.wait_until(recorded, "the jobs to end", 900)


def paste(cluster, lines):
    for line in lines:
        if line.startswith(("sacctmgr", "scontrol")):
            cluster.run(*shlex.split(line))
        else:
            key = line.partition("=")[0]
            others = re.sub(rf"(?mi)^{key}=.*\n", "", cluster.conf.read_text())
            cluster.conf.write_text(f"{others}{line}\n")
            cluster.run("scontrol", "reconfigure")


def configuration(cluster):
    shown = "scontrol show config", "scontrol show partition", "sacctmgr -P show qos"
    text = "".join(cluster.run(*each.split()).stdout for each in shown)
    return re.sub(r"(?m)^(Configuration data|BOOT_TIME|NEXT_JOB_ID|HASH_VAL).*", "", text)


def trial(fault):
    cluster = LiveCluster(COMMON + FAULTS[fault])
    try:
        if fault == "cap":
            paste(cluster, ["sacctmgr -i modify qos normal set MaxJobsPerUser=3"])
        original, before = configuration(cluster), play(cluster, "before")
        source = write_site(cluster.work_dir, fault, 0, 300) if TINY else ()
        found = cluster.advisor("tune", *source, "--no-advisor", "--format=json").json()
        best, first_s = found["changes"][0], before[0][0]
        split_s = 0 if TINY else found["checked"]["since_s"]
        after = play(cluster, "after", split_s - first_s, best["lines"])
        changed = configuration(cluster)
        paste(cluster, best["undo"])
        is_restored = changed != original == configuration(cluster)
    finally:
        cluster.stop()
    assert is_restored, f"{best['undo']} does not undo {best['lines']}"
    later = [at for at, (_, start_s) in enumerate(before) if start_s >= split_s]
    was_s, now_s = (fmean(jobs[at][1] - jobs[at][0] for at in later) for jobs in (before, after))
    real, (change, low, high) = now_s / max(1, was_s) - 1, best["change"].values()
    told = f"foretold {change:+.0%} ({low:+.0%} to {high:+.0%}), real {real:+.0%}"
    return f"{best['title']}: {told}, from {was_s:.0f} s to {now_s:.0f} s", low <= real <= high


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("faults", nargs="*", default=sized(list(FAULTS), ["cap"]))
    with ThreadPoolExecutor(len(FAULTS)) as pool:
        return exit_status(dict(pool.map(trial, parser.parse_args().faults)))


if __name__ == "__main__":
    sys.exit(main())
