"""Hash all the source that can bring code or constants into a module's kernels."""

import functools
import hashlib
import re
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

# Every command that needs a kernel waits for this, and `ast` takes ten times as long.
_IMPORT = re.compile(r"\n *(?:from ([\w.]+) )?import (\((?:#.*\n|[^#)])*|.*)")
_COMMENT = re.compile(r"#.*")
_NAME = re.compile(r"(?:^|[(,])\s*([\w.]+)")


@functools.cache
def source_digest(module: str, file: Path) -> str:
    """Hash a module and all that it imports from its own package, at any remove."""
    root = file.parents[module.count(".") + (file.name == "__init__.py")]
    files = _modules_of(root, module.partition(".")[0]) | {module: file}
    found, waiting = {}, {module}
    while waiting:
        name = waiting.pop()
        found[name], imported = _read(name, files[name])
        waiting.update(each for each in imported if each in files and each not in found)
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()


@functools.cache
def _modules_of(root: Path, package: str) -> dict[str, Path]:
    return {
        ".".join(file.parts[len(root.parts) :])[: -len(".py")].removesuffix(".__init__"): file
        for file in (root / package).rglob("*.py")
    }


@functools.cache
def _read(module: str, file: Path) -> tuple[str, frozenset[str]]:
    """Return a file's hash, and every name in its imports that may be a module."""
    source = file.read_bytes()
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    return hashlib.sha256(source).hexdigest(), frozenset(imports_in(source.decode(), package))


def imports_in(source: str, package: str) -> Iterator[str]:
    """Find the imports that begin a line, as all do in formatted code."""
    for origin, listed in _IMPORT.findall(f"\n{source}"):
        names = _NAME.findall(_COMMENT.sub("", listed))
        if origin:
            yield (origin := resolve_name(origin, package))
            yield from (f"{origin}.{name}" for name in names)
        else:
            for parts in (name.split(".") for name in names):
                yield from (".".join(parts[: end + 1]) for end in range(len(parts)))
