"""A kernel's key follows every import that can bring code or constants into it."""

import ast

import pytest

from slurm_advisor.compiled.sources import imports_in, source_digest
from tests.support.commands import ROOT


def digest(root, statement, **changed):
    files = {
        "__init__": "",
        "user": statement,
        "other": "Y = 1",
        "sub/__init__": "from .deep import X",
        "sub/deep": "from ..base import X",
        "base": "import pack.user\nX = 1",
    }
    for name, text in (files | changed).items():
        (file := root / "pack" / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return source_digest("pack.user", root / "pack/user.py")


@pytest.mark.parametrize(
    "statement",
    [
        "from pack.base import X",
        "from pack import base",
        "from pack import (\n    base as b,\n)",
        "from pack import (  # a (remark)\n    base,\n)",
        "import os, pack.base as b",
        "from . import base",
        "from .base import *",
        "from pack.sub import X",
        "from .sub import deep",
        "try:\n    import absent\nexcept ImportError:\n    from .base import X",
        "def constant():\n    from .base import X\n    return X",
    ],
)
def test_the_key_changes_with_what_is_imported_and_with_nothing_else(tmp_path, statement):
    first = digest(tmp_path / "a", statement)
    assert digest(tmp_path / "b", statement, base="import pack.user\nX = 2") != first
    assert digest(tmp_path / "c", statement, other="Y = 2") == first


def test_no_import_in_the_package_is_missed():
    for file in (ROOT / "slurm_advisor").rglob("*.py"):
        source, names = file.read_text(), set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names |= {origin + alias.name for alias in node.names}
        assert names <= set(imports_in(source, "slurm_advisor")), file
