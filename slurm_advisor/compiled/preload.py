"""Start numba ahead of the first kernel. It is here because this package first sets its CPU."""

from numba.core.registry import cpu_target
from numba.core.runtime import rtsys


def preload() -> None:
    """Set up what stored kernels call. numba's own `refresh` loads its compiler and SciPy too."""
    rtsys.initialize(cpu_target.target_context)
