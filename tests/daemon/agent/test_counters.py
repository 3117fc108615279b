"""Our counters beside those of `perf stat`, over the same stretch of work."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from slurm_advisord.agent.counters import Counter, NodeCounters, Probe, scaled

from tests.support.commands import require, require_root

SOFTWARE = {"page_faults": "page-faults", "context_switches": "cs", "task_clock_ns": "task-clock"}
HARDWARE = {"instructions": "instructions", "cycles": "cycles", "cache_misses": "cache-misses"}
WORK = """
import mmap, sys, time
print(flush=True)
for _ in sys.stdin:
    for _ in range(400):
        with mmap.mmap(-1, 1 << 20) as block:
            block[::4096] = bytes(256)
        time.sleep(0.0001)
    print(flush=True)
"""


@pytest.fixture
def worker():
    """A process that does a stretch of work on `worker.work()`, and otherwise sleeps."""
    require(shutil.which("perf"), "needs perf")
    require_root()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", WORK], **pipes) as process:
        process.stdout.readline()
        process.work = lambda: (process.stdin.write(b"\n"), process.stdout.readline())
        yield process


@pytest.fixture(params=[SOFTWARE, HARDWARE], ids=["software", "hardware"])
def events(request):
    try:
        Counter("instructions", thread=os.getpid()).close()
    except OSError:
        if request.param is HARDWARE:
            # This skip holds in CI too: most virtual machines have none.
            pytest.skip("this machine has no hardware counters")
    return request.param


@contextmanager
def perf_stat(events, *target):
    """Count during the block, and then fill in the dictionary."""
    (commands, tell), (hear, answers), counts = os.pipe(), os.pipe(), {}
    flags = ["-x,", "--delay=-1", f"--control=fd:{commands},{answers}", "-e"]
    argv = ["perf", "stat", *flags, ",".join(events.values()), *target, "--", "cat"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, pass_fds=(commands, answers), **pipes) as perf:
        os.close(commands), os.close(answers)
        os.write(tell, b"enable\n"), os.read(hear, 16)
        yield counts
        os.write(tell, b"disable\n"), os.read(hear, 16)
        rows = [line.split(",") for line in perf.communicate()[1].splitlines() if "," in line]
    os.close(tell), os.close(hear)
    shown = {row[2]: float(row[0]) * (1e6 if row[1] == "msec" else 1) for row in rows}
    counts |= {event: shown[name] for event, name in events.items()}


def test_a_threads_counts_agree_with_perf_stat(worker, events):
    with perf_stat(events, f"--pid={worker.pid}") as theirs:
        counters = {event: Counter(event, thread=worker.pid) for event in events}
        worker.work()
        ours = {event: counter.gain() for event, counter in counters.items()}
    for counter in counters.values():
        counter.close()
    assert min(ours.values()) > 100
    assert ours == pytest.approx(theirs, rel=0.05)


def test_the_nodes_counts_agree_with_perf_stat(worker, events):
    """The two start a moment apart, in which a busy machine may do much. Hence several tries."""
    counters = NodeCounters(events)
    for _ in range(5):
        with perf_stat(events, "--all-cpus") as theirs:
            before = counters.totals()
            worker.work()
            ours = {event: total - before[event] for event, total in counters.totals().items()}
        if ours == pytest.approx(theirs, rel=0.05):
            break
    counters.close()
    assert ours == pytest.approx(theirs, rel=0.05)


def test_a_probe_gives_events_per_second_of_cpu(worker):
    probe = Probe("page_faults")
    with perf_stat(SOFTWARE, f"--pid={worker.pid}") as theirs:
        probe.follow(worker.pid)
        while probe.per_cpu_s is None:
            worker.work()
            probe.follow(worker.pid)
    probe.follow(0)
    rate = theirs["page_faults"] / theirs["task_clock_ns"] * 1e9
    assert probe.per_cpu_s == pytest.approx(rate, rel=0.05)


def test_a_multiplexed_count_is_scaled_and_one_with_no_turn_is_unknown():
    assert scaled(300, enabled_ns=1000, running_ns=250) == 1200
    assert scaled(0, enabled_ns=1000, running_ns=0) is None
    assert scaled(0, enabled_ns=0, running_ns=0) == 0
