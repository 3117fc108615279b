"""`status` between two of the daemon's rounds, which are an hour apart here."""

import shutil
import signal

import pytest
from slurm_advisord import service

from tests.support.commands import ADVISOR, require_root, run
from tests.support.daemon import assert_untouched


@pytest.fixture
def lifted(cluster, jobs, daemon):
    daemon.configure(interval_s=3600)
    daemon.start()
    cluster.wait_until(lambda: daemon.status.jobs, "the first round")
    return cluster.site_factors()


def test_after_a_revert_beside_the_daemon(cluster, jobs, daemon, lifted, by_hand, read_only):
    read_only(True)  # the daemon does not notice before its next round
    as_reader = by_hand("status").stdout
    read_only(False)
    assert "applies its advice" in as_reader and f"it lifts {len(lifted)} jobs" in as_reader

    by_hand("revert")
    text, status = by_hand("status").stdout, by_hand("status", "--format=json").json()
    assert "is paused" in text and "would lift" in text and "systemctl reload" in text
    assert (status["mode"], status["rounds"], status["owes_revert"]) == ("paused", 1, False)

    daemon.kill()
    assert "revert" not in by_hand("status").stdout.partition("Last round")[0]
    assert_untouched(cluster, jobs)


def test_after_a_revert_that_failed(cluster, daemon, lifted, by_hand):
    no_slurm = {"SLURM_CONF": str(daemon.log_file.with_name("empty.conf"))}
    daemon.log_file.with_name("empty.conf").write_text("# No cluster.\n")
    assert by_hand("revert", env=no_slurm, check=False).returncode == 1
    assert cluster.site_factors() == lifted
    text = by_hand("status").stdout
    assert "is paused" in text and "not yet taken back" in text


def test_after_a_revert_for_a_dead_daemon(cluster, jobs, daemon, by_hand):
    daemon.in_process().round()
    before = by_hand("status", "--format=json").json()
    assert {job["job_id"] for job in before["jobs"]} == set(cluster.site_factors()) != set()

    by_hand("revert")
    after = by_hand("status", "--format=json").json()
    assert after["jobs"] == []
    assert (before["owes_revert"], after["owes_revert"]) == (True, False)
    assert "revert" not in by_hand("status").stdout


def test_a_daemon_that_starts_does_not_pass_for_the_last(cluster, jobs, daemon, monkeypatch):
    daemon.in_process().round()
    assert daemon.status.jobs
    while_compiling = []
    monkeypatch.setattr(service, "advise", lambda *_: while_compiling.append(daemon.status))
    daemon.in_process()._start()
    assert [(status.rounds, status.jobs) for status in while_compiling] == [(0, ())]


def test_when_the_daemon_cannot_write(cluster, jobs, daemon, lifted, by_hand, read_only):
    read_only(True)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("cannot save the status")
    assert_untouched(cluster, jobs)
    text, status = by_hand("status").stdout, by_hand("status", "--format=json").json()
    assert "cannot write" in text and "applies" not in text and "lifts" not in text
    assert (status["running"], status["outdated"], status["jobs"]) == (True, True, [])
    assert "kept the old settings" not in daemon.log

    read_only(False)
    daemon.process.send_signal(signal.SIGHUP)
    cluster.wait_until(lambda: daemon.status.rounds > 2, "a round")
    assert f"it lifts {len(lifted)} jobs" in by_hand("status").stdout

    daemon.kill()
    read_only(True)
    by_hand("revert")
    assert_untouched(cluster, jobs)
    text = by_hand("status").stdout
    assert "read-only" in text and "did not take" not in text


@pytest.mark.parametrize("closed", [".", "daemon.lock", "status.json"])
def test_a_caller_who_cannot_read_is_told_so(daemon, closed):
    require_root()
    daemon.state.mkdir()
    (daemon.state / "daemon.lock").touch()
    (daemon.state / "status.json").write_text('{"version":1,"pid":1,"mode":"apply","time_s":0}')
    shutil.chown(daemon.state / closed, "nobody")
    (daemon.state / closed).chmod(0o700)
    bound_by_modes = ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
    done = run([*bound_by_modes, *ADVISOR, "status", "--config", daemon.config], check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "the daemon's account" in done.stderr
