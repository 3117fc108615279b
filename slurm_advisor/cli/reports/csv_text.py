"""CSV in which users' text stays text in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from slurm_advisor.cli.reports.text import printable

_FORMULA_MARKS = ("=", "+", "-", "@")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in r] for r in rows)


def _inert(text: str) -> str:
    """Some locales split cells at semicolons, so a formula could also start after one."""
    pieces = printable(text).split(";")
    return ";".join(
        f"'{piece}" if piece.lstrip(' "').startswith(_FORMULA_MARKS) else piece for piece in pieces
    )
