"""What an admin does to a test cluster, and a backlog that tempts the advisor."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.support.commands import ADVISOR, wait_until

# Fair-share is recomputed once an hour, so one user's jobs keep equal priorities during a test.
STEADY = "PriorityCalcPeriod=60\n"
WHOLE_CLUSTER = ("--nodes=4", "--exclusive")  # such jobs run one by one


def advisor(site, *args, config="", clock=(), **options):
    """Run a command and parse its JSON. History is off: earlier tests' jobs would shape it.

    `clock` is a command that runs it on another clock.
    """
    path = site.work_dir / "advisor.toml"
    path.write_text(f"history_days = 0\nslurm_timeout_s = 3600\n{config}")
    return site.run(*clock, *ADVISOR, *args, "--config", path, "--format", "json", **options).json()


def complaints(site):
    checks = json.loads(site.advisor("doctor", "--format", "json", check=False).stdout)["checks"]
    return [check["message"] for check in checks if check["status"] != "ok"]


def backlog(site, *options, minutes=(240, 5, 5)):
    """Queue a long job and then short ones, which are worth lifting past it."""
    jobs = [site.sbatch(*(options or WHOLE_CLUSTER), f"--time={limit}") for limit in minutes]
    site.wait_until_eligible(*jobs)
    return jobs


def running(site, *options):
    job = site.sbatch(*options)
    site.wait_for_state(job, "RUNNING")
    return job


def lifted(site):
    return set(site.site_factors())


def priority(site, job):
    return int(site.field(job, "PriorityLong"))


def starts_in_min(advice, order="before"):
    """Return the minutes until each start that is forecast, in Slurm's order or in ours."""
    starts = {job["job_id"]: job[f"start_{order}_s"] for job in advice["jobs"]}
    return {job: (at - advice["taken_s"]) / 60 for job, at in starts.items() if at is not None}


def let_slurm_schedule(site):
    def passes():
        return int(re.search(r"Total cycles: +(\d+)", site.run("sdiag").stdout)[1])

    before = passes()
    wait_until(lambda: passes() >= before + 2, "two passes of the scheduler")


def sacctmgr(site, command):
    site.run("sacctmgr", "--immediate", *command.split())


def add_qos(site, name, settings):
    sacctmgr(site, f"add qos {name} {settings}")
    sacctmgr(site, f"modify user root set qos+={name}")
    wait_until(
        lambda: (
            not site.run(
                "sbatch", "--test-only", f"--qos={name}", "--wrap=true", check=False
            ).stderr.count("Invalid qos")
        ),
        f"slurmctld to learn of {name}",
    )


@contextmanager
def configured(site, pattern, replacement):
    """Change slurm.conf for a while."""
    before = site.conf.read_text()
    changed, count = re.subn(pattern, replacement, before, flags=re.MULTILINE)
    assert count == 1, pattern
    try:
        site.conf.write_text(changed)
        site.run("scontrol", "reconfigure")
        yield
    finally:
        site.conf.write_text(before)
        site.run("scontrol", "reconfigure")


@contextmanager
def slurmdbd_down(site):
    record = site.dir / "pids" / "slurmdbd"
    daemon = psutil.Process(int(record.read_text().split()[0]))
    daemon.send_signal(signal.SIGTERM)
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: daemon.status() == psutil.STATUS_ZOMBIE, "slurmdbd to end")
    try:
        yield
    finally:
        program = shutil.which("slurmdbd", path=f"{os.environ['PATH']}:/usr/sbin")
        launch = 'setsid "$0" -D >>slurmdbd.out 2>&1 & echo $! $(cut -d" " -f22 /proc/$!/stat)'
        with record.open("w") as pid_and_start:  # so that `test-cluster stop` ends it
            command = ["sh", "-c", launch, program]
            subprocess.run(
                command, cwd=site.dir / "log", env=site.env, stdout=pid_and_start, check=True
            )
        wait_until(
            lambda: site.run("sacctmgr", "show", "qos", check=False).returncode == 0, "slurmdbd"
        )
