import sys

import pytest

from slurm_advisor.cli.demo import demo
from slurm_advisor.formats.snapshot_file import save
from slurm_advisor.model.ledger import Ledger
from tests.support.commands import run

COMPILE_TWICE = """
import numba
from slurm_advisor.cli.compiling import compile_notice
ready = numba.njit(lambda x: x + 1)
ready(1)
with compile_notice():
    print(ready(1))
with compile_notice():
    print(numba.njit(lambda x: x + 2)(1), numba.njit(lambda x: x + 3)(1))
"""


def test_the_demo_needs_no_slurm_and_a_snapshot_of_it_gives_the_same_advice(
    cli, tmp_path, state_dir
):
    shown = cli("dry-run", "--demo", "--format", "json", env={"PATH": ""}).json()
    assert shown["pending"] == 263
    assert shown["after"]["mean_wait_s"] < 0.95 * shown["before"]["mean_wait_s"]
    assert any(job["prefer"] for job in shown["jobs"])
    assert {job["class"] for job in shown["jobs"]} == {"cpu", "memory", "io"}
    assert not state_dir.exists()

    save(tmp_path / "saved", *demo(), Ledger())
    (tmp_path / "hints.toml").write_text("[placement]\nhint_queued_jobs = true\n")
    arguments = ("--snapshot", "saved", "--config", "hints.toml", "--format", "json")
    assert cli("dry-run", *arguments).json() == shown


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        (["--demo", "--snapshot", "x"], 2, "only one of"),
        (["--snapshot", "missing"], 2, "missing"),
        ([], 1, "not on PATH"),
    ],
)
def test_a_failure_is_one_line(cli, arguments, exit_code, cause):
    done = cli("dry-run", *arguments, env={"PATH": ""})
    assert (done.returncode, done.stdout) == (exit_code, "")
    [line] = done.stderr.splitlines()
    assert cause in line


def test_an_empty_queue_is_no_failure(cluster):
    out = cluster.advisor("dry-run").stdout
    assert "0 pending, 0 running" in out
    assert "nothing to advise" in out


def test_only_real_compiling_is_announced_and_only_once():
    done = run([sys.executable, "-c", COMPILE_TWICE])
    assert done.stdout == "2\n3 4\n"
    assert done.stderr.count("compiling") == 1
