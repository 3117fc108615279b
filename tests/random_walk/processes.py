"""Start and end the advisor, slurmdbd and slurmctld, each by the id that it was started with."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.support.commands import wait_until

DAEMON = (sys.executable, "-c", "from slurm_advisord.main import main; main()")
DAY_S = 86_400


class Advisor:
    """The daemon's interval is a day, so that it makes a round only when it is reloaded."""

    def __init__(self, cluster, folder):
        self._cluster, self._process, self._round_s = cluster, None, 0.3
        self._config, self.log = folder / "config.toml", folder / "daemon.log"
        self.state_dir = folder / "state"
        self._watchers = {}  # that revert left behind, with their start times
        self._config.write_text(
            f'mode = "apply"\ninterval_s = {DAY_S}\nstate_dir = "{self.state_dir}"\n'
            '[daemon]\nmetrics_address = ""\nlog_level = "debug"\nmax_backoff_s = 1\n'
            '[lending]\nqos = ["onejob"]\ncaps = ["MaxJobsPerUser"]\n'
        )

    @property
    def runs(self):
        return self._process is not None

    @property
    def watchers(self):
        """The processes that reverts and stops have left, and that still run."""
        return [
            pid for pid, ticks in self._watchers.items() if ticks and _start_ticks(pid) == ticks
        ]

    def round(self):
        """Let the daemon make one round, starting it if need be. Return its error, if any."""
        if not self.runs:
            with self.log.open("a") as log:
                self._process = subprocess.Popen(
                    [*DAEMON, "--config", self._config],
                    env=self._cluster.env,
                    cwd=self._cluster.work_dir,
                    stderr=log,
                    start_new_session=True,
                )
            return self._wait_for_round(1)["error"]
        number = self._status()["rounds"] + 1
        self._process.send_signal(signal.SIGHUP)
        status = self._wait_for_round(number)
        self._round_s = status["round_s"]
        return status["error"]

    def kill_in_round(self, part):
        """Kill the daemon once about this part of a round has passed."""
        self._process.send_signal(signal.SIGHUP)
        time.sleep(part * self._round_s)
        self.kill()

    def kill(self):
        if self.runs:
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)  # with its commands, as systemd would
            self._process.wait()
            self._process = None

    def close(self):
        self.kill()
        for pid in self.watchers:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def stop(self):
        """Return what went wrong, if anything."""
        self._process.terminate()
        code = self._process.wait(120)
        self._process = None
        self._note_watchers(self.log.read_text())
        return f"the daemon exited with {code}" if code else ""

    def command(self, name):
        """Return what went wrong, if anything."""
        done = self._cluster.advisor(name, "--config", self._config, check=False)
        self._note_watchers(done.stderr)
        return f"{name} exited with {done.returncode}: {done.stderr}" if done.returncode else ""

    def _note_watchers(self, told):
        for pid in re.findall(r"process (\d+) watches", told):
            self._watchers.setdefault(int(pid), _start_ticks(pid))

    def _status(self):
        path = self.state_dir / "status.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def _wait_for_round(self, number):
        deadline = time.monotonic() + 400  # it may have to compile
        while (status := self._status()).get("pid") != self._process.pid or (
            status["rounds"] < number
        ):
            assert self._process.poll() is None, f"the daemon died: {self.log.read_text()[-2000:]}"
            assert time.monotonic() < deadline, "the daemon's round does not end"
            time.sleep(0.02)
        return status


class Slurm:
    """Keeps the records in DIR/pids, so that deploy/test-cluster still ends every daemon."""

    def __init__(self, cluster):
        self._cluster, self._slurmdbd = cluster, None
        self.has_slurmdbd = True

    def stop_slurmdbd(self):
        if self.has_slurmdbd:
            self._end("slurmdbd", signal.SIGTERM)
            if self._slurmdbd:
                self._slurmdbd.wait()
            self.has_slurmdbd = False

    def start_slurmdbd(self):
        if self.has_slurmdbd:
            return
        cluster, logs = self._cluster, self._cluster.dir / "log"
        env = {**cluster.env, "PATH": f"{os.environ['PATH']}:/usr/sbin"}
        with (logs / "slurmdbd.out").open("a") as log:
            self._slurmdbd = subprocess.Popen(
                ["slurmdbd", "-D"], env=env, cwd=logs, stdout=log, stderr=log
            )
        pid = self._slurmdbd.pid
        (cluster.dir / "pids" / "slurmdbd").write_text(f"{pid} {_start_ticks(pid)}\n")
        wait_until(lambda: "high" in cluster.run("sacctmgr", "show", "qos", check=False).stdout)
        self.has_slurmdbd = True

    def restart_slurmctld(self):
        self._cluster.restart()
        self._cluster.run("scontrol", "reconfigure")  # or idle nodes take minutes to register

    def kill_slurmctld(self):
        """Let it save first: a write that Slurm itself forgets is not the advisor's fault."""
        saved = self._cluster.dir / "state" / "job_state"
        name = f"saved-{time.time_ns()}"
        job_id = self._cluster.sbatch("--hold", f"--job-name={name}")
        wait_until(lambda: _holds(saved, name), "slurmctld to save its jobs")
        self._end("slurmctld", signal.SIGKILL)
        self.restart_slurmctld()
        self._cluster.run("scancel", job_id)

    def outlast_backfill(self, job_id):
        """An edit of the walk's own that backfill overwrites is not the advisor's fault."""

        def is_idle():
            return "in the middle of backfilling" not in self._cluster.run("sdiag").stdout

        def recalculated_between_passes():
            wait_until(is_idle, "a backfill pass to end")
            self._cluster.run("scontrol", "update", f"JobId={job_id}", "Comment=x", check=False)
            return is_idle()

        wait_until(recalculated_between_passes, "a gap between backfill passes")

    def refusing_updates(self, job_ids):
        """Slurm 22.05 cannot update a job that awaited its database index at a restart."""
        probes = {
            job_id: subprocess.Popen(
                ["scontrol", "update", f"JobId={job_id}", "Requeue=1"],
                env=self._cluster.env,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            for job_id in job_ids
        }
        return [job for job, probe in probes.items() if b"DB index" in probe.communicate()[1]]

    def _end(self, name, number):
        pid, ticks = (self._cluster.dir / "pids" / name).read_text().split()
        assert _start_ticks(pid) == ticks, f"{name} has died"
        os.kill(int(pid), number)
        wait_until(lambda: _start_ticks(pid) != ticks, f"{name} to end")


def _holds(path, text):
    try:
        return text.encode() in path.read_bytes()
    except FileNotFoundError:  # for a moment, while Slurm replaces it
        return False


def _start_ticks(pid):
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == "Z" else fields[19]
