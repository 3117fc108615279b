"""A handle on one cluster of deploy/test-cluster; docs/reference/test-cluster.md describes it."""

import os
import pwd
import shlex
import shutil
import tempfile
from pathlib import Path

from tests.support.commands import ADVISOR, ROOT, require, require_root, run, wait_until

SCRIPT = ROOT / "deploy" / "test-cluster"


def use_chosen_release():
    """Put the commands of TEST_SLURM_ROOT first on PATH, for the code under test too."""
    if root := os.environ.get("TEST_SLURM_ROOT"):
        others = os.environ["PATH"].removeprefix(f"{root}/commands:")
        os.environ["PATH"] = f"{root}/commands:{others}"


def require_slurm(accounting=True, rest=False):
    use_chosen_release()
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    optional = ("slurmdbd", "mariadbd") * accounting + ("slurmrestd",) * rest
    for program in ("munged", "slurmctld", "slurmd", *optional):
        require(shutil.which(program, path=path), f"needs Slurm's test cluster: no {program}")


class LiveCluster:
    """Commands run as the test's own user, unless `user` names one of `users` or `operator`."""

    def __init__(self, extra_conf="", *, accounting=True, files=None, speed=1, rest=False):
        require_slurm(accounting, rest)
        require(speed == 1 or shutil.which("faketime"), "needs faketime for a fast clock")
        # Not pytest's folder: sockets need a short path, which every user can reach.
        self.dir = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
        self.work_dir = self.dir / "work"
        self.accounting, self.speed = accounting, speed
        etc = self.dir / "etc"
        etc.mkdir()
        etc.chmod(0o755)
        for name, text in {**(files or {}), "extra.conf": extra_conf}.items():
            (etc / name).write_text(text)
        switches = {"ACCOUNTING": str(int(accounting)), "SPEED": str(speed), "REST": str(int(rest))}
        run([SCRIPT, "start", self.dir, etc / "extra.conf"], env={**os.environ, **switches})
        words = shlex.split((self.dir / "env").read_text())
        self._variables = dict(word.split("=", 1) for word in words if word != "export")
        self.conf = Path(self._variables["SLURM_CONF"])

    @property
    def users(self):
        """Four ordinary users: two of account physics, then two of biology."""
        require_root()
        return self._variables["CLUSTER_USERS"].split()

    @property
    def operator(self):
        require_root()
        return self._variables["CLUSTER_OPERATOR"]

    @property
    def rest_socket(self):
        return self._variables["CLUSTER_REST_SOCKET"]

    @property
    def rest_url(self):
        return self._variables["CLUSTER_REST_URL"]

    def token(self, user):
        """Return a JWT for `rest_url`."""
        return self.run("scontrol", "token", f"username={user}").stdout.strip().partition("=")[2]

    @property
    def env(self):
        return {**os.environ, "SLURM_CONF": str(self.conf)}

    def run(self, *argv, user=None, env=None, **options):
        """Run a command against this cluster; a failure fails the test unless check=False."""
        env = {**self.env, **self._home_of(user), **(env or {})}
        return run([*_become(user), *argv], env=env, cwd=self.work_dir, **options)

    def advisor(self, *args, user=None, check=True, **options):
        """Run slurm-advisor. `.json()` of the result parses its output."""
        return self.run(*ADVISOR, *args, user=user, check=check, **options)

    def sbatch(self, *options, user=None, script="sleep 600"):
        """Submit a job, with a limit of ten minutes unless given, and return its id."""
        defaults = ("--parsable", "--output=/dev/null", "--time=10")
        return self.run("sbatch", *defaults, *options, "--wrap", script, user=user).stdout.strip()

    def submit_pending(self, *options, **keywords):
        """Submit a job that has to wait, and return its id once sprio shows it."""
        job_id = self.sbatch(*options, **keywords)
        self.wait_until_eligible(job_id)
        return job_id

    def wait_until_eligible(self, *raw_ids):
        """sprio omits a new or released job until the scheduler has looked at it."""
        wait_until(
            lambda: set(raw_ids) <= set(self.run("sprio", "-h", "--format=%i").stdout.split()),
            f"jobs {raw_ids} to be eligible",
        )

    def update(self, job_id, *settings, user=None):
        self.run("scontrol", "update", f"JobId={job_id}", *settings, user=user)

    def field(self, job_id, name):
        """Return one field of `squeue --Format`, for a job in any state."""
        listing = self.run("squeue", "-h", "--states=all", f"--jobs={job_id}", f"--Format={name}:0")
        return listing.stdout.strip()

    def site_factors(self):
        """Return the factors that are not 0, by raw job id, of the jobs that sprio shows."""
        lines = self.run("sprio", "--noheader", "--format=%i %S").stdout.splitlines()
        return {job: int(factor) for job, factor in map(str.split, lines) if int(factor)}

    def wait_until(self, condition, what="the condition", timeout_s=60):
        return wait_until(condition, what, timeout_s)

    def wait_for_state(self, job_id, state, timeout_s=60):
        wait_until(
            lambda: self.field(job_id, "State") == state, f"job {job_id} to be {state}", timeout_s
        )

    def fill(self, *options, user=None):
        """Occupy every node with one running job, and return its id."""
        nodes = len(set(self.run("sinfo", "-hN", "--format=%N").stdout.split()))
        job_id = self.sbatch("--exclusive", f"--nodes={nodes}", *options, user=user)
        self.wait_for_state(job_id, "RUNNING")
        return job_id

    def cancel_all(self):
        def queue_is_empty():
            jobs = set(self.run("squeue", "--all", "--noheader", "--format=%F").stdout.split())
            if jobs:
                self.run("scancel", "--quiet", *jobs, check=False)
            return not jobs

        wait_until(queue_is_empty, "the queue to empty")

    def reset(self):
        """Empty the queue, and undo changes to reservations, partitions' and nodes' states.

        Accounting is kept: history, fair-share usage, and whatever sacctmgr changed.
        """
        self.cancel_all()
        commands = [
            f"delete {line.split()[0]}"
            for line in self.run("scontrol", "-o", "show", "reservation").stdout.splitlines()
            if line.startswith("ReservationName=")
        ]
        for line in self.run("sinfo", "-ahN", "--format=%N %T %R %a").stdout.splitlines():
            node, state, partition, availability = line.split()
            if state.startswith(("drain", "down", "fail")):
                commands.append(f"update NodeName={node} State=RESUME")
            if availability != "up":
                commands.append(f"update PartitionName={partition} State=UP")
        if commands:
            self.run("scontrol", stdin="\n".join(dict.fromkeys(commands)) + "\n")
        for home in self.work_dir.glob("home-*"):
            shutil.rmtree(home)

    def restart(self):
        run([SCRIPT, "restart", self.dir])

    def stop(self):
        if self.dir.exists():
            run([SCRIPT, "stop", self.dir])
            shutil.rmtree(self.dir)

    def _home_of(self, user):
        if user is None:
            return {}
        home = self.work_dir / f"home-{user}"
        if not home.exists():
            home.mkdir(exist_ok=True)  # another thread may be here too
            shutil.chown(home, user)
        return {
            "USER": user,
            "LOGNAME": user,
            "HOME": str(home),
            "XDG_STATE_HOME": str(home / "state"),
            "XDG_CACHE_HOME": str(home / "cache"),
        }


def _become(user):
    if user is None:
        return []
    require_root()
    account = pwd.getpwnam(user)
    # The right to read lets the user run a Python that lives in root's home. Slurm sees the uid.
    return [
        "setpriv",
        f"--reuid={account.pw_uid}",
        f"--regid={account.pw_gid}",
        "--clear-groups",
        "--inh-caps=+dac_read_search",
        "--ambient-caps=+dac_read_search",
    ]
