"""Read 10,000 real pending jobs, beside the time that Slurm's commands themselves take.

    python -m benchmarks.read_queue

Starts two test clusters: one of plain jobs, one of arrays split into tasks.
The target is a ratio of at most 3.
"""

import os
import subprocess

import pyperf

from benchmarks.harness import sized
from slurm_advisor.cluster.slurm.commands import CommandsBackend
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.model.settings import Settings
from tests.support.cluster import LiveCluster

JOBS, SHAPES = sized((10_000, 200), (20, 2))


def shape_of(number):
    return f"-n{1 + number % 8}", f"--mem={100 + number % SHAPES}"


def submit_plain_jobs(cluster):
    lines = "".join(" ".join(shape_of(number)) + "\n" for number in range(JOBS))
    sbatch = ("sbatch", "--quiet", "--output=/dev/null", "--time=10", "--wrap=true")
    cluster.run("xargs", "-L1", "-P4", *sbatch, stdin=lines, timeout_s=1800)


def submit_split_tasks(cluster):
    tasks = JOBS // SHAPES
    arrays = [cluster.sbatch(f"--array=1-{tasks}", *shape_of(shape)) for shape in range(SHAPES)]
    updates = (f"update JobId={array}_[2-{tasks}] Comment=split\n" for array in arrays)
    cluster.run("scontrol", stdin="".join(updates))


BACKLOGS = {"plain": submit_plain_jobs, "split": submit_split_tasks}


def commands_of_one_read():
    commands = []

    class Listener(Runner):
        def run(self, argv, **options):
            commands.append(argv)
            return super().run(argv, **options)

    CommandsBackend(Listener()).snapshot()
    return commands


def time_commands(loops):
    commands = commands_of_one_read()
    began = pyperf.perf_counter()
    for argv in commands * loops:
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)
    return pyperf.perf_counter() - began


def measure(runner, name):
    alone = runner.bench_time_func(f"{name}_slurm_commands", time_commands)
    ours = runner.bench_func(f"{name}_snapshot", connect(Settings(), "commands").snapshot)
    return alone, ours


def main():
    runner = pyperf.Runner(processes=3, values=2, loops=1, program_args=("-m", __spec__.name))
    arguments = runner.parse_args()
    arguments.inherit_environ = ["SLURM_CONF"]
    for name, submit in BACKLOGS.items():
        if arguments.worker:
            measure(runner, name)
            continue
        cluster = LiveCluster()
        try:
            os.environ["SLURM_CONF"] = str(cluster.conf)
            for partition in ("main", "big"):
                cluster.run("scontrol", "update", f"PartitionName={partition}", "State=DOWN")
            submit(cluster)
            assert len(connect(Settings(), "commands").snapshot().jobs) == JOBS
            alone, ours = measure(runner, name)
        finally:
            cluster.stop()
        print(f"{name} ratio: {ours.mean() / alone.mean():.2f} (target: at most 3)")


if __name__ == "__main__":
    main()
