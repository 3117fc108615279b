"""--docker and deploy/docker, through a stand-in docker that forwards to a real cluster."""

import os
import sys
from pathlib import Path

import pytest
import yaml

from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.formats.config import load_settings
from slurm_advisor.model.backend_settings import BackendSettings
from slurm_advisor.model.settings import Settings
from tests.support.commands import ROOT, run

FOLDER = ROOT / "deploy" / "docker"
# As docker does, it passes on only the variables named with -e.
DOCKER = """#!/bin/sh
[ "$1 $2" = "exec -i" ] || exit 125
shift 2
while [ "$1" = -e ]; do variables="$variables $2"; shift 2; done
[ "$1" = slurmctld ] || {{ echo "Error response from daemon: No such container: $1" >&2; exit 1; }}
shift
exec env -i PATH="{path}" SLURM_CONF="{conf}" $variables "$@"
"""
# As in slurm-docker-cluster: two equal nodes, and no priority weights.
LIKE_THE_DOCKER_CLUSTER = """\
NodeName=c1 CPUs=4 RealMemory=8000
NodeName=c2 CPUs=4 RealMemory=8000
PriorityWeightAge=0
PriorityWeightFairshare=0
PriorityWeightQOS=0
DefMemPerCPU=0
"""


@pytest.fixture(scope="module")
def site(start_module_cluster):
    return start_module_cluster(LIKE_THE_DOCKER_CLUSTER)


@pytest.fixture
def host(site, tmp_path):
    """The variables of a machine on which only docker reaches the cluster."""
    (tmp_path / "docker").write_text(DOCKER.format(path=os.environ["PATH"], conf=site.conf))
    (tmp_path / "docker").chmod(0o755)
    (tmp_path / "none.conf").write_text("# No cluster.\n")
    path = f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    return {**os.environ, "PATH": path, "SLURM_CONF": str(tmp_path / "none.conf")}


def test_fill_the_queue_then_apply_and_revert(site, host, cli):
    assert "Lifting" in run([FOLDER / "fill-queue"], env=host).stdout
    assert (len(site.run("squeue", "-h").stdout.splitlines()), site.site_factors()) == (9, {})
    cli("apply", "--docker", "slurmctld", env=host, check=True)
    assert site.site_factors()
    cli("revert", "--docker", "slurmctld", env=host, check=True)
    assert site.site_factors() == {}

    other = site.sbatch("--hold")
    run([FOLDER / "fill-queue", "--clear"], env=host)
    site.wait_until(lambda: site.run("squeue", "-ho%i").stdout.split() == [other])


def test_the_config_names_the_container_unless_the_flag_does(site, host, monkeypatch):
    site.sbatch("--hold")
    direct = connect(Settings(), "commands").snapshot()
    for name in ("PATH", "SLURM_CONF"):
        monkeypatch.setenv(name, host[name])
    settings = Settings(slurm=BackendSettings(docker="slurmctld"))
    assert connect(settings).snapshot().jobs == direct.jobs != ()
    with pytest.raises(SlurmError, match="No such container"):
        connect(settings, docker="other").snapshot()
    with pytest.raises(InputError, match="container"):
        connect(settings, "pyslurm")


def test_the_overlay_observes_and_keeps_its_state():
    service = yaml.safe_load((FOLDER / "compose.advisor.yml").read_text())["services"]["advisor"]
    settings = load_settings(FOLDER / "config.toml")
    assert settings.mode == "observe"
    assert f"advisor_state:{settings.state_dir}" in service["volumes"]
    assert (ROOT / service["build"]["dockerfile"]).is_file()
