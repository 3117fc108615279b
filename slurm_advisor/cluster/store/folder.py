"""The state folder, and the locks and flags by which commands and the daemon take turns."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from slurm_advisor.errors import AdvisorError, InputError

LOCK_NAME = "lock"
DAEMON_LOCK_NAME = "daemon.lock"
WATCHER_LOCK_NAME = "watcher.lock"
_DISK_FAULTS = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE)
_RETRY_S = 0.05
_GLANCE_S = 0.5  # to wait out someone who only asks whether a lock is held


class StateError(AdvisorError):
    """The state cannot be read or written, as on a full disk."""


class UnusableFolderError(StateError, InputError):
    pass


class UnwritableFolderError(UnusableFolderError):
    """The disk or the folder's mode is at fault, and not `state_dir`, so it may pass."""


class BusyError(AdvisorError):
    """Someone else holds the lock."""


class Flag(StrEnum):
    """Empty files, which even a full disk has room for."""

    APPLYING = "applying"  # the queue may carry the daemon's values
    PAUSED = "paused"  # someone has run revert beside the daemon

    def is_up(self, folder: Path) -> bool:
        return os.path.exists(folder / self)  # noqa: PTH110, as Path's raises without access

    def put_up(self, folder: Path) -> None:
        with explained(folder):
            os.close(open_private(folder / self))

    def take_down(self, folder: Path) -> None:
        # On a read-only disk even a file that is not there cannot be removed.
        with explained(folder):
            if (folder / self).exists():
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
    """Held for the daemon's life."""
    with _locked(folder / DAEMON_LOCK_NAME, _GLANCE_S, "another slurm-advisord is running here"):
        yield


@contextmanager
def watcher_lock(folder: Path, wait_s: float = 0) -> Iterator[int]:
    """Held by the watcher of ended jobs. A process that inherits the handle keeps it held."""
    with _locked(folder / WATCHER_LOCK_NAME, wait_s, "ended jobs are being watched") as handle:
        yield handle


def daemon_runs(folder: Path) -> bool:
    return _is_locked(folder / DAEMON_LOCK_NAME)


class OutdatedSign:
    """Held by a daemon that cannot save its status: a lock on the folder, which needs no write."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._handle: int | None = None

    def put_up(self) -> None:
        with suppress(OSError):
            if self._handle is None:
                self._handle = os.open(self._folder, os.O_RDONLY)
            _wait_for_lock(self._handle, _GLANCE_S)

    def take_down(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = None

    def is_up(self) -> bool:
        return _is_locked(self._folder)


def _is_locked(path: Path) -> bool:
    try:
        handle = os.open(path, os.O_RDONLY)
        try:
            return not _try_lock(handle, fcntl.LOCK_SH)
        finally:
            os.close(handle)
    except OSError:
        return False


@contextmanager
def _locked(path: Path, wait_s: float, busy: str) -> Iterator[int]:
    with explained(path.parent):
        lock = open_private(path)
    try:
        if not _wait_for_lock(lock, wait_s):
            raise BusyError(f"{path.parent}: {busy}")
        yield lock
    finally:
        os.close(lock)


def _wait_for_lock(handle: int, wait_s: float) -> bool:
    """The kernel drops a lock when its holder dies, so it is never stale."""
    deadline = time.monotonic() + wait_s
    while not _try_lock(handle, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_RETRY_S)
    return True


def _try_lock(handle: int, kind: int) -> bool:
    try:
        fcntl.flock(handle, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        may_pass = error.errno in _DISK_FAULTS or _is_our_folder(folder)
        raise (UnwritableFolderError if may_pass else UnusableFolderError)(
            f"{folder}: cannot keep the journal here ({error.strerror}); set state_dir"
        ) from None


def _is_our_folder(folder: Path) -> bool:
    with suppress(OSError):
        return folder.is_dir() and folder.stat().st_uid == os.geteuid()
    return False
