"""Run slurm-advisord on a test cluster, as a process or round by round in ours."""

import json
import re
import subprocess
import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from slurm_advisor.cluster.store.status import load_status
from slurm_advisor.formats.config import load_settings
from tests.support.commands import wait_until

DAEMON = (sys.executable, "-c", "from slurm_advisord.main import main; main()")
LIMITS_MIN = (240, 180, 120, 15, 5, 10)


def busy_queue(cluster):
    """Fill the cluster, and queue long jobs ahead of short ones. Return the waiting jobs."""
    cluster.blocker = cluster.fill()
    jobs = [cluster.sbatch("--nodes=4", "--exclusive", f"--time={limit}") for limit in LIMITS_MIN]
    cluster.wait_until_eligible(*jobs)
    return jobs


def updates_received(cluster):
    """slurmctld's own count of job updates."""
    found = re.search(r"REQUEST_UPDATE_JOB .*?count:(\d+)", cluster.run("sdiag").stdout)
    return int(found[1]) if found else 0


def assert_untouched(cluster, jobs):
    """No job is lost, held or left with advice."""
    listing = cluster.run("squeue", "-h", "-tPENDING", "--Format=JobID,PriorityLong,Prefer").stdout
    rows = {
        job: (int(priority) > 0, prefer)
        for job, priority, prefer in map(str.split, listing.splitlines())
    }
    assert rows == dict.fromkeys(jobs, (True, "(null)"))
    cluster.wait_until_eligible(*jobs)
    assert cluster.site_factors() == {}


class Daemon:
    def __init__(self, folder, **keys):
        self.config, self.log_file = folder / "daemon.toml", folder / "daemon.log"
        self.state = folder / "state"
        self.process = None
        self.configure(**keys)

    def configure(self, *, port=0, **keys):
        defaults = {"mode": "apply", "interval_s": 1, "history_days": 0}
        keys = defaults | {"state_dir": str(self.state)} | keys
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        table = f"[daemon]\nmetrics_port = {port}\nmax_backoff_s = 1\n"
        self.config.write_text("\n".join([*lines, table]))

    def in_process(self):
        """Return the service, whose rounds the test makes itself."""
        from slurm_advisord.service import Service

        return Service(self.config, load_settings(self.config))

    def start(self, env=None, until="ready"):
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen([*DAEMON, "--config", self.config], stderr=log, env=env)
        self.wait_for(until, timeout_s=400)  # it may have to compile
        return self

    def wait_for(self, text, timeout_s=60):
        def is_logged():
            assert text in self.log or self.process.poll() is None, self.log
            return text in self.log

        wait_until(is_logged, f"{text!r} in the log", timeout_s)

    def wait_rounds(self, count=1):
        """Wait for whole rounds that begin after this call."""
        last = self.status.rounds + count + 1
        wait_until(lambda: self.status.rounds >= last, f"round {last}")

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def status(self):
        return load_status(self.state)

    def metrics(self):
        """Return the samples by name and label values."""
        port = re.findall(r"metrics are on 127\.0\.0\.1 port (\d+)", self.log)[-1]
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        return {
            (sample.name.removeprefix("slurm_advisor_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }
