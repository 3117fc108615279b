"""Choose how to reach Slurm."""

from importlib.util import find_spec

from slurm_advisor.cluster.slurm.commands import CommandsBackend
from slurm_advisor.cluster.slurm.pyslurm_backend import PyslurmBackend
from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.model.backend_settings import BACKEND_NAMES
from slurm_advisor.model.settings import Settings


def connect(
    settings: Settings, backend: str | None = None, docker: str | None = None
) -> CommandsBackend:
    """Return a backend, which first talks to Slurm when asked. None means the config's choice."""
    slurm = _chosen(settings, backend, docker)
    slurm.topology_file = settings.slurm.topology_file
    return slurm


def _chosen(settings: Settings, backend: str | None, docker: str | None) -> CommandsBackend:
    name = backend or settings.slurm.backend
    if name not in BACKEND_NAMES:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join(BACKEND_NAMES)}")
    container = settings.slurm.docker or None if docker is None else docker
    runner = Runner(container, settings.slurm_timeout_s)
    if name == "rest":
        # Imported here because httpx is slow to load.
        from slurm_advisor.cluster.slurm.rest.backend import RestBackend
        from slurm_advisor.cluster.slurm.rest.client import Client

        return RestBackend(runner, Client(settings.slurm, settings.slurm_timeout_s))
    if name == "pyslurm" and container:
        raise InputError("the backend pyslurm cannot reach into a container; choose commands")
    if name != "commands" and not container and find_spec("pyslurm"):
        return PyslurmBackend(runner, required=name == "pyslurm")
    if name == "pyslurm":
        raise SlurmError("pyslurm is not installed; build it for your Slurm, or choose commands")
    return CommandsBackend(runner)
