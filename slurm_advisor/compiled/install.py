"""Fill the installation with compiled kernels, and say which are still missing."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.compiled.cache import KernelCache
from slurm_advisor.compiled.folders import make_installed_folder

_PACKAGE = Path(__file__).parents[1]
_DECORATOR = re.compile(rb"^\s*@(\w+\.)*(kernel|leaf|inner)\b", re.MULTILINE)


class Installed(NamedTuple):
    folder: Path
    kernels: int
    size_bytes: int
    not_reached: list[str]


def install(warm_up: Callable[[], None]) -> Installed:
    """Keep what `warm_up` compiles, and drop what other versions left.

    A kernel that this process has already called is not compiled again, and so not kept.
    """
    folder = make_installed_folder()
    _import_kernels()
    KernelCache.installing = True
    try:
        warm_up()
    finally:
        KernelCache.installing = False
    names = {cache.prefix: cache.name for cache in KernelCache.every}
    reached, size_bytes = set(), 0
    for file in folder.glob("*.kernel"):
        if (prefix := file.name.rpartition("-")[0]) in names:
            reached.add(prefix)
            size_bytes += file.stat().st_size
        else:
            file.unlink(missing_ok=True)
    missing = sorted(name for prefix, name in names.items() if prefix not in reached)
    return Installed(folder, len(reached), size_bytes, missing)


def _import_kernels() -> None:
    for file in sorted(_PACKAGE.rglob("*.py")):
        if _DECORATOR.search(file.read_bytes()):
            parts = file.relative_to(_PACKAGE.parent).with_suffix("").parts
            importlib.import_module(".".join(parts).removesuffix(".__init__"))
