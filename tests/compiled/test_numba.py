"""The private options of numba that we use still do what we need."""

import numba
import numpy as np
import pytest

from slurm_advisor.compiled import inlined, inner, kernel, leaf
from slurm_advisor.compiled.cache import KernelCache


@pytest.fixture(autouse=True)
def _uncached(monkeypatch):
    """Code that was loaded from a cache cannot be inspected."""
    monkeypatch.setattr(KernelCache, "attach", lambda self: None)


def same(values):
    return values


def first(values):
    return values[0]


def code_of(compiled):
    compiled.compile(signature := (numba.int64[::1],))
    return compiled.inspect_llvm(signature)


def test_a_leaf_cannot_own_an_array_and_counts_no_references():
    def zeros():
        return np.zeros(3)

    assert list(kernel(zeros)()) == [0, 0, 0]
    with pytest.raises(numba.TypingError):
        leaf(zeros)()
    assert "NRT_incref" in code_of(kernel(same))
    assert "NRT_incref" not in code_of(inner(first))


def test_an_inner_has_no_way_in_from_python():
    assert "cpython" in code_of(leaf(first))
    assert "cpython" not in code_of(inner(first))


def test_inlined_reaches_llvm():
    assert "alwaysinline" in code_of(inlined(inner(first)))
    assert "alwaysinline" not in code_of(inner(first))


def test_code_is_for_any_cpu_of_the_architecture():
    assert leaf(first).targetctx.codegen().magic_tuple()[1:] == ("generic", "")
