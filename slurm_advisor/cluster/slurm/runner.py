"""Run Slurm's commands, here or in a container, unaffected by the caller's habits."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from slurm_advisor.errors import InputError, SlurmError

# Variables that change what a command selects or how it prints.
_SCRUBBED = (
    *("SQUEUE_", "SACCT_", "SACCTMGR_", "SINFO_", "SPRIO_", "SCONTROL_", "SSHARE_"),
    *("SBATCH_", "SCANCEL_"),
    *("SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML", "SLURM_DEBUG"),
)
_CONTAINER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_DOCKER_FAILURES = (125, 126, 127)
_DOCKER_ERROR = re.compile("from daemon|no such container", re.IGNORECASE)
_NO_ENGINE = re.compile("connect to the docker (daemon|api)|error during connect", re.IGNORECASE)


class CommandMissingError(SlurmError):
    """Slurm's commands are not installed here."""


class SlurmTimeoutError(SlurmError):
    """No answer came in time, so another way of asking would only double the wait."""


class Output(NamedTuple):
    stdout: str
    stderr: str
    returncode: int


@dataclass(frozen=True, slots=True)
class Runner:
    docker: str | None = None
    timeout_s: int = 30

    def __post_init__(self) -> None:
        if self.docker is not None and not _CONTAINER_NAME.fullmatch(self.docker):
            raise InputError(f"--docker: {self.docker!r} is not a container's name")

    def run(
        self, argv: Sequence[str], stdin: str = "", check: bool = True, time_mark: str = ""
    ) -> Output:
        """Run one command, with no shell. It prints times as epoch seconds, then `time_mark`.

        Raise SlurmError if it is missing or slow, or if slurmctld is down.
        Any other failure raises only with `check`.
        """
        forced = {"SLURM_BITSTR_LEN": "0", "SLURM_TIME_FORMAT": f"%s{time_mark}"}
        output = self._execute(argv, stdin, forced)
        if output.returncode == 0:
            return output
        cause = last_line(output.stderr or output.stdout) or f"exit code {output.returncode}"
        if self.docker and _NO_ENGINE.search(cause):
            raise SlurmError(
                "you may not use the Docker engine; join the group docker, or use sudo"
                if "permission denied" in cause.lower()
                else "no Docker engine answers; start it, or check DOCKER_HOST"
            )
        if self.docker and (output.returncode in _DOCKER_FAILURES or _DOCKER_ERROR.search(cause)):
            raise SlurmError(f"cannot run {argv[0]} in the container {self.docker}: {cause}")
        if "Unable to contact slurm controller" in output.stderr + output.stdout[-500:]:
            raise SlurmError(f"slurmctld is down or out of reach ({argv[0]} cannot contact it)")
        if "Socket timed out" in output.stderr:
            raise SlurmError(f"slurmctld is too slow ({argv[0]} timed out); try again later")
        if check:
            raise SlurmError(f"{argv[0]} failed: {cause}")
        return output

    def _execute(self, argv: Sequence[str], stdin: str, forced: dict[str, str]) -> Output:
        kept = {key: value for key, value in os.environ.items() if not key.startswith(_SCRUBBED)}
        try:
            done = subprocess.run(
                [*self._prefix(forced), *argv],
                input=stdin.encode(),
                capture_output=True,
                env=kept | forced,
                timeout=self.timeout_s,
                check=False,
            )
        except FileNotFoundError:
            if self.docker:
                raise SlurmError("docker is not on PATH, and --docker needs it") from None
            raise CommandMissingError(
                f"{argv[0]} is not on PATH: run this where Slurm's commands work,"
                " or use --docker CONTAINER, or try dry-run --demo"
            ) from None
        except subprocess.TimeoutExpired:
            raise too_slow(argv[0], self.timeout_s) from None
        return Output(
            done.stdout.decode(errors="replace"),
            done.stderr.decode(errors="replace"),
            done.returncode,
        )

    def _prefix(self, forced: dict[str, str]) -> list[str]:
        if self.docker is None:
            return []
        settings = [word for key, value in forced.items() for word in ("-e", f"{key}={value}")]
        return ["docker", "exec", "-i", *settings, self.docker]


def too_slow(asker: str, timeout_s: int) -> SlurmTimeoutError:
    return SlurmTimeoutError(
        f"Slurm is slow or down: {asker} gave no answer in {timeout_s} s"
        " (the setting is slurm_timeout_s)"
    )


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn an answer in a form that we do not know into one line."""
    try:
        yield
    except KeyError as error:
        raise SlurmError(f"cannot read the answer of {source}: it lacks {error}") from error
    except ValueError as error:
        raise SlurmError(f"cannot read the answer of {source}: {error}") from error


def last_line(text: str) -> str:
    """Return the line in which a command gives its reason for failing."""
    return text.strip().rpartition("\n")[2].strip()[:200]
