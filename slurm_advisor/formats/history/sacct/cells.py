"""Turn columns of text into arrays, reading each distinct value once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.ceilings import MAX_DURATION_S
from slurm_advisor.formats.history.sacct import bulk, values
from slurm_advisor.formats.history.sacct.blocks import Block
from slurm_advisor.formats.history.sacct.bulk import Column
from slurm_advisor.formats.history.sacct.fields import TIMES
from slurm_advisor.formats.history.sacct.times import Calendar
from slurm_advisor.model.history import UNKNOWN

Rows = NDArray[np.integer[Any]]
Reader = Callable[[str], Any]
_MAX_REMEMBERED = 200_000
_TYPES: dict[type, type] = {str: object, bool: np.bool_, int: np.int64, float: np.float64}
# A reader's twin for whole columns, and the figure above which the reader itself must judge.
_IN_BULK: dict[Reader, tuple[Callable[[Column], NDArray[np.float64]], float]] = {
    values.raw_id: (bulk.whole_numbers, np.inf),
    values.percent: (bulk.whole_numbers, np.inf),
    values.seconds: (bulk.durations, MAX_DURATION_S),
    values.cpu_seconds: (bulk.durations, np.inf),
    values.size_bytes: (bulk.sizes, np.inf),
}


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
        self.bad_date = np.zeros(self.size, dtype=bool)

    def __contains__(self, key: str) -> bool:
        return key in self._block

    def read(self, key: str, reader: Reader, *, vital: bool = False) -> NDArray[Any]:
        """Return a value a row, or a row of values where the reader gives a tuple."""
        if key not in self:
            memo = self._memo(key, reader)
            return np.full((self.size, *memo.kind.shape), memo.empty, memo.kind.base)
        return self._read(key, reader, *self._texts(key), slice(None) if vital else None)

    def _texts(self, key: str) -> tuple[list[str], Rows]:
        """Return the texts of a column, and which of them each row has."""
        if key not in self._distinct:
            self._distinct[key] = _distinct(self.column(key))
        return self._distinct[key]

    def figures(self, key: str, reader: Reader, *, vital: bool = False) -> NDArray[Any]:
        """Do as `read`, for ids, durations and sizes, of which hardly any two are the same."""
        if key not in self:
            return self.read(key, reader)
        return self._figures(key, self.column(key), reader, vital=vital)

    def listed(self, key: str, readers: Mapping[str, Reader]) -> NDArray[np.float64]:
        """Return a row of figures for each name, from lists such as cpu=00:01:00,mem=2G."""
        if key not in self:
            return np.full((len(readers), self.size), np.nan)
        columns = zip(bulk.amounts(self.column(key), [*readers]), readers.values(), strict=True)
        return np.array([self._figures(key, *each, vital=False) for each in columns])

    def times(self, key: str, *, vital: bool = True) -> NDArray[np.int64]:
        if key not in self:
            return np.full(self.size, UNKNOWN)
        calendar, column = self._reading.calendar, self.column(key)
        return self._completed(calendar.read_usual(column), key, column, calendar.read_one, vital)

    def column(self, key: str) -> Column:
        column = self._block[key]
        return column if len(column) == self.size else column.take(self._rows)

    def _figures(self, key: str, column: Column, reader: Reader, *, vital: bool) -> NDArray[Any]:
        in_bulk, ceiling = _IN_BULK[reader]
        found = in_bulk(column)
        return self._completed(
            np.where(found <= ceiling, found, np.nan), key, column, reader, vital
        )

    def _completed(
        self, found: NDArray[np.float64], key: str, column: Column, reader: Reader, vital: bool
    ) -> NDArray[Any]:
        """Read one by one what could not be read in bulk."""
        rest, kind = np.flatnonzero(np.isnan(found)), self._memo(key, reader).kind
        found[rest] = 0
        whole: NDArray[Any] = found if kind == np.float64 else np.rint(found).astype(kind)
        if len(rest):
            texts, groups = _distinct(column.take(rest))
            whole[rest] = self._read(key, reader, texts, groups, rest if vital else None)
        return whole

    def _memo(self, key: str, reader: Reader) -> _Memo:
        memo = self._reading.memos.get((key, reader))
        if memo is None or len(memo) > _MAX_REMEMBERED:
            memo = self._reading.memos[key, reader] = _Memo(reader)
        return memo

    def _read(
        self, key: str, reader: Reader, texts: list[str], groups: Rows, vital: Rows | slice | None
    ) -> NDArray[Any]:
        memo = self._memo(key, reader)
        distinct = np.fromiter(map(memo.__getitem__, texts), memo.kind, len(texts))
        if memo.unreadable and not memo.unreadable.isdisjoint(texts):
            bad = np.fromiter(map(memo.unreadable.__contains__, texts), bool, len(texts))
            self._reading.unreadable.setdefault(key, texts[bad.argmax()])
            if vital is not None:
                self.broken[vital] |= bad[groups]
                self.bad_date[vital] |= bad[groups] & (key in TIMES)
        return distinct.take(groups, axis=0)


def _distinct(column: Column) -> tuple[list[str], Rows]:
    encoded = column.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def first_above(floor: float, *choices: NDArray[Any]) -> NDArray[Any]:
    """Take, row by row, the first choice that is above the floor, or else the last."""
    chosen = choices[-1]
    for choice in reversed(choices[:-1]):
        chosen = np.where(choice > floor, choice, chosen)
    return chosen
