"""The one process that a revert leaves, for ended jobs that could be requeued with our values."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.daemon import assert_untouched


@pytest.fixture
def watchers(daemon):
    """List the processes that were started to watch for this test's config."""

    def running():
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                words = path.read_text().split("\0")
                if f"--config={daemon.config}" in words and "revert" in words:
                    found.append(int(path.parent.name))
        return found

    yield running
    for pid in running():
        os.kill(pid, signal.SIGKILL)


def end_a_lifted_job(cluster, service):
    service.round()
    cluster.run("scancel", job := min(cluster.site_factors()))
    return job


def assert_cleared_on_requeue(cluster, ended, jobs, watchers):
    cluster.run("scontrol", "requeue", ",".join(ended))
    cluster.wait_until(lambda: not watchers(), "the watcher to end")
    cluster.update(",".join(ended), "StartTime=now")
    assert_untouched(cluster, jobs)


def test_one_watcher_serves_every_revert_and_stop(cluster, jobs, daemon, by_hand, watchers):
    service = daemon.in_process()
    first = end_a_lifted_job(cluster, service)
    for _ in range(2):
        by_hand("revert")
    [watcher] = watchers()

    second = end_a_lifted_job(cluster, service)
    service.take_back()
    assert watchers() == [watcher]
    assert_cleared_on_requeue(cluster, [first, second], jobs, watchers)


def test_a_full_disk_has_its_watcher_too(cluster, jobs, daemon, small_disk, by_hand, watchers):
    service = daemon.in_process()
    ended = end_a_lifted_job(cluster, service)
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(1 << 20))

    service.round()
    service.take_back()
    assert "in no journal" in by_hand("revert").stderr
    assert len(watchers()) == 1
    assert_cleared_on_requeue(cluster, [ended], jobs, watchers)
