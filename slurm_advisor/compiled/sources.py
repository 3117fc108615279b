"""Hash all the source that can bring code or constants into a module's kernels."""

import ast
import functools
import hashlib
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path


@functools.cache
def source_digest(module: str, file: Path) -> str:
    """Hash a module and all that it imports from its own package, at any remove."""
    top = module.partition(".")[0]
    root = file.parents[module.count(".") + (file.name == "__init__.py")]
    found, waiting = {module: _read(module, file)[0]}, list(_read(module, file)[1])
    while waiting:
        name = waiting.pop()
        if name not in found and name.partition(".")[0] == top and (path := _file_of(root, name)):
            found[name], imported = _read(name, path)
            waiting += imported
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()


@functools.cache
def _file_of(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)


@functools.cache
def _read(module: str, file: Path) -> tuple[str, tuple[str, ...]]:
    """Return a file's hash, and every name in its imports that may be a module."""
    source = file.read_bytes()
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    return hashlib.sha256(source).hexdigest(), tuple(_imports(ast.parse(source), package))


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            parts = alias.name.split(".")
            yield from (".".join(parts[: end + 1]) for end in range(len(parts)))
    elif isinstance(node, ast.ImportFrom):
        origin = resolve_name("." * node.level + (node.module or ""), package)
        yield origin
        yield from (f"{origin}.{alias.name}" for alias in node.names)
    else:
        for block in ("body", "orelse", "handlers", "finalbody", "cases"):
            for child in getattr(node, block, ()):
                yield from _imports(child, package)
