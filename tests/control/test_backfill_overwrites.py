"""A backfill pass that has paused gives each job the priority that it had when the pass began."""

import pytest

from slurm_advisor.cli.main import cli
from slurm_advisor.cluster.slurm import writer
from slurm_advisor.cluster.slurm.commands import CommandsBackend
from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.control.backfill import REASON
from slurm_advisor.control.ended import watch_here
from slurm_advisor.control.revert import revert_round
from slurm_advisor.formats.config import load_settings
from tests.support.daemon import Daemon, busy_queue

# A pass pauses before each job, so one over six jobs takes about two seconds.
CONF = """\
SchedulerParameters=bf_continue,bf_interval=2,bf_max_time=30,bf_yield_interval=1,\
bf_yield_sleep=150000,sched_interval=1,batch_sched_delay=0
"""
ROUNDING = 10


@pytest.fixture(scope="module")
def site(start_module_cluster):
    cluster = start_module_cluster(CONF)
    cluster.jobs = busy_queue(cluster)
    return cluster


@pytest.fixture
def daemon(site, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(site.conf))
    daemon = Daemon(tmp_path, interval_s=60)
    yield daemon
    site.update(",".join(site.jobs), "SiteFactor=0")


@pytest.fixture
def in_a_pass(site, monkeypatch):
    """Hold back the next writes of ours until a pass has just begun."""
    send = writer._send

    def send_in_a_pass(runner, burst):
        monkeypatch.setattr(writer, "_send", send)
        site.wait_until(lambda: not is_backfilling(site))
        site.update(site.blocker, "Comment=a change, so that a pass follows")
        site.wait_until(lambda: is_backfilling(site))
        return send(runner, burst)

    return lambda: monkeypatch.setattr(writer, "_send", send_in_a_pass)


def is_backfilling(cluster):
    return "in the middle of backfilling" in cluster.run("sdiag").stdout


def lost(cluster):
    """Return, once no pass runs, the jobs whose priority is not the sum that sprio shows."""
    cluster.wait_until(lambda: not is_backfilling(cluster))
    real, summed = (
        dict(map(str.split, cluster.run(*command).stdout.splitlines()))
        for command in (("squeue", "-hr", "--format=%A %Q"), ("sprio", "-h", "--format=%i %Y"))
    )
    return {
        job: (real[job], summed[job])
        for job in summed
        if abs(int(real[job]) - int(summed[job])) > ROUNDING
    }


def by_hand(daemon, name):
    cli.main([name, f"--config={daemon.config}", "--backend=commands"], standalone_mode=False)


def test_apply_and_revert_write_again(site, daemon, in_a_pass, capsys):
    for command in ("apply", "revert"):
        in_a_pass()
        by_hand(daemon, command)
        assert lost(site) == {}
        assert bool(site.site_factors()) == (command == "apply")
        assert "backfill" in capsys.readouterr().out


def test_the_daemon_writes_again(site, daemon, in_a_pass):
    daemon.configure(interval_s=60, **{"slurm.backend": "commands"})
    service = daemon.in_process()
    in_a_pass()
    service.round()
    assert lost(site) == {} != site.site_factors()
    in_a_pass()
    service.take_back()
    assert lost(site) == {} == site.site_factors()


def test_a_pass_that_outlasts_a_command_is_mended_by_the_next(
    site, daemon, in_a_pass, monkeypatch, capsys
):
    for command in ("apply", "revert"):
        with monkeypatch.context() as patch:
            patch.setattr("slurm_advisor.control.backfill.PATIENCE_S", 0)
            in_a_pass()
            by_hand(daemon, command)
        assert "backfill pass" in capsys.readouterr().err
        assert lost(site)
        by_hand(daemon, command)
        assert lost(site) == {}


def test_an_arrays_task_and_its_remainder_are_written_again(site, daemon, in_a_pass):
    array, settings = site.submit_pending("--array=1-9"), load_settings(daemon.config)

    def is_lifted():
        site.update(array, "SiteFactor=161", "Nice=5000")  # so that a pass gets to it last
        site.update(f"{array}_2", "SiteFactor=261")
        return not lost(site)

    site.wait_until(is_lifted)
    in_a_pass()
    done = revert_round(CommandsBackend(Runner()), settings)
    again = {each.change.job.job_id for each in done.written if each.change.reason == REASON}
    assert again == {f"{array}_2", f"{array}_[1,3-9]"}
    assert lost(site) == {}
    site.run("scancel", array)


def test_the_watcher_of_ended_jobs_writes_again(site, daemon, in_a_pass):
    backend, settings = CommandsBackend(Runner()), load_settings(daemon.config)
    by_hand(daemon, "apply")
    site.run("scancel", job := max(site.site_factors()))
    done = revert_round(backend, settings)
    site.run("scontrol", "requeue", job)

    def is_eligible():
        site.update(job, "StartTime=now", "Nice=5000")  # so that a pass gets to it last
        return job in site.site_factors() and not lost(site)

    site.wait_until(is_eligible)
    in_a_pass()
    assert REASON in [each.change.reason for each in watch_here(backend, settings, done)]
    assert lost(site) == {} == site.site_factors()
