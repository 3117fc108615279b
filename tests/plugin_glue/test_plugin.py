"""The site_factor plugin, built from Slurm's source and loaded by a real slurmctld."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.plugin_glue.support import carrier, controller_log, make, running
from tests.support.cluster import require_slurm
from tests.support.commands import require, require_root

SPEED = 1 if os.environ.get("TEST_SLURM_ROOT") else 40
PERIODS_S = 30 + 240 / SPEED


class Site:
    def __init__(self, start_cluster, folder):
        self.plugin, self.local = folder / "site_factor_advisor.so", folder / "local"
        self.file = self.local / "site-factors"
        self.local.mkdir(mode=0o700)
        make("plugin", folder)
        [slurms] = Path("/usr/lib").glob("*/slurm-wlm")
        self.cluster = start_cluster(
            f"NodeName=n1 CPUs=4 RealMemory=8000\nPluginDir={slurms}:{folder}\n"
            "PriorityCalcPeriod=1\nPrioritySiteFactorPlugin=site_factor/advisor\n"
            "SchedulerParameters=bf_continue,bf_interval=10,sched_interval=10\n"
            f"PrioritySiteFactorParameters={self.local}\n",
            speed=SPEED,
        )
        self.clock = ["env", *(self.cluster.dir / "run/clock").read_text().splitlines()]

    def waiting(self, *options):
        return self.cluster.submit_pending("--time=600", *options)

    def line(self, job_id, factor, cpus=1, submit_shift_s=0, restarts=0):
        listing = ("squeue", "-h", f"--jobs={job_id}", "--format=%V")
        submit_s = int(
            self.cluster.run(*listing, env={"SLURM_TIME_FORMAT": "%s"}).stdout.split()[0]
        )
        return f"{job_id} {submit_s + submit_shift_s} {restarts} {cpus} 600 {factor}\n"

    def write(self, *lines, mode=0o600, owner=0):
        now_s = int(self.cluster.run(*self.clock, "date", "+%s").stdout)
        draft = self.local / "draft"
        draft.write_text(f"site-factors 1 {now_s} {now_s + 86_400} 0\n{''.join(lines)}end\n")
        draft.chmod(mode)
        os.chown(draft, owner, 0)
        draft.replace(self.file)

    def hasten(self):
        """With no fast clock, a restart brings the next period forward."""
        if SPEED == 1:
            self.cluster.restart()

    def wait_for_factors(self, wanted):
        self.hasten()
        self.cluster.wait_until(
            lambda: self.cluster.site_factors() == wanted, f"the factors {wanted}", PERIODS_S
        )


@pytest.fixture(scope="module")
def module_site(start_module_cluster, tmp_path_factory):
    require_slurm()
    require_root()
    require(shutil.which("cc") and shutil.which("dpkg-source"), "needs gcc and dpkg-dev")
    return Site(start_module_cluster, tmp_path_factory.mktemp("plugin"))


@pytest.fixture
def site(module_site):
    module_site.filler = module_site.cluster.fill("--time=600")
    yield module_site
    module_site.file.unlink(missing_ok=True)
    module_site.cluster.cancel_all()


@pytest.fixture
def config(site, tmp_path):
    path = tmp_path / "advisor.toml"
    path.write_text(
        f'mode = "apply"\ninterval_s = {min(SPEED, 30)}\nslurm_timeout_s = 3600\n'
        f'[daemon]\nmetrics_address = ""\n[glue]\nfolder = "{tmp_path}/feeds"\n'
        f'site_factors = true\nlifetime_s = {20 + 6 * SPEED}\nplugin_file = "{site.plugin}"\n'
    )
    return path


def test_the_daemons_advice_reorders_jobs_and_lapses_when_it_is_killed(site, config, tmp_path):
    cluster, user = site.cluster, site.cluster.users[0]
    first, *later = (
        cluster.submit_pending("--exclusive", f"--time={minutes}", user=user)
        for minutes in (900, 60, 70)
    )
    daemon = [*site.clock, Path(sys.executable).with_name("slurm-advisord"), "--config", config]
    with (
        carrier(tmp_path / "feeds", site.local, tmp_path / "carrier.log"),
        running(daemon, tmp_path / "daemon.log", env=cluster.env) as process,
    ):
        cluster.wait_until(lambda: set(cluster.site_factors()) == set(later), "the boosts", 150)
        cluster.run("scancel", site.filler)
        cluster.wait_for_state(later[0], "RUNNING")
        assert cluster.field(first, "State") == "PENDING"
        assert set(cluster.site_factors()) == {later[1]}
        process.kill()
        cluster.wait_until(lambda: not cluster.site_factors(), "the advice to lapse", PERIODS_S)
        assert site.file.exists()
    priorities = [int(cluster.field(job, "PriorityLong")) for job in (first, later[1])]
    assert priorities[0] >= priorities[1]
    assert "it has expired" in controller_log(cluster)
    assert "REQUEST_UPDATE_JOB" not in cluster.run("sdiag").stdout


def test_only_the_very_job_that_was_advised_is_lifted(site):
    cluster = site.cluster
    plain, admins, reused, requeued, grown, niced = (site.waiting() for _ in range(6))
    held = cluster.sbatch("--hold")
    array = site.waiting("--array=1-5")
    cluster.update(admins, "SiteFactor=500")
    cluster.update(grown, "NumCPUs=2")
    cluster.update(niced, "Nice=5")
    cluster.update(f"{array}_2", "Comment=split")
    task = cluster.field(f"{array}_2", "JobID")
    cluster.wait_until_eligible(task)
    site.write(
        site.line(plain, 161),
        site.line(admins, 261),
        site.line(reused, 361, submit_shift_s=-1),
        site.line(requeued, 461, restarts=1),
        *(site.line(job, 561) for job in (grown, niced, held, array)),
        site.line(task, 661),
    )
    site.wait_for_factors({plain: 161, admins: 500, task: 661})
    cluster.update(plain, "NumCPUs=3")
    assert plain not in cluster.site_factors()  # at once, not at the next period
    site.file.unlink()
    site.wait_for_factors({admins: 500})


def test_revert_clears_the_factors_and_they_stay_cleared(site, config, tmp_path):
    job = site.waiting()
    config.write_text(config.read_text().replace(f"{tmp_path}/feeds", str(site.local)))
    site.write(site.line(job, 161))
    site.wait_for_factors({job: 161})
    site.cluster.advisor("revert", "--config", config)
    assert not site.file.exists()
    site.wait_for_factors({})


def test_a_bad_file_is_ignored_and_logged_once(site, tmp_path):
    job = site.waiting()
    line = site.line(job, 161)

    def link():
        site.write(line)
        site.file.replace(site.local / "real")
        site.file.symlink_to("real")

    def fifo():
        os.mkfifo(site.local / "fifo", 0o600)
        (site.local / "fifo").replace(site.file)

    faults = [
        ("others than root and SlurmUser can write to it\n", lambda: site.write(line, mode=0o620)),
        ("symbolic link", link),
        ("others than root and SlurmUser can write to it\n", lambda: site.write(line, owner=5)),
        ("not a regular file", fifo),
        ("too large", lambda: site.write(line * 60_000)),
        ("lacks our mark", lambda: site.write(site.line(job, 100))),
        ("malformed", lambda: site.write(line, "\0\xff 12\n")),
    ]
    for message, spoil in faults:
        seen = len(controller_log(site.cluster))
        spoil()
        site.hasten()
        site.cluster.wait_until(
            lambda m=message, at=seen: m in controller_log(site.cluster)[at:], message, PERIODS_S
        )
        assert not site.cluster.site_factors()
    time.sleep(3)  # two more periods of the fast clock
    assert controller_log(site.cluster).count("malformed") == 1
    site.write(line)
    site.wait_for_factors({job: 161})


def test_doctor_reads_the_release_from_the_built_file(site, config, tmp_path):
    def release_check():
        done = site.cluster.advisor("doctor", "--config", config, "--format=json")
        return {each["check"]: each for each in json.loads(done.stdout)["checks"]}["plugin_release"]

    assert release_check()["status"] == "ok"
    assert "site_factors = true" in site.cluster.advisor("doctor", check=False).stdout
    release = site.cluster.run("sinfo", "--version").stdout.split()[-1]
    other = release[:3] + "01" + release[5:]
    older = tmp_path / "older.so"
    older.write_bytes(site.plugin.read_bytes().replace(release.encode(), other.encode()))
    config.write_text(config.read_text().replace(str(site.plugin), str(older)))
    check = release_check()
    assert check["status"] == "warning"
    assert f"built for Slurm {other}, but the cluster runs {release}" in check["message"]
