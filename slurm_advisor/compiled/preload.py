"""Start numba ahead of the first kernel. It is here because this package first sets its CPU."""

from numba.core.registry import cpu_target


def preload() -> None:
    cpu_target.target_context.refresh()
