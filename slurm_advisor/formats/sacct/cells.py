"""Turn columns of text into arrays, reading each distinct value or pattern once."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.sacct.column import Column, Rows, group
from slurm_advisor.formats.sacct.fields import Block
from slurm_advisor.formats.sacct.times import Calendar
from slurm_advisor.model.history import UNKNOWN

Reader = Callable[[str], Any]
_MAX_REMEMBERED = 200_000
_TYPES: dict[type, type] = {str: object, bool: np.bool_, int: np.int64, float: np.float64}
_FIGURE = re.compile(r"0[0:.-]*[KMGT]?")
_FIGURE_WIDTH = 16
_ZERO = np.uint8(ord("0"))


class _Memo(dict[str, Any]):
    """A reader's answers. A value that it cannot read counts as an empty cell."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.empty = reader("")
        self.unreadable: set[str] = set()
        self.kind: np.dtype[Any]
        if isinstance(self.empty, tuple):
            self.kind = np.dtype((_TYPES[type(self.empty[0])], len(self.empty)))
        else:
            self.kind = np.dtype(_TYPES[type(self.empty)])

    def __missing__(self, text: str) -> Any:
        try:
            value = self.reader(text)
        except ValueError:
            self.unreadable.add(text)
            value = self.empty
        self[text] = value
        return value


@dataclass
class CellReading:
    """What lasts from one block of a file to the next."""

    calendar: Calendar = field(default_factory=Calendar)
    memos: dict[tuple[str, Reader], _Memo] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)  # the first such value, by field


class Cells:
    """Some rows of a block. A column that the dump lacks reads as empty cells."""

    def __init__(self, block: Block, rows: Rows, reading: CellReading) -> None:
        self._block, self._rows, self._reading = block, rows, reading
        self._distinct: dict[str, tuple[list[str], Rows]] = {}
        self.size = len(rows)
        self.broken = np.zeros(self.size, dtype=bool)  # a vital cell could not be read

    def __contains__(self, key: str) -> bool:
        return key in self._block

    def read(
        self, key: str, reader: Reader, *, vital: bool = False, only: Rows | None = None
    ) -> NDArray[Any]:
        """Return a value a row, or a row of values where the reader gives a tuple."""
        memo = self._reading.memos.get((key, reader))
        if memo is None or len(memo) > _MAX_REMEMBERED:
            memo = self._reading.memos[key, reader] = _Memo(reader)
        if key not in self:
            return np.full(self.size, memo.empty, memo.kind)
        rows = slice(None) if only is None else only
        if only is not None:
            texts, groups = _distinct(self._block[key].take(self._rows[only]))
        else:
            texts, groups = self.distinct(key)
        distinct = np.fromiter(map(memo.__getitem__, texts), memo.kind, len(texts))
        if memo.unreadable and not memo.unreadable.isdisjoint(texts):
            bad = np.fromiter(map(memo.unreadable.__contains__, texts), bool, len(texts))
            self._reading.unreadable.setdefault(key, texts[bad.argmax()])
            self.broken[rows] |= bad[groups] & vital
        return distinct.take(groups, axis=0)

    def distinct(self, key: str) -> tuple[list[str], Rows]:
        """Return the texts of a column, and which of them each row has."""
        if key not in self._distinct:
            self._distinct[key] = _distinct(self._column(key))
        return self._distinct[key]

    def figures(self, key: str, reader: Reader, *, vital: bool = False) -> NDArray[Any]:
        """Do as `read`, for ids, durations and sizes, of which hardly any two are the same.

        Their patterns are few, and within one, such as 0-00:00:00, each digit has a fixed worth.
        """
        if key not in self:
            return self.read(key, reader)
        column = self._column(key)
        matrix = column.matrix(_FIGURE_WIDTH)
        digits = matrix - _ZERO
        digits *= digits < 10
        patterns = matrix - digits
        leaders, groups = group(patterns, column.lengths)
        width = matrix.shape[1]
        worths = np.array([_worths(patterns[row].tobytes(), reader) for row in leaders.tolist()])
        sums = np.einsum("ij,ij->i", digits, worths[:, :width].take(groups, axis=0)).round(6)
        # What the reader may refuse as too large, or would round, is left to it.
        whole = isinstance(reader(""), int)
        plain = (sums < (2**30 if whole else 2**53)) & (column.lengths <= width)
        found = np.where(plain, sums, 0).astype(np.int64 if whole else np.float64)
        return self._with_the_rest(found, plain, key, reader, vital=vital)

    def times(self, key: str) -> NDArray[np.int64]:
        calendar = self._reading.calendar
        if key not in self:
            return np.full(self.size, UNKNOWN)
        found = calendar.read_usual(self._column(key))
        return self._with_the_rest(found, found > 0, key, calendar.read_one, vital=True)

    def _column(self, key: str) -> Column:
        return self._block[key].take(self._rows)

    def _with_the_rest(
        self, found: NDArray[Any], done: NDArray[np.bool_], key: str, reader: Reader, *, vital: bool
    ) -> NDArray[Any]:
        if len(rest := np.flatnonzero(~done)):
            found[rest] = self.read(key, reader, vital=vital, only=rest)
        return found


def _distinct(column: Column) -> tuple[list[str], Rows]:
    leaders, groups = group(column.matrix(), column.lengths)
    return column.take(leaders).strings(), groups


@lru_cache(maxsize=4096)
def _worths(pattern: bytes, reader: Reader) -> NDArray[np.float64]:
    """Ask the reader what a 1 is worth in each place. NaN marks a pattern that is no figure."""
    text = pattern.decode(errors="replace").rstrip("\0")
    unknown = np.full(_FIGURE_WIDTH, np.nan)
    try:
        if not _FIGURE.fullmatch(text) or (zero := reader(text)) != 0:
            return unknown
        if isinstance(zero, int) and "." in text:
            return unknown
        worths = np.zeros(_FIGURE_WIDTH)
        for digit in re.finditer("0", text):
            worths[digit.start()] = reader(f"{text[: digit.start()]}1{text[digit.end() :]}")
    except ValueError:
        return unknown
    return worths


def first_above(floor: float, *choices: NDArray[Any]) -> NDArray[Any]:
    """Take, row by row, the first choice that is above the floor, or else the last."""
    chosen = choices[-1]
    for choice in reversed(choices[:-1]):
        chosen = np.where(choice > floor, choice, chosen)
    return chosen
