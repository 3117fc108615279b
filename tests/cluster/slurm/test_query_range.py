"""Under MaxQueryTimeRange, slurmdbd refuses an ordinary user a long period."""

import subprocess
import time
from datetime import datetime

import pytest

from tests.cluster.slurm.recording import Recorder, backend_of
from tests.support.cluster import SCRIPT

RANGE_S = 6


@pytest.fixture(scope="module")
def limited(start_module_cluster):
    """Jobs of each kind that span several ranges, and when the first was submitted."""
    site, began_s = start_module_cluster(), int(time.time())
    user = site.users[0]
    long = site.sbatch(user=user, script=f"srun sleep {2 * RANGE_S}")
    site.sbatch("--array=0-2%1", user=user, script="sleep 2")
    requeued, _ = (site.sbatch(user=user) for _ in range(2))
    site.wait_for_state(requeued, "RUNNING")
    cancelled = site.sbatch("--exclusive", "--nodes=4", user=user)
    site.sbatch("--exclusive", "--nodes=4", "--array=1-9", user=user)
    site.run("scontrol", "requeuehold", requeued)
    site.wait_for_state(long, "COMPLETED")
    site.run("scancel", cancelled)
    site.wait_until(lambda: "CANCELLED" in site.run("sacct", "-XP", f"--jobs={cancelled}").stdout)
    limit_queries(site, f"0:{RANGE_S}")
    return site, began_s


def limit_queries(site, longest):
    with (site.dir / "etc" / "slurmdbd.conf").open("a") as conf:
        conf.write(f"MaxQueryTimeRange={longest}\n")
    for command in ("stop-dbd", "start-dbd"):
        subprocess.run([SCRIPT, command, site.dir], check=True)


@pytest.mark.parametrize("read", ["history", "whole_history"])
def test_a_user_reads_the_same_runs_as_root(limited, read):
    site, began_s = limited

    def runs(user):
        history = getattr(backend_of(Recorder(user)), read)(began_s - 10)
        # The time so far of one that still runs grows between the reads.
        return sorted(repr(run if run.finished else run._replace(run_s=0)) for run in history)

    refused = site.run("sacct", "--starttime=now-60", user=site.users[1], check=False)
    assert "Too wide" in refused.stderr
    assert runs(site.users[1]) == runs(None)
    assert len(runs(None)) >= 8


def test_a_users_commands_get_the_history(limited):
    site, began_s = limited
    limit_queries(site, "7-0")
    since = f"--since={datetime.fromtimestamp(began_s - 20 * 86_400):%Y-%m-%d}"

    def answers(user):
        def run(*command):
            return site.advisor(*command, "--format=json", user=user)

        assert "no history" not in run("dry-run").stderr
        replayed = run("replay", since, "--policy=slurm", "--runs=1").json()["jobs"]
        return replayed, [(each["user"], each["jobs"]) for each in run("report").json()["users"]]

    replayed, reported = answers(site.users[1])
    assert (replayed, reported) == answers(None)
    assert replayed >= 4
