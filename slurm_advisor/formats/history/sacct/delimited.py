"""Split delimited text into rows, though sacct escapes neither delimiters nor newlines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import comb

from slurm_advisor.formats.history.sacct.fields import FREE_TEXT, TIMES, is_header, key_of

MISSHAPEN = "a line that is cut off or has the wrong number of columns"
MAX_LINES_A_ROW = 1000
_MAX_ALIGNMENTS = 100_000
_APT_TO_HOLD = {"|": ("constraints", "submitline"), ",": ("submitline",), ";": ("submitline",)}

_NO_VALUE = r"Unknown|None|INVALID|"
_DURATION = rf"\d[\d:.-]*|UNLIMITED|Partition_Limit|{_NO_VALUE}"
_AMOUNT = r"(?:\d[\d.-]*[KMGTP]?[cn?]?)?"
_SHAPES = {
    **dict.fromkeys(("jobid", "jobidraw"), r"\d+(?:_\[[\d,%:.-]*\]?)?[\w.+-]*"),
    **dict.fromkeys(TIMES, rf"\d[\d:/.+TZ APM-]*|{_NO_VALUE}"),
    **dict.fromkeys(("elapsed", "elapsedraw", "timelimit", "timelimitraw"), _DURATION),
    **dict.fromkeys(("totalcpu", "usercpu", "systemcpu", "cputime", "suspended"), _DURATION),
    **dict.fromkeys(("ncpus", "alloccpus", "reqcpus", "nnodes", "reqnodes", "ntasks"), _AMOUNT),
    **dict.fromkeys(("reqmem", "maxrss", "averss", "uid", "gid", "priority"), _AMOUNT),
    **dict.fromkeys(("exitcode", "derivedexitcode"), r"(?:\d+:\d+)?"),
    "state": r"[A-Z_]+\+?(?: by -?\d+)?",
}
# These hold commas, which matters where the comma is also the delimiter. No resource comes twice.
_TRES = r"(?:(?P<{0}>[\w/:.-]+=)[\w.:-]*(?:,(?!(?P={0})|billing=)[\w/:.-]+=[\w.:-]*)*)?"
# Atomic groups, since Python before 3.11.5 gets a possessive repeat of a group wrong.
_HOSTS = r"None assigned|(?>(?:[\w.-]|\[[\d,-]*\])*)(?:,(?>(?:[\w.-]|\[[\d,-]*\])+))*?"


class RowSplitter:
    def __init__(self, keys: Sequence[str], delimiter: str) -> None:
        self.keys, self.delimiter = keys, delimiter
        self._free = [place for place, key in enumerate(keys) if key in FREE_TEXT]

    def rows(self, lines: Iterable[list[str]], skipped: Counter[str]) -> Iterator[list[str]]:
        """Make whole rows of lines that were split at every delimiter."""
        previous: list[str] = []  # held back, as its last cell may go on in the next line
        partial: list[str] = []  # a row so far, broken at a newline in free text
        for line in lines:
            if partial or not self._is_whole(line) or not line[0][:1].isdigit():
                if self._is_heading(line):
                    continue
                line, partial = self._mend(line, partial, previous, skipped)
            if line:
                if previous:
                    yield previous
                previous = line
        skipped[MISSHAPEN] += bool(partial)
        if previous:
            yield previous

    def fits(self, line: list[str]) -> bool:
        return self._align(line) is not None

    def _is_whole(self, line: list[str]) -> bool:
        """Check the count of cells, and that nothing follows the last delimiter of `sacct -p`."""
        return len(line) == len(self.keys) and bool(self.keys[-1] or not line[-1])

    def _is_heading(self, line: list[str]) -> bool:
        """Spot the header again, as where dumps were joined."""
        return key_of(line[0]) == self.keys[0] and is_header([key_of(cell) for cell in line])

    def _mend(
        self, line: list[str], partial: list[str], done: list[str], skipped: Counter[str]
    ) -> tuple[list[str], list[str]]:
        """Return a whole row or none, and the row still open."""
        width = len(self.keys)
        if partial:
            leads = 0 in self._free and 2 * len(partial) < width  # what follows it looks whole
            if (leads or not self.fits(line)) and partial[-1].count("\n") < MAX_LINES_A_ROW:
                line = [*partial[:-1], f"{partial[-1]}\n{line[0]}", *line[1:]]
                if len(line) < width:
                    return [], line
                if row := self._align(line):
                    return row, []
                if len(line) < 2 * width:  # its free text may have held delimiters as well
                    return [], line
                skipped[MISSHAPEN] += 1
                return [], []
            skipped[MISSHAPEN] += 1
        if not "".join(line).strip():
            return [], []
        if len(line) > width and not "".join(line[width:]).strip() and self.fits(line[:width]):
            line = line[:width]  # padded by a spreadsheet, or by -p
        if self._is_whole(line):
            return line, []
        if row := self._align(line):
            return row, []
        return [], self._open_row(line, done, skipped)

    def _open_row(self, line: list[str], done: list[str], skipped: Counter[str]) -> list[str]:
        """Deal with a line that is no row by itself."""
        last = len(self.keys) - 1
        begins = self._begins_row(line)
        if not begins and done and last in self._free and done[-1].count("\n") < MAX_LINES_A_ROW:
            done[-1] += "\n" + self.delimiter.join(line)
        elif (begins or 0 in self._free) and self._free and self._free[0] < min(len(line), last):
            return line
        else:
            skipped[MISSHAPEN] += 1
        return []

    def _begins_row(self, line: list[str]) -> bool:
        first = _SHAPES.get(self.keys[0])
        return len(line) > 1 and (first is None or re.fullmatch(first, line[0].strip()) is not None)

    def _align(self, line: list[str]) -> list[str] | None:
        """Give the surplus delimiters to free text, so that the other cells have their shapes."""
        surplus = len(line) - len(self.keys)
        if surplus < 0 or comb(surplus + len(self._free), surplus) > _MAX_ALIGNMENTS:
            return None
        match = self._row_pattern.fullmatch(self.delimiter.join(line))
        return match and [match[f"cell{place}"] for place in range(len(self.keys))]

    @cached_property
    def _row_pattern(self) -> re.Pattern[str]:
        cells = (f"(?P<cell{place}>{self._shape(place)})" for place in range(len(self.keys)))
        return re.compile(re.escape(self.delimiter).join(cells), re.DOTALL)

    def _shape(self, place: int) -> str:
        key = self.keys[place]
        if key in FREE_TEXT:
            return ".*" if key in _APT_TO_HOLD.get(self.delimiter, ()) else ".*?"
        if self.delimiter == "," and "tres" in key:
            return _TRES.format(f"first{place}")
        if self.delimiter == "," and key in ("nodelist", "partition"):
            return _HOSTS
        if not key and place == len(self.keys) - 1:
            return ""
        if key in _SHAPES:
            return f" *+(?:{_SHAPES[key]}) *+"
        return rf"(?>(?:(?!{re.escape(self.delimiter)})[^\n])*)"
