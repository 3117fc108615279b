"""The backends that the contract holds for."""

import os
import signal
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.model.backend_settings import BackendSettings
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import Settings

# This skip holds in CI too: pyslurm must be built by hand for the cluster's release.
_NEEDS_PYSLURM = pytest.mark.skipif(not find_spec("pyslurm"), reason="pyslurm is not installed")
LIVE = [
    *(pytest.param(name, marks=pytest.mark.slurm) for name in ("commands", "rest", "rest-jwt")),
    pytest.param("pyslurm", marks=[pytest.mark.slurm, _NEEDS_PYSLURM]),
]


def settings_of(name, cluster, *, user=None, **others):
    if name == "rest-jwt":
        token_file = cluster.dir / f"{user}.token"
        token_file.write_text(cluster.token(user or cluster.operator))
        slurm = BackendSettings("rest", rest_url=cluster.rest_url, rest_token_file=str(token_file))
    else:
        slurm = BackendSettings(name, rest_url=cluster.rest_socket)
    placement = PlacementSettings(hint_queued_jobs=True)
    return Settings(slurm=slurm, history_days=0, placement=placement, **others)


def backend_named(name, cluster):
    return connect(settings_of(name, cluster))


@contextmanager
def frozen(cluster, daemon):
    pid = int((cluster.dir / "pids" / daemon).read_text().split()[0])
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
