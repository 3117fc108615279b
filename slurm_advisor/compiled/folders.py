"""Where compiled kernels lie. We run what we find there, so no other user may write it."""

import functools
import os
import platform
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from slurm_advisor.errors import AdvisorError

_HERE = Path(__file__).resolve()
INSTALLED = _HERE.parent / "kernels" / platform.machine()


@functools.cache
def installed_folder() -> Path | None:
    """Return the folder that `slurm-advisor compile` filled, if it is there and safe."""
    with suppress(OSError):
        if _unsafe_part(INSTALLED) is None:
            return INSTALLED
    return None


def make_installed_folder() -> Path:
    """Make the installation's folder, for all to read, or say why this user cannot."""
    try:
        for folder in (INSTALLED.parent, INSTALLED):
            with suppress(FileExistsError):
                folder.mkdir(mode=0o755)
                folder.chmod(0o755)  # whatever the umask
        if unsafe := _unsafe_part(INSTALLED):
            raise AdvisorError(
                f"{unsafe}: it is a link, or another user can write it, "
                "so kernels under it would not be loaded"
            )
        tempfile.TemporaryFile(dir=INSTALLED).close()
    except OSError as error:
        raise AdvisorError(
            f"{INSTALLED}: cannot write it: {error.strerror}; "
            "run compile as the user who installed slurm-advisor"
        ) from None
    installed_folder.cache_clear()
    return INSTALLED


@functools.cache
def user_folder() -> Path | None:
    """Find or make a safe folder for what this user has to compile."""
    for base in _user_bases():
        with suppress(OSError, RuntimeError):  # the second is a loop of links
            base.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = base.resolve() / f"slurm-advisor-kernels-{os.geteuid()}"
            folder.mkdir(mode=0o700, exist_ok=True)
            if _unsafe_part(folder) is None and os.access(folder, os.W_OK, effective_ids=True):
                return folder
    return None


def read_safely(path: Path) -> bytes | None:
    """Read a file in one of these folders, unless it is missing or another user can write it."""
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and _is_trusted(status) and not status.st_mode & 0o022:
            return path.read_bytes()
    return None


def _user_bases() -> Iterator[Path]:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    yield from filter(Path.is_absolute, map(Path, (os.environ.get("NUMBA_CACHE_DIR", ""), cache)))
    with suppress(FileNotFoundError):
        yield Path(tempfile.gettempdir())


def _unsafe_part(folder: Path) -> Path | None:
    """Find the first step of a path that another user could replace or fill."""
    for part in (*reversed(folder.parents), folder):
        status = part.lstat()
        # In a sticky folder, such as /tmp, others can add entries but not replace ours.
        is_sticky = part != folder and status.st_mode & stat.S_ISVTX
        is_open = status.st_mode & 0o022 and not is_sticky
        if is_open or not stat.S_ISDIR(status.st_mode) or not _is_trusted(status):
            return part
    return None


def _is_trusted(status: os.stat_result) -> bool:
    # Whoever owns this file already decides what we run.
    return status.st_uid in (0, os.geteuid()) or status.st_uid == _HERE.stat().st_uid
