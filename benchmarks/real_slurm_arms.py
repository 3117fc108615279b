"""Run one workload on two fast test clusters at once, one of them with the daemon."""

import os
import re
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.real_slurm_stretches import NODES, scaled
from slurm_advisor.cluster.store.database import DATABASE_NAME
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from tests.support.backlog import STOCK_TIMING, play
from tests.support.cluster import LiveCluster
from tests.support.commands import run, wait_until

DAEMON = Path(sys.executable).with_name("slurm-advisord")
_PATIENCE_S = 12 * 3600  # on the cluster's clock, after the last submission
# Each exchange with slurmdbd waits 40 ms for a delayed TCP acknowledgement. The kernel's clock
# is not sped up, so the daemon would lose more than half of each period to two sacctmgr calls.
_NO_DELAY_C = """
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int socket(int domain, int type, int protocol) {
    int on = 1, fd = syscall(SYS_socket, domain, type, protocol);
    if (fd >= 0 && domain == AF_INET) setsockopt(fd, SOL_TCP, TCP_NODELAY, &on, sizeof on);
    return fd;
}
"""


class Played(NamedTuple):
    planned: History
    slurm: History
    advisor: History
    daemon: dict


def play_both(stretch, speed, extra_settings, folder):
    """Leave the cluster's slurm.conf, and the daemon's config, log and state, in `folder`."""
    with ThreadPoolExecutor() as threads, ExitStack() as stack:
        with _without_tcp_delay(folder):
            plain, advised = (stack.enter_context(_cluster(stretch, speed)) for _ in range(2))
        (folder / "slurm.conf").write_text(advised.conf.read_text())
        runs = scaled(stretch, plain.users, stretch.compression)

        def play_on(cluster):
            return play(cluster, runs, _PATIENCE_S / speed, to_the_end=False)

        with _daemon(advised, extra_settings, folder) as port:
            began_s = time.monotonic()
            plain_play = threads.submit(play_on, plain)
            advisor = play_on(advised)
            daemon = _round_counts(port, (time.monotonic() - began_s) * speed)
            slurm = plain_play.result()
        daemon |= _journal_counts(folder / "state" / DATABASE_NAME)
        return Played(History.of(runs), slurm, advisor, daemon)


def _without_tcp_delay(folder):
    """A cluster started within this passes the library on to all that share its clock."""
    library = folder / "no_delay.so"
    run(["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"], stdin=_NO_DELAY_C)
    return patch.dict(os.environ, LD_PRELOAD=str(library))


@contextmanager
def _cluster(stretch, speed):
    """Order by age: fair-share among four borrowed users would mean nothing for the trace's."""
    size = f"CPUs={stretch.node_cpus} RealMemory={1000 * stretch.node_cpus}"
    nodes = "".join(f"NodeName=n{number} {size}\n" for number in range(1, NODES + 1))
    priority = "PriorityWeightAge=10000\nPriorityWeightFairshare=0\nPriorityWeightQOS=0\n"
    partition = "PartitionName=main Nodes=ALL Default=YES MaxTime=UNLIMITED\n"
    cluster = LiveCluster(STOCK_TIMING + priority + nodes + partition, speed=speed)
    try:
        yield cluster
    finally:
        cluster.stop()


@contextmanager
def _daemon(cluster, extra_settings, folder):
    # The timeout guards against a slow machine, and the machine is no faster for the fast clock.
    (folder / "advisor.toml").write_text(
        f'mode = "apply"\nstate_dir = "{folder / "state"}"\n'
        f"slurm_timeout_s = {Settings().slurm_timeout_s * cluster.speed}\n"
        f'{extra_settings}\n[daemon]\nmetrics_port = 0\nlog_level = "debug"\n'
    )
    clock = (cluster.dir / "run/clock").read_text().splitlines()
    log = folder / "daemon.log"
    with log.open("w") as output:
        command = ["env", *clock, DAEMON, "--config", folder / "advisor.toml"]
        # Linux shares the CPU out by session, and each of Slurm's daemons has its own.
        process = subprocess.Popen(
            command, env=cluster.env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        wait_until(
            lambda: process.poll() is not None or "ready" in log.read_text().lower(),
            "the daemon",
            300,
        )
        assert process.poll() is None, f"the daemon did not start: {log.read_text()}"
        yield int(re.search(r"metrics are on \S+ port (\d+)", log.read_text())[1])
        assert process.poll() is None, f"the daemon died: {log.read_text()[-2000:]}"
        process.terminate()
        assert process.wait(60) == 0, f"the daemon did not stop cleanly: {log.read_text()[-2000:]}"
    finally:
        process.kill()
        process.wait()


def _round_counts(port, played_s):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    totals = Counter()
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            totals[sample.name.removeprefix("slurm_advisor_")] += sample.value
    return {
        "period_s": played_s / totals["rounds_total"],
        "round_s": totals["round_seconds_sum"] / totals["rounds_total"],
        "errors": totals["errors_total"],
    }


def _journal_counts(path):
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute("SELECT job_id, outcome FROM journal").fetchall()
    return {
        "writes": len(rows),
        "refused": sum(outcome == "refused" for _, outcome in rows),
        "most_writes_to_a_job": max(Counter(job for job, _ in rows).values(), default=0),
    }
