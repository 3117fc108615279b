"""Preloading must not change which kernels are looked for."""

import sys

from tests.support.commands import run

SCRIPT = """
from slurm_advisor.cli.explain import _load_numba
_load_numba()
from numba.core.registry import cpu_target
print(cpu_target.target_context.codegen().magic_tuple()[1])
"""


def test_explain_preloads_numba_for_the_cpu_that_kernels_were_built_for():
    assert run([sys.executable, "-c", SCRIPT]).stdout == "generic\n"


def test_a_stored_kernel_loads_without_numbas_compiler():
    script = """
import sys
from slurm_advisor.scheduler.sorting import filled
print(filled(2, 7).tolist(), "numba.np.arraymath" in sys.modules)
"""
    run([sys.executable, "-c", script])  # which stores it
    assert run([sys.executable, "-c", script]).stdout == "[7, 7] False\n"
