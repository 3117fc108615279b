"""Our own saving of BLAS threads must not reach the jobs that `workflow submit` makes."""

import os
import sys

import pytest

from tests.support.commands import run

SCRIPT = """
import atexit, os
from slurm_advisor.cli.main import main
atexit.register(lambda: print(os.environ.get("OPENBLAS_NUM_THREADS", "unset")))
main()
"""


@pytest.mark.parametrize(
    ("command", "given", "left"),
    [("replay", None, "1"), ("replay", "8", "8"), ("workflow", None, "unset")],
)
def test_blas_gets_one_thread_unless_the_user_or_their_jobs_would_notice(command, given, left):
    env = os.environ | {"OPENBLAS_NUM_THREADS": given}
    env = {name: value for name, value in env.items() if value is not None}
    shown = run([sys.executable, "-c", SCRIPT, command, "--help"], env=env).stdout
    assert shown.splitlines()[-1] == left
