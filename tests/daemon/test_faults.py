"""Things that go wrong around the daemon, on real Slurm. The tests make each round themselves."""

import os
import signal
import time
from contextlib import suppress

import pytest

from slurm_advisor.cluster.slurm import writer
from slurm_advisor.cluster.store.database import DAMAGED_NAME, DATABASE_NAME
from slurm_advisor.cluster.store.record import read_record
from tests.support.cluster import SCRIPT
from tests.support.commands import run
from tests.support.daemon import assert_untouched, updates_received


def lifted_and_one_held(cluster, service):
    service.round()
    factors = cluster.site_factors()
    cluster.run("scontrol", "hold", held := min(factors))
    return factors, held


def stop(service):
    assert service.take_back() is None


def test_slurmctld_dies_between_two_writes_and_comes_back(cluster, jobs, daemon, monkeypatch):
    daemon.configure(slurm_timeout_s=2, **{"slurm.backend": "commands"})
    service, send, sent = daemon.in_process(), writer._send, []

    def stop_controller_after_one(runner, burst):
        if len(sent) == 1:
            pid = int((cluster.dir / "pids/slurmctld").read_text().split()[0])
            os.kill(pid, signal.SIGTERM)
            cluster.wait_until(lambda: not is_listening(), "slurmctld to end")
        sent.append(burst)
        return send(runner, burst)

    def is_listening():
        return "is UP" in cluster.run("timeout", 1, "scontrol", "ping", check=False).stdout

    monkeypatch.setattr(writer, "BURST_SIZE", 1)
    monkeypatch.setattr(writer, "_send", stop_controller_after_one)
    try:
        service.round()
    finally:
        cluster.restart()
    assert (len(sent), daemon.status.failures) == (2, 1)
    cluster.wait_until_eligible(*jobs)
    assert len(cluster.site_factors()) == 1

    def has_recovered():
        service.round()
        return len(daemon.status.jobs) > 1

    cluster.wait_until(has_recovered)
    assert cluster.site_factors() == {job.job_id: job.site_factor for job in daemon.status.jobs}
    stop(service)
    assert_untouched(cluster, jobs)


def test_a_full_disk_ends_the_advice_until_there_is_room(cluster, jobs, daemon, small_disk):
    service = daemon.in_process()
    factors, held = lifted_and_one_held(cluster, service)
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(1 << 20))

    service.round()
    cluster.run("scontrol", "release", held)
    assert_untouched(cluster, jobs)
    updates = updates_received(cluster)
    service.round()
    assert updates_received(cluster) == updates

    (small_disk / "filler").unlink()
    service.round()
    assert cluster.site_factors().keys() == factors.keys()
    stop(service)
    assert_untouched(cluster, jobs)


@pytest.mark.parametrize("damage", ["overwritten", "cut short"])
def test_a_corrupt_state_is_set_aside(cluster, jobs, daemon, damage):
    service, path = daemon.in_process(), daemon.state / DATABASE_NAME
    factors, held = lifted_and_one_held(cluster, service)
    broken = b"junk" * 5000 if damage == "overwritten" else path.read_bytes()[:5000]
    path.write_bytes(broken)

    service.round()
    cluster.run("scontrol", "release", held)
    assert_untouched(cluster, jobs)
    assert DAMAGED_NAME in daemon.status.error
    assert (daemon.state / DAMAGED_NAME).read_bytes() == broken

    service.round()
    assert cluster.site_factors().keys() == factors.keys()


def test_revert_by_hand_works_on_a_corrupt_state(cluster, jobs, daemon, by_hand):
    daemon.in_process().round()
    assert cluster.site_factors()
    (daemon.state / DATABASE_NAME).write_bytes(b"junk" * 5000)
    assert "damaged" in by_hand("revert").stderr
    assert_untouched(cluster, jobs)


def test_an_admins_edits_stay(cluster, jobs, daemon, by_hand):
    service = daemon.in_process()
    service.round()
    raised, zeroed, lengthened = sorted(cluster.site_factors())[-3:]
    cluster.update(raised, "SiteFactor=500")
    cluster.update(zeroed, "SiteFactor=0")
    cluster.update(lengthened, "TimeLimit=600")

    service.round()
    assert lengthened not in cluster.site_factors()
    for _ in range(2):
        service.round()
        assert (cluster.site_factors()[raised], cluster.site_factors().get(zeroed)) == (500, None)
    stop(service)
    assert cluster.site_factors() == {raised: 500}
    assert cluster.field(lengthened, "TimeLimit") == "10:00:00"
    assert "someone has cleared it since" in by_hand("log", zeroed).stdout
    assert "passed by other jobs" in by_hand("log", jobs[0]).stdout


def test_the_clock_jumps(cluster, jobs, daemon, monkeypatch, caplog):
    daemon.configure(history_days=1)
    service, real_time = daemon.in_process(), time.time
    service.round()
    assert (journal := read_record(daemon.state, None, 100).changes)

    for jump_s in (400 * 86_400, -7200, 0):
        caplog.clear()
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda jump_s=jump_s: real_time() + jump_s)
            assert service.round() <= 1
        assert "the clock has jumped" in caplog.text
        assert cluster.site_factors() == {job.job_id: job.site_factor for job in daemon.status.jobs}

    assert cluster.site_factors()
    assert read_record(daemon.state, None, 100).changes[: len(journal)] == journal
    stop(service)
    assert_untouched(cluster, jobs)


def test_advice_stands_until_the_queue_changes_and_goes_with_a_bug(
    cluster, jobs, daemon, monkeypatch
):
    def broken_advisor(*_, **__):
        raise ZeroDivisionError

    service = daemon.in_process()
    service.round()
    monkeypatch.setattr(service._rounds, "_advise", broken_advisor)
    service.round()
    assert cluster.site_factors() and not daemon.status.error

    monkeypatch.setattr("slurm_advisor.control.rounds.STALE_ADVICE_S", 0)
    service.round()
    assert "a bug in slurm-advisor" in daemon.status.error
    assert_untouched(cluster, jobs)


@pytest.mark.parametrize("has_run", [False, True])
def test_a_folder_that_is_read_only_at_the_start(cluster, jobs, daemon, read_only, has_run):
    daemon.state.mkdir()
    if has_run:
        daemon.in_process().round()
        assert cluster.site_factors()
    read_only(True)
    daemon.start(until="Read-only file system); waiting")
    assert_untouched(cluster, jobs)

    read_only(False)
    daemon.wait_for("ready")
    cluster.wait_until(cluster.site_factors, "the advice")
    assert daemon.stop() == 0


def test_a_reload_keeps_the_qos_while_slurmdbd_is_down(cluster, jobs, daemon):
    service = daemon.in_process()
    service.round()
    assert (factors := cluster.site_factors())
    run([SCRIPT, "stop-dbd", cluster.dir])
    try:
        daemon.configure(slurm_timeout_s=20)
        service._reload()
        service.round()
    finally:
        run([SCRIPT, "start-dbd", cluster.dir])
    assert cluster.site_factors() == factors
    assert any("as last read" in warning for warning in daemon.status.warnings)
