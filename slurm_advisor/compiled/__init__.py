"""Compile kernels with numba. setup.cfg bounds its version, since we use its private parts."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from slurm_advisor.compiled.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Table = Any  # a NumPy structured array; kernels read its rows' fields as attributes
Row = Any
# numba compiles a callee anew for each constant that it is passed, unless wrapped in this.
variable = cast(Callable[[int], int], np.int64)

if numba.config.CPU_NAME is None:
    # Login and compute nodes share an installation, but seldom a model of CPU.
    numba.config.CPU_NAME, numba.config.CPU_FEATURES = "generic", ""


def kernel(function: Function) -> Function:
    """Compile a function that may make arrays."""
    return _compile(function)


def leaf(function: Function) -> Function:
    """Compile a function that makes and returns no array, and calls only other leaves.

    With no arrays to own it needs no reference counts, which otherwise cost more than the
    work of a short function.
    """
    return _compile(function, _nrt=False)


def inner(function: Function) -> Function:
    """Compile a leaf that only kernels call. Without a way in from Python it compiles sooner."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def plain(function: Function) -> Function:
    """Leave a function to Python, but let kernels call it too."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True)(function))


def inlined(compiled: Function) -> Function:
    """Have LLVM paste a `leaf` or an `inner` into the kernels that call it.

    One that takes tuples of arrays otherwise spends more on a call than on its work.
    """
    if not numba.config.DISABLE_JIT:
        cast(Any, compiled).targetoptions["forceinline"] = True
    return compiled


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    if not numba.config.DISABLE_JIT:
        KernelCache(dispatcher).attach()
    return cast(Function, dispatcher)
