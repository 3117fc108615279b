"""Measure how much programs on neighbouring cores slow each other, and print the config for it.

python -m benchmarks.interference [--repeats 7] [--seconds 2] [--folder /scratch]

Run it on an idle compute node. A stress-ng program of each class runs on half of the CPUs, alone
and beside one of each class on the other half. Each paired run is set against the mean of the
lone runs just before and after it, so that drift cancels, and the median over repeats counts.
On a busy machine no run is alone, and the fit comes out too low.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import sized

PROGRAMS = {
    "cpu": ("--cpu", "--cpu-method", "matrixprod"),
    "memory": ("--stream", "--stream-l3-size", "8M"),
    "io": ("--hdd", "--hdd-opts", "direct,wr-seq", "--hdd-bytes", "64M"),
}
CLASSES = sized(tuple(PROGRAMS), ("io",))
# Stressor, operations, then real, user and system seconds.
METRICS = re.compile(r"\] \w+ +(\d+) +([\d.]+) +([\d.]+) +([\d.]+) +[\d.]+ +[\d.]+")
WARM_UP_S = 0.3


def command(kind, cpus, seconds, folder):
    stressor, *options = PROGRAMS[kind]
    return [
        *("stress-ng", stressor, str(len(cpus)), *options, "--temp-path", folder),
        *("--taskset", ",".join(map(str, cpus)), "--timeout", str(seconds), "--metrics-brief"),
    ]


def rate(kind, cpus, seconds, folder):
    """Return operations a second, leaving out the time spent waiting for a CPU."""
    started, queued_s = command(kind, cpus, seconds, folder), {}
    with subprocess.Popen(
        started, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as program:
        while kind == "io" and program.poll() is None:
            with suppress(psutil.Error, OSError):
                for worker in psutil.Process(program.pid).children():
                    waited_ns = Path(f"/proc/{worker.pid}/schedstat").read_text().split()[1]
                    queued_s[worker.pid] = int(waited_ns) / 1e9
            time.sleep(0.05)
        output = program.stdout.read()
    if program.returncode or not (found := METRICS.search(output)):
        raise SystemExit(f"stress-ng failed:\n{output}")
    operations, real_s, user_s, system_s = map(float, found.groups())
    if kind == "io":
        return operations / (real_s * len(cpus) - sum(queued_s.values()))
    return operations / (user_s + system_s)


def rate_beside(kind, neighbour, halves, seconds, folder):
    started = command(neighbour, halves[1], seconds + 30, folder)
    with subprocess.Popen(started, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as other:
        try:
            time.sleep(WARM_UP_S)
            return rate(kind, halves[0], seconds, folder)
        finally:
            other.terminate()


def measure(halves, repeats, seconds, folder):
    added = {(kind, neighbour): [] for kind in CLASSES for neighbour in CLASSES}
    for kind in CLASSES:
        before = rate(kind, halves[0], seconds, folder)
        for _ in range(repeats):
            paired = {n: rate_beside(kind, n, halves, seconds, folder) for n in CLASSES}
            after = rate(kind, halves[0], seconds, folder)
            for neighbour, slowed in paired.items():
                added[kind, neighbour].append((before + after) / 2 / slowed - 1)
            before = after
    return added


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=2, help="of each run")
    parser.add_argument("--folder", help="on the disk that jobs use")
    options = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2 or options.repeats < 2 or options.seconds < 1:
        parser.error("this needs two CPUs, two repeats and one second")
    halves = cpus[: len(cpus) // 2], cpus[len(cpus) // 2 :]
    busy = psutil.cpu_percent(interval=1)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        added = measure(halves, options.repeats, options.seconds, folder)

    share = len(halves[1]) / len(cpus)
    print(f"# {len(cpus)} CPUs, {busy:.0f}% busy beforehand. Neighbours held {share:.0%} of them.")
    print("[placement.slowdown]")
    for (kind, neighbour), values in added.items():
        low, median, high = statistics.quantiles(values, n=4, method="inclusive")
        fit = f"{kind}_by_{neighbour} = {max(0, median) / share:.2f}"
        print(f"{fit:<25} # measured {median:+.1%}, quartiles {low:+.1%} and {high:+.1%}")


if __name__ == "__main__":
    main()
