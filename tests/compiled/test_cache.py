"""Where kernels are kept and loaded from, on an installation of three small ones."""

import json
import os
import pwd
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from slurm_advisor.compiled import folders
from tests.support.commands import ROOT, require_root, run

NOBODY = pwd.getpwnam("nobody").pw_uid
HEAD = "from slurm_advisor.compiled import leaf\n"
MODULES = {
    "low": f"{HEAD}@leaf\ndef low(x):\n    return x + 1\n",
    "high": f"{HEAD}from . import low\n@leaf\ndef high(x):\n    return 2 * low.low(x)\n",
    "apart": f"{HEAD}@leaf\ndef apart(x):\n    return -x\n",
}
CALL = """
import json
from numba.core import event
from slurm_advisor.high import high
from slurm_advisor.apart import apart
with event.install_recorder("numba:compile") as seen:
    value = high(1) + apart(0)
names = {each.data["dispatcher"].__name__ for _, each in seen.buffer}
print(json.dumps([value, sorted(names & {"low", "high", "apart"})]))
"""
INSTALL = """
import json, os
from slurm_advisor.compiled.install import install
from slurm_advisor.high import high
os.umask(0o077)
print(json.dumps(install(lambda: high(1)).not_reached))
"""
ALL = ["apart", "high", "low"]


def copy_package(source, target, *left_out):
    """Copy with safe modes, whatever those of the checkout."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__", *left_out))
    for path in (target, *target.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


@pytest.fixture
def site(tmp_path):
    package = tmp_path / "site/slurm_advisor"
    package.parent.mkdir(mode=0o755)
    package.mkdir(mode=0o755)
    copy_package(ROOT / "slurm_advisor/compiled", package / "compiled", "kernels")
    shutil.copy(ROOT / "slurm_advisor/errors.py", package)
    for name, text in {"__init__": "", **MODULES}.items():
        (package / f"{name}.py").write_text(text)
    return package.parent


def python(site, *args, become=(), **options):
    env = {"HOME": str(site.parent), "PYTHONDONTWRITEBYTECODE": "1", "PATH": os.defpath}
    return run([*become, sys.executable, *args], env=env, cwd=site, **options)


def call(site):
    return python(site, "-c", CALL).json()


def test_an_edit_recompiles_only_what_depends_on_it_and_a_damaged_file_is_made_again(site):
    assert call(site) == [4, ALL]
    (site / "slurm_advisor/low.py").write_text(MODULES["low"].replace("+ 1", "+ 2"))
    assert call(site) == [6, ["high", "low"]]
    (file,) = site.parent.glob(".cache/*/*.apart-*")
    file.write_bytes(file.read_bytes()[:-9])
    assert call(site) == [6, ["apart"]]


def test_first_runs_at_once_compile_each_kernel_once(site):
    # Typing `one` holds the compiler long enough for the runs to meet.
    slow = (
        "import time\nfrom numba.extending import overload\ndef one(): pass\n"
        "@overload(one)\ndef _():\n    time.sleep(1)\n    return lambda: 1\n"
    )
    (site / "slurm_advisor/low.py").write_text(slow + MODULES["low"].replace("+ 1", "+ one()"))
    with ThreadPoolExecutor() as pool:
        (value, compiled), (other_value, also_compiled) = pool.map(call, [site, site])
    assert (value, other_value, sorted(compiled + also_compiled)) == (4, 4, ALL)


def test_an_installation_serves_from_any_path_until_others_can_write_it(site):
    assert python(site, "-c", INSTALL).json() == ["slurm_advisor.apart.apart"]
    kernels = site / "slurm_advisor/compiled/kernels"
    assert {path.stat().st_mode & 0o777 for path in kernels.rglob("*")} == {0o755, 0o644}
    moved = site.rename(site.with_name("moved"))
    os.utime(moved / "slurm_advisor/high.py", (0, 0))
    assert call(moved) == [4, ["apart"]]
    moved.chmod(0o775)
    assert call(moved) == [4, ["high", "low"]]
    refusal = python(moved, "-c", INSTALL, check=False).stderr
    assert f"{moved}: it is a link, or another user can write it" in refusal


def test_installing_drops_the_kernels_of_other_versions(site):
    python(site, "-c", INSTALL)
    before = set(site.rglob("*.kernel"))
    (site / "slurm_advisor/high.py").write_text(MODULES["high"].replace("2 *", "3 *"))
    python(site, "-c", INSTALL)
    after = set(site.rglob("*.kernel"))
    assert len(after) == 2
    assert [file.name.split("-")[0] for file in before & after] == ["slurm_advisor.low.low"]


@pytest.mark.parametrize("fault", ["open", "open parent", "sticky", "link", "owner", "parent's"])
def test_a_folder_that_another_user_controls_is_passed_over(tmp_path, monkeypatch, fault):
    own = tmp_path / "first" / f"slurm-advisor-kernels-{os.geteuid()}"
    own.parent.mkdir(mode=0o755)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(own.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second"))
    assert folders.user_folder.__wrapped__() == own
    if fault == "link":
        own.symlink_to(own.rename(tmp_path / "elsewhere"))
    elif fault in ("owner", "parent's"):
        require_root()
        os.chown(own if fault == "owner" else own.parent, NOBODY, -1)
    else:
        (own.parent if fault == "open parent" else own).chmod(
            0o1777 if fault == "sticky" else 0o770
        )
    assert folders.user_folder.__wrapped__() == tmp_path / "second" / own.name


def test_a_file_that_another_user_can_write_is_not_read(tmp_path):
    require_root()
    (file := tmp_path / "file").write_bytes(b"code")
    file.chmod(0o644)
    assert folders.read_safely(file) == b"code"
    (link := tmp_path / "link").symlink_to(file)
    assert folders.read_safely(link) is None
    file.chmod(0o664)
    assert folders.read_safely(file) is None
    file.chmod(0o644)
    os.chown(file, NOBODY, -1)
    assert folders.read_safely(file) is None


@pytest.fixture
def whole(tmp_path):
    """The whole package, with what `make kernels` has compiled."""
    (tmp_path / "site").mkdir(mode=0o755)
    copy_package(ROOT / "slurm_advisor", tmp_path / "site/slurm_advisor")
    return tmp_path / "site"


def test_compile_reaches_every_kernel(whole):
    done = python(whole, "-m", "slurm_advisor", "compile", "--format", "json", timeout_s=1200)
    found = json.loads(done.stdout)
    assert not found["not_reached"], f"cli/warm_ups.py never calls {found['not_reached']}"
    assert found["kernels"] > 100 and found["folder"].startswith(str(whole))


def test_compile_says_in_one_line_that_it_cannot_write(whole):
    require_root()
    caps = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
    become = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *caps)
    done = python(whole, "-m", "slurm_advisor", "compile", become=become, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "cannot write it: Permission denied; run compile as the user who" in done.stderr
