"""Tables, prose and JSON for a terminal or a pipe. All text is escaped on the way out."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

import click
from rich.cells import cell_len, set_cell_size

from slurm_advisor.cli.reports.text import printable

_GAP = "  "
_WIDEST_CELL = 40
_NARROWEST_PROSE = 36
_INDENT = "    "


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def warn(message: str) -> None:
    click.echo(f"slurm-advisor: warning: {printable(message)}", err=True)


def print_text(text: str = "", indent: str = "", colour: str | None = None) -> None:
    """Print a paragraph: wrapped on a terminal, and as one line in a pipe."""
    for line in _wrapped(printable(text), len(indent)):
        _write(indent + line, colour=colour)


def print_literal(line: str, indent: str = "") -> None:
    """Print a line that is meant to be copied, and so is never wrapped."""
    _write(indent + printable(line))


def print_heading(title: str, colour: str | None = None) -> None:
    _write("")
    for line in _wrapped(printable(title), 0):
        _write(line, bold=True, colour=colour)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    most: int | None = None,
) -> None:
    """Print aligned columns, those named in `right` flush right, and count the rows past `most`.

    The last column may hold prose. It wraps, or on a narrow terminal goes below its row. In a
    pipe every row is one line.
    """
    listed = list(rows)
    table = [[printable(str(cell)) for cell in row] for row in (headers, *listed[:most])]
    widths = [min(_WIDEST_CELL, max(map(cell_len, column))) for column in zip(*table, strict=True)]
    prose_at = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    below = _screen_width() - prose_at < min(_NARROWEST_PROSE, widths[-1])
    for number, row in enumerate(table):
        cells = [
            _fitted(cell, width, header in right)
            for cell, width, header in zip(row, widths, headers, strict=True)
        ]
        last = cells.pop() if headers[-1] in right else row[-1]
        lead = _GAP.join([*cells[: len(row) - 1], ""])
        if below:
            lines = [lead, *(_INDENT + line for line in _wrapped(last, len(_INDENT)) if number)]
        else:
            first, *rest = _wrapped(last, prose_at)
            lines = [lead + first, *(" " * prose_at + line for line in rest)]
        for line in filter(str.strip, lines):
            _write(line, dim=number == 0)
    if most is not None and len(listed) > most:
        print_rest(len(listed) - most)


def print_rest(count: int, indent: str = "") -> None:
    print_text(f"... and {count:,} more (--format json lists all)", indent)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _fitted(cell: str, width: int, flush_right: bool) -> str:
    if cell_len(cell) > width:
        return set_cell_size(cell, width - 3) + "..."
    padding = " " * (width - cell_len(cell))
    return padding + cell if flush_right else cell + padding


def _screen_width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _wrapped(text: str, used: int) -> list[str]:
    room = max(_screen_width() - used, 20)
    return (
        [text] if len(text) <= room else textwrap.wrap(text, room, break_on_hyphens=False) or [""]
    )


def _write(line: str, *, bold: bool = False, dim: bool = False, colour: str | None = None) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    line = line.rstrip().encode(encoding, "backslashreplace").decode(encoding)
    if (bold or dim or colour) and not os.environ.get("NO_COLOR"):
        line = click.style(line, fg=colour, bold=bold or None, dim=dim or None)
    click.echo(line)
