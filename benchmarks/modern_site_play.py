"""Play the modern site on a fast test cluster, with or without the daemon, and keep the record."""

import json
import re
import shutil
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import datetime
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import modern_site_jobs as site
from benchmarks.modern_site_looks import looking
from slurm_advisor.cluster.store.database import DATABASE_NAME
from tests.support.cluster import LiveCluster
from tests.support.commands import wait_until
from tests.support.daemon import DAEMON
from tests.support.recording import (
    PATIENT_CONF,
    PATIENT_SCHEDULERS,
    advisor_settings,
    now_s,
    on_its_clock,
    record,
    sacctmgr,
    submit,
    without_tcp_delay,
)

FACTS = "played.json"  # written last, so it marks a whole run
SETTINGS = "advisor.toml"
_NICE = -15
_LIGHT_CONF = "ProctrackType=proctrack/pgid\n"  # linuxproc reads all of /proc at each job's end
_PATIENCE_S = 12 * 3600  # on the cluster's clock, after the last submission


def play(folder, seed, speed, *, caps=True, advising=None, looks=False):
    """`advising` is the text of the daemon's settings, or None for Slurm alone."""
    folder.mkdir(parents=True)
    facts = {"seed": seed, "speed": speed, "caps": caps, "advised": advising is not None}
    with _cluster(speed, caps) as cluster, looking(cluster, folder) if looks else nullcontext():
        if advising is None:
            facts |= _play_jobs(cluster, seed)
        else:
            with _daemon(cluster, advising, folder) as port:
                facts |= _play_jobs(cluster, seed)
                facts["daemon"] = _round_counts(port, facts["played_s"])
            facts["daemon"] |= _journal_counts(folder / "state" / DATABASE_NAME)
        for name in ("etc/slurm.conf", "etc/gres.conf", "log/slurmctld.log"):
            shutil.copy(cluster.dir / name, folder)
        record(cluster, folder)
    (folder / FACTS).write_text(json.dumps(facts, indent=1))


@contextmanager
def _cluster(speed, caps):
    parameters = f"SchedulerParameters={site.SCHEDULER_PARAMETERS},{PATIENT_SCHEDULERS}\n"
    with tempfile.TemporaryDirectory() as scratch:
        with without_tcp_delay(Path(scratch)):
            cluster = LiveCluster(site.CONF + PATIENT_CONF + _LIGHT_CONF + parameters, speed=speed)
        try:
            pids = [int(path.read_text().split()[0]) for path in (cluster.dir / "pids").iterdir()]
            _hurry(*pids)
            stock = ",".join([*cluster.users, cluster.operator])
            sacctmgr(cluster, f"delete user {stock}", "delete account physics,biology")
            sacctmgr(cluster, "delete qos onejob,fourcpus", *site.accounts(), *site.CAPS * caps)
            # slurmctld does not start with a partition whose QOS is yet to be made.
            own_qos = rf"PartitionName=({'|'.join(site.PARTITION_QOS)}) "
            cluster.conf.write_text(re.sub(own_qos, r"\g<0>QOS=\1 ", cluster.conf.read_text()))
            cluster.run("scontrol", "reconfigure")
            with _resuming(cluster):
                yield cluster
        finally:
            cluster.stop()


@contextmanager
def _resuming(cluster):
    """Now and then a slurmstepd of 22.05 hangs after a kill, and drains its node a minute later."""

    def resume():
        while not over.wait(1):
            for line in cluster.run("sinfo", "-hRN", "--format=%N %E").stdout.splitlines():
                node, reason = line.split(maxsplit=1)
                if reason.startswith("Kill task failed"):
                    words = "scontrol", "update", f"NodeName={node}", "State=RESUME"
                    cluster.run(*words, check=False)

    over = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(resume)
        try:
            yield
        finally:
            over.set()
        watching.result()


def _hurry(*pids):
    """A second without the CPU is a minute on the fast clock. Linux shares it out by session."""
    for pid in pids:
        with suppress(OSError):
            Path(f"/proc/{pid}/autogroup").write_text(str(_NICE))


def _play_jobs(cluster, seed):
    def scontrol(*words):
        cluster.run(*on_its_clock(cluster), "scontrol", *words)

    def is_empty():
        time.sleep(2)  # each query holds up the schedulers
        return not cluster.run("squeue", "--noheader", "--format=%i").stdout

    node = "update", f"NodeName={site.DRAINED}"
    events = [(job.at_s, partial(submit, cluster, job)) for job in site.submissions(seed)]
    events.append((site.DRAIN_S[0], partial(scontrol, *node, "State=DRAIN", "Reason=memory")))
    events.append((site.DRAIN_S[1], partial(scontrol, *node, "State=RESUME")))
    first_s, began_s = now_s(cluster), time.monotonic()
    start, end = (datetime.fromtimestamp(first_s + at_s).isoformat() for at_s in site.MAINTENANCE_S)
    window = f"StartTime={start}", f"EndTime={end}", f"Nodes={site.MAINTAINED}"
    scontrol("create", "reservation", "Reservation=firmware", "Users=root", "Flags=MAINT", *window)
    late_s = []
    for at_s, happen in sorted(events, key=lambda event: event[0]):
        time.sleep(max(0, began_s + at_s / cluster.speed - time.monotonic()))
        happen()
        late_s.append((time.monotonic() - began_s) * cluster.speed - at_s)
    wait_until(is_empty, "the queue to empty", _PATIENCE_S / cluster.speed)
    sdiag, log = cluster.run("sdiag").stdout, (cluster.dir / "log/slurmctld.log").read_text()
    return {
        "end_lag_s": int(re.search(r"COMPLETE_BATCH_SCRIPT.*?ave_time:(\d+)", sdiag)[1]) / 1e6,
        "backfill_s": int(re.findall(r"Mean cycle: +(\d+)", sdiag)[-1]) / 1e6,
        "stalled_s": sum(map(int, re.findall(r"completion process took (\d+)", log))),
        "first_s": first_s,
        "played_s": now_s(cluster) - first_s,
        "mean_late_s": sum(late_s) / len(late_s),
        "most_late_s": max(late_s),
    }


@contextmanager
def _daemon(cluster, extra_settings, folder):
    (folder / SETTINGS).write_text(
        f'mode = "apply"\n{advisor_settings(cluster, folder / "state")}'
        f'{extra_settings}\n[daemon]\nmetrics_port = 0\nlog_level = "debug"\n'
    )
    log = folder / "daemon.log"
    with log.open("w") as output:
        command = [*on_its_clock(cluster), *DAEMON, "--config", folder / SETTINGS]
        # Linux shares the CPU out by session, and each of Slurm's daemons has its own.
        process = subprocess.Popen(
            command, env=cluster.env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        _hurry(process.pid)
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
