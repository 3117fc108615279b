"""Sorting and gathering for kernels. numba's own take seconds longer to compile."""

import numpy as np

from slurm_advisor.compiled import Floats, Ints, Table, inner, kernel, leaf

_SHORT_RUN = 16


@kernel
def ranking(keys: Floats) -> Ints:
    """Return the indices that sort `keys`, equal ones staying in order."""
    count = len(keys)
    source, target = np.empty(count, np.int64), np.empty(count, np.int64)
    for index in range(count):
        source[index] = index
    width = 1
    while width < count:
        for first in range(0, count, 2 * width):
            middle, end = min(first + width, count), min(first + 2 * width, count)
            left, right = first, middle
            for position in range(first, end):
                if right == end or (left < middle and keys[source[left]] <= keys[source[right]]):
                    target[position], left = source[left], left + 1
                else:
                    target[position], right = source[right], right + 1
        source, target, width = target, source, 2 * width
    return source


@kernel
def rows_of(table: Table, indices: Ints) -> Table:
    rows = np.empty(len(indices), table.dtype)
    for position in range(len(indices)):
        rows[position] = table[indices[position]]
    return rows


@kernel
def filled(count: int, value: int) -> Ints:
    values = np.empty(count, np.int64)
    for index in range(count):
        values[index] = value
    return values


@leaf
def merge_sort(keys: Ints, scratch: Ints) -> None:
    """Sort in place. It is quick where little has moved, since it merges only what overlaps."""
    for position in range(1, len(keys)):
        key, hole = keys[position], position
        while hole % _SHORT_RUN and keys[hole - 1] > key:
            keys[hole], hole = keys[hole - 1], hole - 1
        keys[hole] = key
    width = _SHORT_RUN
    while width < len(keys):
        for middle in range(width, len(keys), 2 * width):
            _merge(keys[middle - width : middle + width], width, scratch)
        width *= 2


@inner
def _merge(keys: Ints, middle: int, scratch: Ints) -> None:
    first = middle
    while first and keys[first - 1] > keys[middle]:
        first -= 1
        scratch[first] = keys[first]
    left, right, at, end = np.uint64(first), np.uint64(middle), np.uint64(first), np.uint64(middle)
    while left < end and right < np.uint64(len(keys)):
        is_left = scratch[left] <= keys[right]
        keys[at] = scratch[left] if is_left else keys[right]
        left, right = left + np.uint64(is_left), right + np.uint64(not is_left)
        at += np.uint64(1)
    while left < end:
        keys[at], left, at = scratch[left], left + np.uint64(1), at + np.uint64(1)
