"""Submit jobs to a test cluster, and keep what an admin would send us: a dump and a snapshot."""

import json
import os
from typing import NamedTuple
from unittest.mock import patch

from slurm_advisor.model.settings import Settings
from tests.support.commands import ADVISOR, run, wait_until

DUMP, SNAPSHOT = "jobs.sacct", "snapshot.json"
_FIELDS = (
    "JobID,JobIDRaw,User,Account,Partition,QOS,JobName,Submit,Eligible,Start,End,ElapsedRaw,"
    "Timelimit,NCPUS,NNodes,ReqMem,ReqTRES,AllocTRES,NodeList,Reservation,Constraints,Priority,"
    "Flags,SubmitLine,State"
)
# The machine is no faster for the fast clock, so Slurm's patience has to grow with it.
PATIENT_CONF = """\
MessageTimeout=300
TCPTimeout=100
JobAcctGatherType=jobacct_gather/none
SlurmdDebug=error
"""
PATIENT_SCHEDULERS = "max_sched_time=30,bf_max_time=300,bf_yield_interval=10000000"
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


class Submission(NamedTuple):
    at_s: int
    user: str
    options: tuple[str, ...]  # of sbatch
    runs_s: tuple[int, ...]  # one for each task of an array, which counts from 0


def without_tcp_delay(folder):
    """A cluster started within this passes the library on to all that share its clock."""
    library = folder / "no_delay.so"
    run(["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"], stdin=_NO_DELAY_C)
    return patch.dict(os.environ, LD_PRELOAD=str(library))


def on_its_clock(cluster):
    """Return the words that put a command on the cluster's clock."""
    return ["env", *(cluster.dir / "run/clock").read_text().splitlines()]


def now_s(cluster):
    return int(cluster.run(*on_its_clock(cluster), "date", "+%s").stdout)


def sacctmgr(cluster, *commands):
    for command in commands:
        cluster.run(*on_its_clock(cluster), "sacctmgr", "--immediate", *command.split())


def submit(cluster, job):
    """The script goes by stdin, so that SubmitLine does not give the run times away."""
    sleeps = " ".join(f"{run_s / cluster.speed:.3f}" for run_s in job.runs_s)
    script = f"#!/bin/sh\nset -- {sleeps}\nshift ${{SLURM_ARRAY_TASK_ID:-0}}\nexec sleep $1\n"
    words = "sbatch", "--parsable", "--output=/dev/null", *job.options
    return cluster.run(*words, user=job.user, stdin=script).stdout.strip()


def sacct(cluster, *options):
    """Without --state, sacct leaves out throttled tasks that have no eligible time."""
    scope = "--starttime=now-30days", "--endtime=now", "--state=PD,R,CA,CD,F,NF,PR,RQ,TO"
    words = "sacct", "--allusers", "--allocations", "--parsable2", *scope, *options
    return cluster.run(*on_its_clock(cluster), *words).stdout


def wait_for_accounting(cluster):
    """slurmctld tells slurmdbd of a job some seconds late."""

    def has_caught_up():
        words = "squeue", "--noheader", "--array", "--states=running", "--format=%i"
        running = set(cluster.run(*words).stdout.split())
        rows = [
            line.split("|") for line in sacct(cluster, "-n", "--format=JobID,State").splitlines()
        ]
        told = "DBD Agent queue size: 0" in cluster.run("sdiag").stdout
        return told and running == {job for job, state in rows if state == "RUNNING"}

    wait_until(has_caught_up, "accounting to catch up")


def dump(cluster, *options):
    return sacct(cluster, "--duplicates", f"--format={_FIELDS}", *options)


def save_snapshot(cluster, path):
    config = cluster.work_dir / "snapshot.toml"
    config.write_text(advisor_settings(cluster, cluster.work_dir / "snapshot-state"))
    cluster.run(*on_its_clock(cluster), *ADVISOR, "snapshot", "--output", path, "--config", config)


def record(cluster, folder):
    wait_for_accounting(cluster)
    (folder / DUMP).write_text(dump(cluster))
    save_snapshot(cluster, folder / SNAPSHOT)


def advisor_settings(cluster, state_dir):
    timeout_s = Settings().slurm_timeout_s * cluster.speed
    return f"state_dir = {json.dumps(str(state_dir))}\nslurm_timeout_s = {timeout_s}\n"
