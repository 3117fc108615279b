"""What the agent costs a full node, at its default interval, asked once a minute.

python -m benchmarks.agent_cost [--jobs 32] [--processes 128] [--seconds 60]

The jobs are sleeping processes, listed in a folder laid out as Slurm's cgroups are.
"""

import argparse
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from slurm_advisor.cluster.load.keys import derive
from slurm_advisor.cluster.load.monitor import LoadMonitor
from tests.support.agents import AGENT, on_loopback, snapshot_of, write_private

SITE_KEY = "k" * 32


def start(stack: ExitStack, *argv: object) -> subprocess.Popen[str]:
    command = list(map(str, argv))
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(process.terminate)
    return process


def cpu_time_s(pid: int) -> float:
    """psutil counts in hundredths of a second, which is too coarse here."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=32)
    parser.add_argument("--processes", type=int, default=128)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for task in range(options.processes):
            job = folder / f"system.slice/slurmstepd.scope/job_{10**9 + task % options.jobs}"
            (group := job / f"step_0/user/task_{task}").mkdir(parents=True)
            (group / "cgroup.procs").write_text(str(start(stack, "sleep", "infinity").pid))
            (job / "cpu.stat").write_text("usage_usec 1\n")
            (job / "memory.stat").write_text("anon 1\n" * 50)
        key = write_private(folder / "node.key", derive(SITE_KEY.encode(), "a").as_line())
        agent = start(stack, *AGENT, "--key-file", key, "--port=0", "--cgroup-root", folder)
        port = next(found[1] for line in agent.stderr if (found := re.search(r"port (\d+)", line)))
        site_key = str(write_private(folder / "site.key", SITE_KEY))
        monitor = LoadMonitor(on_loopback({"a": port}, key_file=site_key))

        began, spent_s = time.monotonic(), cpu_time_s(agent.pid)
        for waited_s in range(0, options.seconds, 60):
            jobs = monitor.read(snapshot_of("a")).usage["a"]
            time.sleep(min(60, options.seconds - waited_s) + 0.5)
        share = (cpu_time_s(agent.pid) - spent_s) / (time.monotonic() - began)
        resident_mb = psutil.Process(agent.pid).memory_info().rss / 1e6
    print(f"{len(jobs)} jobs: {share:.2%} of a core, {resident_mb:.0f} MB resident")


if __name__ == "__main__":
    main()
