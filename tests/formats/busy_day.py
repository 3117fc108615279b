"""A few seconds of a real cluster with every awkward kind of job, and what accounting says of it.

To record another release, name it in TEST_SLURM_ROOT and run, as root:

    python -m tests.formats.busy_day
"""

import json
import os
import time
from datetime import UTC, datetime, timedelta

from slurm_advisor.formats.history.sacct.fields import HOW_TO_DUMP
from tests.cluster.slurm.recording import RECORDED
from tests.support.cluster import LiveCluster

SETTINGS = """\
FirstJobId=100000
GresTypes=gpu,shard
AccountingStorageTRES=gres/gpu,gres/shard
NodeName=n1 CPUs=4 RealMemory=8000
NodeName=n2 CPUs=4 RealMemory=8000
NodeName=n3 CPUs=8 RealMemory=8000 Gres=gpu:2,shard:8
NodeName=n4 CPUs=8 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
PartitionName=closed Nodes=ALL State=DOWN
"""
HOLD_MEMORY = "perl -e '$x = 1 x (20 << 20); sleep 4'"


def run_jobs(cluster):
    ann, _, bob, _ = cluster.users

    def submit(name, *options, user=ann, script="sleep 2"):
        return cluster.sbatch("-J", name, "--mem=400", *options, user=user, script=script)

    shrinks = submit("shrinks", "-N2", "-n3", "-w", "n[1-2]", script="sleep 600")
    again = submit("again", "--requeue", "-w", "n4", user=bob, script="sleep 600")
    steps = f"for n in 1 2 3; do srun --overlap -n1 {HOLD_MEMORY} & done; wait"
    submit("steps", "-n3", "-w", "n4", script=steps)
    submit("array", "--array=10000-10002", "-w", "n4", user=bob)
    submit("shards", "--gres=shard:3")
    submit("gpu", "--gres=gpu:1", user=bob, script="sleep 2; exit 1")
    cancelled = submit("cancelled", "-N4", "--exclusive")
    dropped = submit("dropped", "--array=1-5", "-N4", "--exclusive", user=bob)
    submit("waits", "--array=1-99%5", "--partition=closed", user=bob)
    for job in (shrinks, again):
        cluster.wait_for_state(job, "RUNNING")
    time.sleep(2)  # so that each part has hours of its own
    cluster.update(shrinks, "NodeList=n1")
    cluster.run("scontrol", "requeue", again)
    cluster.run("scancel", cancelled, dropped)
    cluster.wait_for_state(again, "PENDING")
    runs = ("sacct", "-DXn", f"--jobs={again}", "--format=State")
    cluster.wait_until(lambda: len(cluster.run(*runs).stdout.split()) == 2, "its second record")

    def runs_again():  # Slurm puts a requeued job off for two minutes
        cluster.run("scontrol", "update", f"JobId={again}", "StartTime=now", check=False)
        time.sleep(1.1)
        return cluster.field(again, "State") == "RUNNING"

    cluster.wait_until(runs_again, "the requeued job to run")
    time.sleep(2)
    cluster.run("scancel", shrinks, again)
    busy = ("sacct", "-an", "--format=State")
    cluster.wait_until(lambda: "RUNNING" not in cluster.run(*busy).stdout, "the jobs to end")


def answers(cluster):
    """Return the recommended dump in each form, and sreport's seconds."""
    words = HOW_TO_DUMP.replace("DATE", "now-3600").split()
    *options, _, fields = (word for word in words if word != "-P")
    wide = ",".join(name + "%150" * ("TRES" in name) for name in fields.split(","))
    commands = {
        "parsable": [*options, "-P", "-o", fields],
        "fixed width": [*options, "-o", wide.replace("JobID", "JobID%24")],
        "cut short": [*options, "-o", fields],
        "json": [*options, "--json"],
    }
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0, tzinfo=None)
    start, end = ((hour + timedelta(hours=step)).isoformat() for step in (-1, 1))
    cluster.run("sacctmgr", "-i", "rollup", start, end, env={"TZ": "UTC"})
    commands["sreport"] = [
        *("faketime", "-f", "+1h"),  # it leaves out the hour that is under way, up to half past
        *("sreport", "-nP", "-t", "seconds", "-T", "cpu,gres/gpu,gres/shard"),
        *("cluster", "UserUtilizationByAccount", f"start={start}", f"end={end}"),
        "format=Login,TresName,Used",
    ]
    return {name: cluster.run(*argv, env={"TZ": "UTC"}).stdout for name, argv in commands.items()}


def record():
    cluster = LiveCluster(SETTINGS)
    try:
        run_jobs(cluster)
        found, version = answers(cluster), cluster.run("sacct", "-V").stdout.split()[-1]
    finally:
        cluster.stop()
    whole = json.loads(found["json"])
    del whole["meta"]  # which names this machine
    found["json"] = json.dumps(whole, separators=(",", ":"))
    root = os.environ.get("TEST_SLURM_ROOT", "")
    for name, text in found.items():  # at the same width, as columns are padded
        text = text.replace(str(cluster.dir), "/cluster")
        for length in range(len(root), 10, -1):
            text = text.replace(root[:length], "/opt/slurm".ljust(length, "_"))
        found[name] = text.split("\n")
    path = RECORDED / version.rpartition(".")[0] / "busy-day.json"
    path.write_text(json.dumps(found, indent=1) + "\n")
    print(path)


if __name__ == "__main__":
    record()
