"""Keep compiled kernels on disk, one file for each kernel and set of argument types.

numba's own cache must be writable, is tied to a file's path and age, and misses a callee's edit.
"""

import fcntl
import functools
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

import llvmlite
import numba
import numpy as np
from numba.core import event, serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock

from slurm_advisor.compiled.folders import installed_folder, read_safely, user_folder
from slurm_advisor.compiled.preload import preload
from slurm_advisor.compiled.sources import source_digest

WAITING = "slurm-advisor:waiting"  # the event of waiting while another process compiles


class KernelCache(NullCache):  # type: ignore[misc]
    """Load from the installation or else from the user's folder, and save to the latter."""

    every: ClassVar[list["KernelCache"]] = []
    installing: ClassVar[bool] = False  # then only the installation is read and written

    def __init__(self, dispatcher: Any) -> None:
        function = dispatcher.py_func
        self._dispatcher, self._compile = dispatcher, dispatcher.compile
        self.name = f"{function.__module__}.{function.__qualname__}"
        # Hashed on import: by the first call, an upgrade may have changed the files.
        source = source_digest(function.__module__, Path(function.__code__.co_filename))
        self.prefix = f"{self.name}-{_hash(source, _toolchain(dispatcher.targetctx))}"

    def attach(self) -> None:
        self._dispatcher._cache, self._dispatcher.compile = self, self._compile_once
        self.every.append(self)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for data in self._stored(signature):
            preload()
            return CompileResult._rebuild(context, *pickle.loads(data))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        # Dynamic globals are addresses in this process.
        if (folder := self._writable()) is None or result.library.has_dynamic_globals:
            return
        data = serialize.dumps(result._reduce())
        try:
            _write(folder / self._file_name(signature), hashlib.sha256(data).digest() + data)
        except OSError:
            if self.installing:  # a user's full home only costs the next run time
                raise

    def _compile_once(self, signature: Any) -> Any:
        """Let one process compile, and the others load its work.

        Locks are taken from caller to callee, so no two processes wait for each other.
        """
        with global_compiler_lock, ExitStack() as held:
            known = sigutils.normalize_signature(signature)[0] in self._dispatcher.overloads
            if not known and not any(self._stored(signature)) and (folder := self._writable()):
                with suppress(OSError):  # some network file systems have no locks
                    held.enter_context(_locked(folder / f"{self._file_name(signature)}.lock"))
            return self._compile(signature)

    def _stored(self, signature: Any) -> Iterator[bytes]:
        name = self._file_name(signature)
        for find in (installed_folder,) if self.installing else (installed_folder, user_folder):
            if (folder := find()) and (content := read_safely(folder / name)):
                checksum, data = content[:32], content[32:]
                if hashlib.sha256(data).digest() == checksum:
                    yield data

    def _writable(self) -> Path | None:
        return installed_folder() if self.installing else user_folder()

    def _file_name(self, signature: Any) -> str:
        arguments = sigutils.normalize_signature(signature)[0]
        return f"{self.prefix}-{_hash(*map(_describe, arguments))}.kernel"


def _describe(kind: Any) -> object:
    """Spell out a type. numba's name for a named tuple leaves out its fields."""
    if isinstance(kind, numba.types.BaseTuple):
        return kind.name, getattr(kind, "fields", ()), [_describe(each) for each in kind]
    return kind.name


@functools.cache
def _toolchain(context: Any) -> object:
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    switches = bool(numba.config.BOUNDSCHECK), int(numba.config.OPT), numba.config.USING_SVML
    return versions, switches, context.codegen().magic_tuple()


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _write(path: Path, content: bytes) -> None:
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            os.fchmod(descriptor, 0o644)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with event.trigger_event(WAITING):
                fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
