"""Sorting and gathering for kernels. numba's own take seconds longer to compile."""

import numpy as np

from slurm_advisor.compiled import Floats, Ints, Table, kernel, leaf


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
def shell_sort(keys: Ints) -> None:
    """Sort in place. It is quick where little has moved."""
    gap = 1
    while gap < len(keys) // 9:
        gap = 3 * gap + 1
    while gap:
        for position in range(gap, len(keys)):
            key, hole = keys[position], position
            while hole >= gap and keys[hole - gap] > key:
                keys[hole], hole = keys[hole - gap], hole - gap
            keys[hole] = key
        gap //= 3
