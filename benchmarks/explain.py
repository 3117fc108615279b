"""Run a warm `explain` on 10,000 pending jobs, as a user does: the whole command.

    python -m benchmarks.explain [--queue saved]

One queue is real, on a test cluster. The other is a snapshot of 1,000 generated nodes, with
5,000 running jobs and a day's maintenance ahead. The target is 3 s.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pyperf

from benchmarks.read_queue import JOBS, submit_plain_jobs
from slurm_advisor.cli.demo import demo
from slurm_advisor.formats import snapshot_file
from slurm_advisor.model.cluster import Reservation
from slurm_advisor.model.ledger import Ledger
from tests.support.cluster import LiveCluster

PLACE = 2000  # in line
HOUR = 3600


def saved_queue(stack):
    snapshot, history = demo(nodes=1000, running=5000, pending=JOBS)
    nodes, now_s = tuple(node.name for node in snapshot.cluster.nodes), snapshot.taken_s
    repair = Reservation("repair", now_s + 72 * HOUR, now_s + 96 * HOUR, nodes)
    snapshot = replace(snapshot, cluster=replace(snapshot.cluster, reservations=(repair,)))
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "queue.json")
    snapshot_file.save(path, snapshot, history, Ledger())
    line = sorted((j for j in snapshot.jobs if j.reason == "Priority"), key=lambda j: -j.priority)
    return f"{line[PLACE].job_id} --snapshot={path}"


def live_queue(stack):
    cluster = LiveCluster("SchedulerParameters=defer,bf_interval=30")
    stack.callback(cluster.stop)
    os.environ["SLURM_CONF"] = str(cluster.conf)
    first = cluster.fill("--time=600")
    submit_plain_jobs(cluster)
    return str(int(first) + PLACE)


QUEUES = {"saved": saved_queue, "live": live_queue}


def explain(words):
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    argv = [sys.executable, "-m", "slurm_advisor", "explain", *words.split()]
    shown = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "It should start" in shown, shown
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
    print(f"CPU {cpu_s:.2f} s, with Slurm's commands", file=sys.stderr)


def pass_on(command, arguments):
    command += [f"--queue={arguments.queue}", f"--words={arguments.words}"]


def main():
    runner = pyperf.Runner(
        processes=1, values=5, loops=1, program_args=("-m", __spec__.name), add_cmdline_args=pass_on
    )
    runner.argparser.add_argument("--queue", choices=QUEUES, default="live")
    runner.argparser.add_argument("--words", help=argparse.SUPPRESS)
    arguments = runner.parse_args()
    arguments.copy_env = True
    with ExitStack() as stack:
        arguments.words = arguments.words or QUEUES[arguments.queue](stack)
        runner.bench_func(f"explain_{arguments.queue}", explain, arguments.words)


if __name__ == "__main__":
    main()
