import pytest

from tests.support.commands import require, run
from tests.support.daemon import Daemon, busy_queue


@pytest.fixture
def jobs(cluster):
    return busy_queue(cluster)


@pytest.fixture
def daemon(tmp_path):
    daemon = Daemon(tmp_path)
    yield daemon
    daemon.kill()


@pytest.fixture
def by_hand(cluster, daemon):
    def run(*args, **options):
        return cluster.advisor(*args, "--config", daemon.config, **options)

    return run


@pytest.fixture
def small_disk(daemon):
    daemon.state.mkdir()
    mounted = run(["mount", "-t", "tmpfs", "-o", "size=512k", "none", daemon.state], check=False)
    require(mounted.returncode == 0, "needs the right to mount a tmpfs")
    yield daemon.state
    run(["umount", "--lazy", daemon.state])


@pytest.fixture
def read_only(daemon):
    """Switch the state's file system to read-only, and back."""

    def switch(on):
        command = ["mount", "--bind", "-o", "ro", daemon.state] if on else ["umount", "--lazy"]
        done = run([*command, daemon.state], check=False)
        require(not on or done.returncode == 0, "needs the right to mount")

    yield switch
    switch(False)
