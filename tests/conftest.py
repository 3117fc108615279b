"""Fixtures for every test. No test reaches the user's own state, or an installed Slurm."""

import os
from collections import Counter

import pytest

from tests.support.cluster import LiveCluster
from tests.support.commands import ADVISOR, ROOT, require, run

CLUSTER_FIXTURES = {"session_cluster", "start_cluster", "start_module_cluster"}
SLURM_VARIABLES = ("SLURM_", "SBATCH_", "SQUEUE_", "SACCT_", "SINFO_", "SPRIO_", "SCANCEL_")


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist then keeps the order below


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if CLUSTER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slurm)
    if hasattr(config, "workerinput"):
        # Long files first, so that no worker is left alone at the end. Docker's is the longest.
        sizes = Counter(item.path for item in items)
        items.sort(key=lambda item: (not item.get_closest_marker("docker"), -sizes[item.path]))


@pytest.fixture(scope="session", autouse=True)
def _no_installed_slurm(tmp_path_factory):
    """Point Slurm's commands at an empty file, with which they fail at once."""
    folder = tmp_path_factory.mktemp("isolated")
    (folder / "slurm.conf").write_text("# No cluster.\n")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(SLURM_VARIABLES)]:
            patch.delenv(name)
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("XDG_STATE_HOME", str(folder))
        yield


@pytest.fixture(autouse=True)
def state_dir(tmp_path_factory, monkeypatch):
    """The default state folder of this test, which does not exist yet."""
    home = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    return home / "slurm-advisor"


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    require(folder.is_dir(), "needs ../shared/data")
    return folder


@pytest.fixture
def cli(tmp_path):
    """Run slurm-advisor in `tmp_path`: `cli("dry-run", "--demo")`, whatever its exit code."""

    def run_advisor(*args, env=None, check=False, **options):
        env = {**os.environ, **(env or {})}
        return run([*ADVISOR, *args], env=env, cwd=tmp_path, check=check, **options)

    return run_advisor


@pytest.fixture(scope="session")
def session_cluster():
    live = LiveCluster()
    yield live
    live.stop()


@pytest.fixture
def cluster(session_cluster, monkeypatch):
    """The default test cluster with an empty queue. SLURM_CONF points at it."""
    monkeypatch.setenv("SLURM_CONF", str(session_cluster.conf))
    yield session_cluster
    session_cluster.reset()


def _cluster_factory():
    started = []

    def start(extra_conf="", **options):
        started.append(LiveCluster(extra_conf, **options))
        patch.setenv("SLURM_CONF", str(started[-1].conf))
        return started[-1]

    with pytest.MonkeyPatch.context() as patch:
        yield start
    for live in started:
        live.stop()


@pytest.fixture
def start_cluster():
    """Start a cluster for this test alone, and point SLURM_CONF at it.

    `start_cluster("PrivateData=jobs", accounting=False, files={"job_submit.lua": text})`
    """
    yield from _cluster_factory()


@pytest.fixture(scope="module")
def start_module_cluster():
    """As `start_cluster`, for a cluster that the tests of one module share."""
    yield from _cluster_factory()
