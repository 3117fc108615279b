"""The daemon's process on real Slurm, as an admin and systemd meet it."""

import os
import signal
import socket
import time
from contextlib import suppress

from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control.feeds import FACTORS_FILE
from slurm_advisor.model.settings import Settings
from tests.support.daemon import DAEMON, assert_untouched, updates_received


def test_observe_then_apply_then_observe(cluster, jobs, daemon, by_hand):
    updates = updates_received(cluster)
    daemon.configure(mode="observe", partitions=["main", "mian"])
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0slurm-advisor-test-{os.getpid()}")
        daemon.start({**os.environ, "NOTIFY_SOCKET": f"@{name[1:]}", "WATCHDOG_USEC": "60000000"})
        daemon.wait_rounds()
        systemd.setblocking(False)
        told = []
        with suppress(BlockingIOError):
            while True:
                told.append(systemd.recv(4096).decode().strip())
    assert told.index("READY=1") < told.index("WATCHDOG=1")

    status = by_hand("status", "--format=json").json()
    wished = {job["job_id"]: job["site_factor"] for job in status["jobs"]}
    assert status["running"] and wished
    assert daemon.metrics()["moved_jobs", "lifted"] == len(wished)
    assert daemon.metrics()["predicted_gain_seconds",] > 0
    assert "would have been lifted" in by_hand("log", next(iter(wished))).stdout
    assert daemon.log.count("the cluster has no 'mian'") == 1
    assert updates_received(cluster) == updates

    daemon.configure(mode="apply")
    daemon.process.send_signal(signal.SIGHUP)
    cluster.wait_until(lambda: cluster.site_factors() == wished, "the advice")

    daemon.configure(mode="aply")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("kept the old settings")
    daemon.wait_rounds()
    assert (daemon.status.mode, daemon.metrics()["config_ok",]) == ("apply", 0)
    assert daemon.metrics()["changes_total", "site_factor", "done"] == len(wished)
    assert updates_received(cluster) == updates + len(wished)

    daemon.configure(mode="observe")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for(f"took back {len(wished)}")
    assert daemon.stop() == 0
    assert_untouched(cluster, jobs)


def test_a_second_writer_is_refused_and_a_revert_pauses(cluster, jobs, daemon, by_hand):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        daemon.configure(port=taken.getsockname()[1])
        daemon.start()
        factors = cluster.wait_until(lambda: daemon.status.jobs and cluster.site_factors())
        assert daemon.log.count("no metrics") == 1

    second = cluster.run(*DAEMON, "--config", daemon.config, check=False)
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert "another slurm-advisord" in second.stderr
    cluster.run(*DAEMON, "--config", daemon.config, "--revert-after-stop")
    assert "slurm-advisord is applying" in by_hand("apply", check=False).stderr
    assert cluster.site_factors() == factors

    assert "now paused" in by_hand("revert").stderr
    daemon.wait_rounds()
    assert daemon.metrics()["mode", "paused"] == 1  # the port has come free
    assert_untouched(cluster, jobs)

    daemon.process.send_signal(signal.SIGHUP)
    cluster.wait_until(lambda: cluster.site_factors() == factors, "the advice to come back")
    assert daemon.stop() == 0
    assert_untouched(cluster, jobs)


def test_what_a_dead_daemon_left_goes_even_with_a_broken_config(cluster, jobs, daemon, by_hand):
    daemon.in_process().round()
    assert cluster.site_factors()
    assert "did not take its values back" in by_hand("status").stdout
    daemon.config.write_text("mode = ")
    flags = ("--config", daemon.config)

    refused = cluster.run(*DAEMON, *flags, check=False)
    cluster.run(*DAEMON, *flags, "--revert-after-stop", env={"STATE_DIRECTORY": str(daemon.state)})

    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert_untouched(cluster, jobs)


def test_a_job_that_ends_joins_the_history_and_scores_its_prediction(cluster, daemon):
    blocker, job = cluster.fill(), cluster.submit_pending(script="true")
    daemon.configure(history_days=1)
    service = daemon.in_process()
    service.round()
    value = service.metrics.registry.get_sample_value
    runs = value("slurm_advisor_history_runs")

    cluster.sbatch("--begin=now+3600")
    cluster.run("scancel", blocker)
    # A search by time finds a job only once its whole record has reached slurmdbd.
    listing = ("sacct", "-XnP", "--starttime=now-600", "--format=JobID,State")
    ends = {f"{job}|COMPLETED", f"{blocker}|CANCELLED"}
    cluster.wait_until(lambda: ends <= set(cluster.run(*listing).stdout.split()))
    service.round()

    assert value("slurm_advisor_history_runs") >= runs + 2
    ended = connect(Settings()).history(int(time.time()) - 600, ended_only=True)
    assert {job, blocker} <= set(ended["job_id"]) and ended["finished"].all()
    assert 590 < value("slurm_advisor_run_time_error_seconds_sum", {"estimate": "limit"}) <= 600


def test_the_plugin_is_fed_in_every_round_until_the_revert(cluster, jobs, daemon, tmp_path):
    daemon.configure(**{"glue.folder": str(tmp_path / "feeds"), "glue.site_factors": True})
    service, feed = daemon.in_process(), tmp_path / "feeds" / FACTORS_FILE
    service.round()
    feed.unlink()
    service.round()
    fed = [line.split()[0] for line in feed.read_text().splitlines()[1:-1]]
    assert fed and set(fed) == {job.job_id for job in daemon.status.jobs}
    service.take_back()
    assert not feed.exists()
    assert_untouched(cluster, jobs)
