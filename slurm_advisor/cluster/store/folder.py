"""The state folder, and the locks and flags by which commands and the daemon take turns."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from slurm_advisor.errors import AdvisorError, InputError

LOCK_NAME = "lock"
DAEMON_LOCK_NAME = "daemon.lock"
_RETRY_S = 0.05


class StateError(AdvisorError):
    """The state cannot be read or written, as on a full disk."""


class UnusableFolderError(StateError, InputError):
    pass


class BusyError(AdvisorError):
    """Someone else holds the lock."""


class Flag(StrEnum):
    """Empty files, which even a full disk has room for."""

    APPLYING = "applying"  # the queue may carry the daemon's values
    PAUSED = "paused"  # someone has run revert beside the daemon

    def is_up(self, folder: Path) -> bool:
        return os.path.exists(folder / self)  # noqa: PTH110, as Path's raises without access

    def put_up(self, folder: Path) -> None:
        with _explained(folder):
            os.close(open_private(folder / self))

    def take_down(self, folder: Path) -> None:
        with _explained(folder):
            (folder / self).unlink(missing_ok=True)


def state_folder(configured: str) -> Path:
    """Resolve the `state_dir` setting."""
    try:
        if configured:
            return Path(configured).expanduser()
        base = Path(os.environ.get("XDG_STATE_HOME", ""))
        return (base if base.is_absolute() else Path.home() / ".local/state") / "slurm-advisor"
    except RuntimeError:
        raise InputError("state_dir: no such home folder; give a full path") from None


def open_private(path: Path) -> int:
    """Create the file if need be. What root makes in the daemon's folder must stay the daemon's."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        handle = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return os.open(path, os.O_RDWR)
    folder = path.parent.stat()
    if os.geteuid() == 0 and folder.st_uid != 0:
        os.fchown(handle, folder.st_uid, folder.st_gid)
    return handle


@contextmanager
def writer_lock(folder: Path, wait_s: float = 0) -> Iterator[None]:
    """Held for one round."""
    busy = "another slurm-advisor is writing; try again when it has finished"
    with _locked(folder / LOCK_NAME, wait_s, busy):
        yield


@contextmanager
def daemon_lock(folder: Path) -> Iterator[None]:
    """Held for the daemon's life. It waits out a glance by `daemon_runs`."""
    with _locked(folder / DAEMON_LOCK_NAME, 0.5, "another slurm-advisord is running here"):
        yield


def daemon_runs(folder: Path) -> bool:
    try:
        with (folder / DAEMON_LOCK_NAME).open("rb") as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


@contextmanager
def _locked(path: Path, wait_s: float, busy: str) -> Iterator[None]:
    with _explained(path.parent):
        lock = open_private(path)
    try:
        deadline = time.monotonic() + wait_s
        # The kernel drops it when its holder dies, so it is never stale.
        while not _try_lock(lock, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise BusyError(f"{path.parent}: {busy}")
            time.sleep(_RETRY_S)
        yield
    finally:
        os.close(lock)


def _try_lock(handle: int, kind: int) -> bool:
    try:
        fcntl.flock(handle, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnusableFolderError(
            f"{folder}: cannot keep the journal here ({error.strerror}); set state_dir"
        ) from None
