"""Read whole columns of figures, where they are spelled as sacct spells them.

Each reader gives NaN for any other cell, and leaves it to its twin in `values`.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_TEXT = pa.large_string()
Column = Any  # a pyarrow array of texts, with no nulls
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_CLOCK = r"^((\d{1,4}-\d\d?:|\d\d?:)?\d\d?:\d\d?|\d{1,9})(\.\d{1,6})?$"
_SECONDS_IN = np.array([1, 60, 3600, 86_400])
_SIZE = r"^\d{1,15}$|^\d{1,9}(\.\d{1,6})?[KMG]$"
_AS_ONES = bytes.maketrans(b"023456789", b"1" * 9)
_ISO_LENGTH = len("2000-01-01T00:00:00")


def column_of(cells: Sequence[str]) -> Column:
    return pa.array(cells, _TEXT)


def flags(array: Any) -> Flags:
    found: Flags = array.to_numpy(zero_copy_only=False)
    return found


def lengths(column: Column) -> NDArray[np.int64]:
    found: NDArray[np.int64] = pc.binary_length(column).to_numpy()
    return found


def whole_numbers(column: Column) -> Floats:
    fit = flags(pc.ascii_is_decimal(column)) & (lengths(column) < 16)
    return _spread(fit, _floats(column.filter(fit)))


def durations(column: Column) -> Floats:
    fit = flags(pc.match_substring_regex(column, _CLOCK))
    parts = pc.split_pattern(pc.replace_substring(column.filter(fit), "-", ":"), ":")
    cells, ends = pc.list_parent_indices(parts).to_numpy(), parts.offsets.to_numpy()[1:]
    seconds = _floats(parts.values) * _SECONDS_IN[ends[cells] - 1 - np.arange(len(cells))]
    return _spread(fit, np.bincount(cells, seconds, len(parts)))


def sizes(column: Column) -> Floats:
    fit = flags(pc.match_substring_regex(column, _SIZE))
    column = column.filter(fit)
    found = _floats(pc.ascii_rtrim(column, "KMG"))
    for power, unit in enumerate("KMG", 1):
        found = np.where(flags(pc.ends_with(column, unit)), found * 1024.0**power, found)
    return _spread(fit, found)


def dates(column: Column) -> Floats:
    fit = lengths(column) == _ISO_LENGTH
    with suppress(pa.ArrowInvalid):  # such as 30 February
        return _spread(fit, column.filter(fit).cast(pa.timestamp("s")).cast(pa.int64()).to_numpy())
    return np.full(len(column), np.nan)


def amounts(column: Column, names: Sequence[str]) -> list[Column]:
    """Make a column of each of these names, from lists such as cpu=00:01:00,mem=2G."""
    lists = pc.split_pattern(pc.ascii_trim_whitespace(column), ",")
    entries, cells = lists.values, pc.list_parent_indices(lists).to_numpy()
    found = []
    for name in names:
        named = flags(pc.starts_with(entries, f"{name}="))
        texts = pc.utf8_slice_codeunits(entries.filter(named), len(name) + 1)
        places = np.full(len(column), len(texts))
        places[cells[named]] = np.arange(len(texts))
        found.append(pa.concat_arrays([texts, column_of([""])]).take(places))
    return found


def with_digits_alike(column: Column) -> Column:
    """Put 1 for every digit."""
    _, offsets, data = column.buffers()
    buffers = [None, offsets, pa.py_buffer(data.to_pybytes().translate(_AS_ONES))]
    return pa.Array.from_buffers(_TEXT, len(column), buffers, offset=column.offset)


def _floats(column: Column) -> Floats:
    found: Floats = column.cast(pa.float64()).to_numpy()
    return found


def _spread(fit: Flags, figures: NDArray[Any]) -> Floats:
    found = np.full(len(fit), np.nan)
    found[fit] = figures
    return found
