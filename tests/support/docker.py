"""A handle on the cluster of `make docker-cluster`; docs/reference/docker.md describes it."""

import json
import os
import shutil
import time

import pytest

from tests.support.commands import ROOT, require, run

FOLDER = ROOT / "deploy" / "docker"
CONFIG = "/etc/slurm-advisor/config.toml"  # on the login node
IMAGE, NETWORK = "slurm-advisor:debian12-slurm", "slurm_slurm-network"
_CHOICES = ("CLUSTER", "OVERRIDE", "HISTORY", "BOOTSTRAP", "MAKEFLAGS")


def docker(*args, **options):
    return run(["docker", *args], **options)


def require_engine():
    """With no engine, this skips in CI too."""
    answer = run(["bash", "-c", '. "$0" && need_engine', FOLDER / "engine.sh"], check=False)
    if answer.returncode:
        pytest.skip(answer.stderr.strip().removeprefix("engine.sh: "))
    require_client()
    engine = docker("info", "--format={{json .}}").json()
    is_remapped = {"name=rootless", "name=userns"} & set(engine.get("SecurityOptions") or ())
    require(
        engine.get("KernelVersion") == os.uname().release and not is_remapped,
        "needs an engine that runs as root on this host",
    )


def require_client():
    """Podman takes no notice of DOCKER_HOST, and a snap does not see our /tmp."""
    if not (program := shutil.which("docker")):
        pytest.skip("needs the docker command")
    is_dockers = docker("--version", check=False).stdout.startswith("Docker version")
    require(is_dockers and "/snap/" not in program, "needs Docker's own client, and not as a snap")


def eventually(condition, what, timeout_s=150):
    """As `wait_until`, but at a pace that suits the cost of `docker exec`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(0.5)
    return value


def remains_of(name):
    """Return the containers, volumes and networks of a Compose project, whoever made them."""
    label = f"--filter=label=com.docker.compose.project={name}"
    listings = (("ps", "--all"), ("volume", "ls"), ("network", "ls"))
    return [id_ for ls in listings for id_ in docker(*ls, "--quiet", label).stdout.split()]


def require_free(name):
    """The tests cancel every job and remove the cluster, so it must be one that they start."""
    require(not remains_of(name), f"a cluster named {name} exists, and the tests leave it alone")
    checked = run(
        [FOLDER / "cluster", "check"],
        env={**os.environ, "CLUSTER": name},
        check=False,
    )
    require(checked.returncode == 0, checked.stderr.strip())


class DockerCluster:
    """It has the usual names, any free ports, and its own copy of the settings."""

    def __init__(self, folder):
        require_engine()
        require_free("slurm")
        self._config = shutil.copytree(FOLDER / "etc", folder / "etc") / "advisor.toml"
        self._shipped = self._config.read_text()
        self._config.chmod(0o644)
        self._env = {name: value for name, value in os.environ.items() if name not in _CHOICES}
        self._env |= {"CLUSTER_ETC": str(folder / "etc"), "REST_PORT": "0", "METRICS_PORT": "0"}

    def start(self):
        """This takes a registry or a mirror, and PyPI, which only CI must have."""
        bootstrap = ("BOOTSTRAP=1",) if shutil.which("mmdebstrap") and os.geteuid() == 0 else ()
        done = self._make("docker-cluster", *bootstrap, check=False)
        require(done.returncode == 0, f"needs make docker-cluster to work:\n{done.stderr}")

    def stop(self):
        self._make("docker-stop")

    def _make(self, *args, **options):
        return run(["make", *args], env=self._env, cwd=ROOT, timeout_s=3600, **options)

    def compose(self, *args):
        return run([FOLDER / "cluster", "compose", *args], env=self._env)

    def run(self, *argv, on="slurmctld", user="root", **options):
        return docker("exec", "--interactive", f"--user={user}", on, *argv, **options)

    def inspect(self, container):
        return docker("container", "inspect", container).json()[0]

    def address(self, container):
        return self.inspect(container)["NetworkSettings"]["Networks"][NETWORK]["IPAddress"]

    def sbatch(self, *options, user="root", script="sleep 3000"):
        defaults = ("--parsable", "--output=/dev/null", "--time=60")
        return self.run("sbatch", *defaults, *options, "--wrap", script, user=user).stdout.strip()

    def queue(self, field, *options):
        """Return one field of `squeue --Format` by job."""
        listing = self.run("squeue", "--noheader", f"--Format=JobID,{field}:80", *options)
        return dict(map(str.split, listing.stdout.splitlines()))

    def site_factors(self):
        """Return the factors, 0 too, of the jobs that sprio shows."""
        lines = self.run("sprio", "--noheader", "--format=%i %S").stdout.splitlines()
        return {job: int(factor) for job, factor in map(str.split, lines)}

    def weights(self):
        lines = self.run("sinfo", "--noheader", "--Node", "--format=%N %w").stdout.splitlines()
        return {node: int(weight) for node, weight in map(str.split, lines)}

    def wait_for_accounting(self, jobs):
        """Slurm 22.05 refuses to update a job that slurmdbd has not indexed."""
        listing = ("sacct", "-nX", "--format=JobID", f"--jobs={','.join(jobs)}")
        eventually(lambda: set(self.run(*listing).stdout.split()) == set(jobs), "accounting")

    def cancel_all(self):
        if jobs := self.queue("State"):
            self.run("scancel", "--quiet", *jobs)
        eventually(lambda: not self.queue("State"), "the queue to empty")

    def configure(self, mode, tables=""):
        """Write the daemon's config in place, as its container has the file mounted."""
        text = self._shipped.replace('mode = "observe"', f'mode = "{mode}"')
        text = text.replace("interval_s = 15", "interval_s = 2")
        text = text.replace("[load]", "[load]\nmax_age_s = 8")
        self._config.write_text(text.replace("[daemon]", "[daemon]\nmax_backoff_s = 2") + tables)

    def reload(self, mode, tables=""):
        self.configure(mode, tables)
        docker("kill", "--signal=HUP", "advisor")
        self.wait_for_daemon(lambda status: status["mode"] == mode and not status["failures"])

    def wait_for_daemon(self, condition):
        """Wait until the status of a running daemon meets the condition, and return it."""
        command = ("slurm-advisor", "status", "--format=json", f"--config={CONFIG}")
        shown = None

        def holds():
            nonlocal shown
            shown = self.run(*command, on="advisor", user="slurm", check=False)
            status = json.loads(shown.stdout or "{}")
            if status.get("running") and status.get("rounds") and condition(status):
                return status
            time.sleep(1)  # each asking starts a Python
            return None

        try:
            return eventually(holds, "the daemon")
        except AssertionError as error:
            error.add_note(f"{shown}\n{docker('logs', '--tail=30', 'advisor').stderr}")
            raise

    def cut(self, container, *peers):
        """Drop the container's packets to these peers. Return a function that mends that."""
        addresses = [self.address(peer) for peer in peers]

        def route(verb):
            docker(
                *("run", "--rm", "--interactive", f"--network=container:{container}"),
                *("--cap-add=NET_ADMIN", "--entrypoint=ip", IMAGE, "-batch", "-"),
                stdin="".join(f"route {verb} blackhole {address}\n" for address in addresses),
            )

        route("add")
        return lambda: route("delete")
