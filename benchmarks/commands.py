"""Time every command as a whole process, at a usual size and at ten times that: `make bench`.

    python -m benchmarks.commands [WORD ...]     # only the rows with one of these words

Growth compares the CPU time beyond that of the least input: 10 is in step with the input.
The rows marked live need root, and start a test cluster.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.command_inputs import history, saved_queue, workflow
from benchmarks.daemon_load import block, submit_backlog
from benchmarks.harness import TINY, sized
from tests.support.backlog import STOCK_TIMING
from tests.support.cluster import LiveCluster
from tests.support.commands import ADVISOR, run

LEAST = 0
SCALES = sized((LEAST, 1, 10), (LEAST,))
NOISE_S = 0.3  # less work than this is lost in the start-up, and counts as this much
UNTIMED = ("compile", "workflow train", "train-score")  # minutes, whatever the input


class Input(NamedTuple):
    make: object
    unit: str
    least: int


class Row(NamedTuple):
    name: str
    arguments: str
    input: Input
    usual: int
    by_user: bool = False  # an ordinary one, with an empty home

    def size(self, scale):
        return self.usual * scale or self.input.least


HISTORY = Input(history, "jobs", 300)
LIGHT_HISTORY = Input(partial(history, load=0.3), "jobs, light", 1000)  # full nodes leave no choice
QUEUE = Input(saved_queue, "pending", 64)
GRAPH = Input(workflow, "tasks", 5)
LIVE = Input(None, "pending, live", 50)
LIVE_GRAPH = Input(workflow, "tasks, live", 2)
LIVE_JOBS = 1000
ROWS = (
    Row("dry-run --snapshot", "{queue}", QUEUE, 2000),
    Row("explain --snapshot", "{queue} {job}", QUEUE, 2000),
    Row("report", "{trace} -o report.html", HISTORY, 10_000),
    Row("classify", "{trace}", HISTORY, 10_000),
    Row("impact", "{trace} --since {middle} -o impact.html", HISTORY, 10_000),
    Row("replay --policy slurm", "{trace}", HISTORY, 10_000),
    Row("calibrate", "{trace} -o cluster.toml", HISTORY, 2000),
    Row("replay", "{trace}", HISTORY, 1000),
    Row("tune --evaluations 12 --runs 2", "{trace}", HISTORY, 1000),
    Row("train --choices 1000 --runs 2", "{trace} -o model.json", LIGHT_HISTORY, 2000),
    Row("workflow plan", "{tasks} --hosts {hosts}", GRAPH, 1000),
    Row("workflow compare --budget 100", "{tasks} --hosts {hosts}", GRAPH, 100),
    Row("doctor", "", LIVE, LIVE_JOBS),
    Row("snapshot", "-o live.json", LIVE, LIVE_JOBS),
    Row("dry-run", "", LIVE, LIVE_JOBS),
    Row("explain", "{job}", LIVE, LIVE_JOBS),
    Row("explain --script", "{script}", LIVE, LIVE_JOBS, by_user=True),
    Row("explain --user", "{user}", LIVE, LIVE_JOBS, by_user=True),
    Row("apply", "", LIVE, LIVE_JOBS),
    Row("log", "", LIVE, LIVE_JOBS),
    Row("status", "", LIVE, LIVE_JOBS),
    Row("revert", "", LIVE, LIVE_JOBS),
    Row("workflow submit", "{tasks}", LIVE_GRAPH, 20),
    Row("workflow status", "{run}", LIVE_GRAPH, 20),
    Row("workflow cancel", "{run}", LIVE_GRAPH, 20),
)
# A child's peak memory starts at that of its parent, so a small process goes between.
_METER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(child, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    cpu_s: float  # with its workers, and Slurm's commands
    peak_mib: float  # of the largest process


def cost_of(line, folder, backlog=None):
    """With a `backlog`, one of its cluster's users runs it."""
    argv = sys.executable, "-S", "-c", _METER, *ADVISOR, *line.split()
    run_it = backlog.run_as_user if backlog else partial(run, cwd=folder)
    return Cost(*map(float, run_it(argv, timeout_s=1800).stdout.split()))


class Backlog:
    """A full test cluster, whose queue grows from one size to the next."""

    def __init__(self, stack):
        self._cluster, self._pending = LiveCluster(STOCK_TIMING), 0
        stack.callback(self._cluster.stop)
        os.environ["SLURM_CONF"] = str(self._cluster.conf)
        block(self._cluster)

    def grown_to(self, pending):
        submit_backlog(self._cluster, pending - self._pending)
        self._pending = pending
        line = self._cluster.run("squeue", "-hr", "--states=PD", "--sort=-p", "--format=%i")
        script = self._cluster.work_dir / "job.sh"
        script.write_text("#!/bin/sh\n#SBATCH --ntasks=4 --time=1:00:00\n")
        job = line.stdout.split()[pending // 5]
        return {"job": job, "script": script, "user": self._cluster.users[0]}

    def run_as_user(self, argv, **options):
        return self._cluster.run(*argv, user=self._cluster.users[0], **options)


def costs_at(scale, rows, top, backlog):
    os.environ["XDG_STATE_HOME"] = str(top)
    made = {}
    for row in rows:
        size = row.size(scale)
        folder = top / f"{row.input.unit.replace(', ', '-')}-{size}"
        if folder not in made:
            folder.mkdir(parents=True)
            make = row.input.make
            made[folder] = make(folder, size, scale) if make else backlog.grown_to(size)
        words = made[folder] | ({"run": last_run()} if "{run}" in row.arguments else {})
        line = f"{row.name} {row.arguments.format(**words)}"
        cost = cost_of(line, folder, backlog if row.by_user else None)
        used = f"{cost.cpu_s:.1f} s, {cost.peak_mib:.0f} MiB"
        print(f"{row.name}, {size:,} {row.input.unit}: {used}", file=sys.stderr)
        yield row, cost


def last_run():
    return run([*ADVISOR, "workflow", "status", "--format=json"]).json()["runs"][0]["run"]


def print_table(costs):
    print("| Command | Usual size | Least, s | CPU, s | Ten times | Growth | MiB | Ten times |")
    print("|---" * 8 + "|")
    for row, found in costs.items():
        least, usual, large = found * 3 if TINY else found
        work = max(0, large.cpu_s - least.cpu_s) / max(NOISE_S, usual.cpu_s - least.cpu_s)
        growth = 10 * work * (row.size(1) - row.size(LEAST)) / (row.size(10) - row.size(LEAST))
        times = (f"{cost.cpu_s:.1f}" for cost in (least, usual, large))
        cells = *times, f"{growth:.0f}", f"{usual.peak_mib:.0f}", f"{large.peak_mib:.0f}"
        print(f"| `{row.name}` | {row.usual:,} {row.input.unit} |", " | ".join(cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*", default=[""])
    words, costs = parser.parse_args().words, defaultdict(list)
    rows = [row for row in ROWS if any(word in f"{row.name} {row.input.unit}" for word in words)]
    live = [row for row in rows if row.input in (LIVE, LIVE_GRAPH)]
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name, some in (("files", [row for row in rows if row not in live]), ("live", live)):
            backlog = Backlog(stack) if some and some is live else None
            for scale in SCALES:
                for row, cost in costs_at(scale, some, top / f"{name}-{scale}", backlog):
                    costs[row].append(cost)
    print_table(costs)


if __name__ == "__main__":
    main()
