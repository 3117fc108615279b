"""What stands in the way of the cluster in Docker gets one line, and is left as it is."""

import os
import secrets
import shutil
import socket
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
import yaml

from slurm_advisor.formats.config import load_settings
from tests.support.commands import ADVISOR, ROOT, require, run
from tests.support.docker import (
    FOLDER,
    docker,
    remains_of,
    require_client,
    require_engine,
    require_free,
)

COMMANDS = {
    "start": (FOLDER / "cluster", "start"),
    "stop": (FOLDER / "cluster", "stop"),
    "fill-queue": (FOLDER / "fill-queue",),
    "dry-run": (*ADVISOR, "dry-run", "--docker", "slurmctld"),
    "revert": (*ADVISOR, "revert", "--docker", "slurmctld"),
}
# Without this right, root too is kept out by a socket's mode.
AS_A_USER = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()


@pytest.fixture(params=["docker is not on PATH", "no Docker engine", "you may not use"])
def obstacle(request):
    """Return what should be said, and the variables of a machine with that obstacle."""
    require(all(map(shutil.which, AS_A_USER[:1])), "needs setpriv")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # a socket needs a short path
        folder = Path(name)
        env = {**os.environ, "DOCKER_HOST": f"unix://{folder}/engine", "DOCKER_CONTEXT": ""}
        if "PATH" in request.param:
            for program in ("bash", "dirname", "realpath", *AS_A_USER[:1]):
                (folder / program).symlink_to(shutil.which(program))
            env["PATH"] = name
        else:
            require_client()
        if "may not" in request.param:
            with socket.socket(socket.AF_UNIX) as engine:
                engine.bind(f"{folder}/engine")
            (folder / "engine").chmod(0)
        yield request.param, env


@pytest.mark.parametrize("command", COMMANDS)
def test_without_an_engine_a_command_gives_one_line(obstacle, command):
    words, env = obstacle
    done = run([*AS_A_USER, *COMMANDS[command]], env=env, check=False)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert words in done.stderr


def test_without_an_engine_the_clusters_tests_skip_even_in_ci(obstacle):
    words, env = obstacle
    tests = (sys.executable, "-m", "pytest", "-pno:cacheprovider", "tests/docker/test_cluster.py")
    shown = run([*AS_A_USER, *tests], env=env | {"CI": "true"}, cwd=ROOT).stdout
    assert words in shown
    assert "passed" not in shown


@pytest.fixture
def name():
    require_engine()
    name = f"test{secrets.token_hex(6)}"
    require_free(name)  # which needs Compose
    return name


def assert_refused(name, culprit):
    env = {**os.environ, "CLUSTER": name}
    done = run(COMMANDS["start"], env=env, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert f"{culprit} is not ours" in done.stderr
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match=name):
        require_free(name)
    run(COMMANDS["stop"], env=env)


def test_anothers_container_of_our_name_is_left_alone(name, tmp_path):
    tarfile.open(tmp_path / "empty.tar", "w").close()
    image = docker("import", tmp_path / "empty.tar").stdout.strip()
    try:
        theirs = docker("create", f"--name={name}-slurmctld", image, "none").stdout.strip()
        try:
            assert_refused(name, f"the container {name}-slurmctld")
        finally:
            docker("rm", theirs)  # which fails if it is gone
    finally:
        docker("rmi", image)


def test_anothers_volume_of_our_name_is_left_alone(name):
    volume = f"{name}_var_lib_mysql"
    docker("volume", "create", f"--label=com.docker.compose.project={name}", volume)
    try:
        assert_refused(name, f"the volume {volume}")
        assert remains_of(name) == [volume]
    finally:
        docker("volume", "rm", volume)


def test_the_tests_leave_alone_a_cluster_that_a_user_has_made(name):
    labels = (f"--label=com.docker.compose.project={name}", "--label=slurm-advisor.cluster")
    docker("volume", "create", *labels, f"{name}_etc_slurm")
    try:
        with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="leave it alone"):
            require_free(name)
    finally:
        run(COMMANDS["stop"], env={**os.environ, "CLUSTER": name})
    assert remains_of(name) == []


def test_the_overlays_own_config_observes_and_keeps_its_state():
    service = yaml.safe_load((FOLDER / "compose.advisor.yml").read_text())["services"]["advisor"]
    settings = load_settings(FOLDER / "config.toml")
    assert settings.mode == "observe"
    assert f"advisor_state:{settings.state_dir}" in service["volumes"]
