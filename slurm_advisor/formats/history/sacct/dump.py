"""Work out how a dump is laid out, and read it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple
from zoneinfo import ZoneInfo

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.sacct import fixed_width
from slurm_advisor.formats.history.sacct.assemble import assemble
from slurm_advisor.formats.history.sacct.blocks import Block, blocks_of
from slurm_advisor.formats.history.sacct.clusters import ANY_CLUSTER, Choice
from slurm_advisor.formats.history.sacct.delimited import RowSplitter
from slurm_advisor.formats.history.sacct.fields import (
    HOW_TO_DUMP,
    KNOWN_LISTS,
    TIMES,
    USAGE,
    is_header,
    key_of,
)
from slurm_advisor.formats.history.sacct.json_dump import json_blocks
from slurm_advisor.formats.history.sacct.scan import scan
from slurm_advisor.formats.history.sacct.times import Calendar
from slurm_advisor.formats.source import lines_of
from slurm_advisor.model.trace import Trace

_HEAD_LINES = 50
_MAX_SAMPLE_CHARS = 20_000
_MARKS = re.compile(r"[^\w\"%+ ]+")
# Above it may stand sacct's warnings, a prompt or a code fence.
_JSON = re.compile(r'\s*+(?>(?:(?:sacct: |[$#]|//|```).*\n\s*+)*)\{\s*"')
_USUAL_DELIMITERS = ("|", "\t", ";", ",")


class _Layout(NamedTuple):
    keys: list[str]
    first_row: int  # counted in lines
    delimiter: str = ""
    widths: Sequence[int] = ()  # where there is no delimiter
    notes: tuple[str, ...] = ()


def parse_dump(
    text: str,
    fields: Sequence[str] | None = None,
    zone: ZoneInfo | None = None,
    choice: Choice = ANY_CLUSTER,
) -> Trace:
    skipped: Counter[str] = Counter()
    if _JSON.match(text):
        return assemble(json_blocks(text), Calendar(), skipped, zone, choice)
    if text.startswith("```"):  # copied with its code fence
        text = text.rstrip().removesuffix("```")
    text = _unwrapped(text)
    head = [line[:_MAX_SAMPLE_CHARS] for line in islice(lines_of(text), _HEAD_LINES)]
    layout = _by_header(head) or (_by_fields(head, fields) if fields else _by_known_list(head))
    _require_runs(layout.keys)
    start = sum(len(line) + 1 for line in islice(lines_of(text), layout.first_row))
    cut_short: set[str] = set()
    calendar = Calendar(lambda: _blocks(text, start, layout, Counter(), set()))
    blocks = _blocks(text, start, layout, skipped, cut_short)
    trace = assemble(blocks, calendar, skipped, zone, choice)
    notes = [*layout.notes, *trace.notes]
    if cut_short:
        notes.append(f"sacct cut values of {', '.join(sorted(cut_short))} short; -P keeps them.")
    return replace(trace, notes=tuple(notes))


def _blocks(
    text: str, start: int, layout: _Layout, skipped: Counter[str], cut_short: set[str]
) -> Iterator[Block]:
    lines, keys, delimiter = lines_of(text, start), layout.keys, layout.delimiter
    if not delimiter:
        return blocks_of(fixed_width.rows(lines, keys, layout.widths, skipped, cut_short), keys)
    if _is_quoted(text, delimiter):
        cells = _split(lines, delimiter, quoted=True)
        return blocks_of(RowSplitter(keys, delimiter).rows(cells, skipped), keys)
    return scan(text, start, RowSplitter(keys, delimiter), skipped)


def _unwrapped(text: str) -> str:
    """Undo a spreadsheet that took each line for one cell, or split it at its commas alone."""
    first = text[: text.find("\n")]
    if first.count("|") < 2 or '"|"' in first:
        return text
    padding = first[-1] if first[-1] in ",;" else ""
    if not padding and not re.search(r'^"[^"\n]*\|.*"$', text[:1_000_000], re.MULTILINE):
        return text
    rows = _split(lines_of(text), padding or ",", quoted=True)
    return "\n".join((padding or ",").join(row).rstrip(padding) for row in rows)


def _is_quoted(text: str, delimiter: str) -> bool:
    """Say whether a spreadsheet quoted the cells. sacct itself never does."""
    if delimiter not in _USUAL_DELIMITERS or '"' not in text:
        return False
    if delimiter == "|":  # where a quote is far more likely to be part of a job's name
        return text.startswith('"')
    return (
        re.search(rf'(?m)(?:^|{delimiter})"(?:[^"]|""){{0,9999}}"(?:$|{delimiter})', text)
        is not None
    )


def _split(lines: Iterable[str], delimiter: str, *, quoted: bool) -> Iterator[list[str]]:
    if not quoted:
        yield from (line.split(delimiter) for line in lines)
        return
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter)
    try:
        yield from (row or [""] for row in reader)
    except csv.Error as error:
        raise InputError(f"near line {reader.line_num}: the quoting is broken: {error}") from None


def _delimiters(line: str) -> list[str]:
    runs = Counter(_MARKS.findall(line))
    return list(dict.fromkeys([*(run for run, _ in runs.most_common(8)), *_USUAL_DELIMITERS]))


def _by_header(head: list[str]) -> _Layout | None:
    for number, line in enumerate(head):
        if "sacct " in line:  # the command, pasted along with its output
            continue
        for delimiter in _delimiters(line):
            keys = [key_of(name) for name in line.lstrip("# ").split(delimiter)]
            if is_header(keys):
                return _Layout(keys, number + 1, delimiter)
        if is_header([key_of(name) for name in line.split()]):
            rule = head[number + 1] if number + 1 < len(head) else ""
            if widths := [len(dashes) for dashes in rule.split() if set(dashes) == {"-"}]:
                names = fixed_width.cut(line, widths) or []
                return _Layout([key_of(name) for name in names], number + 2, widths=widths)
            raise InputError(
                f"line {number + 1}: the headings have neither a delimiter nor a line of dashes "
                "below them; give sacct's output unchanged"
            )
    return None


def _by_fields(head: list[str], fields: Sequence[str]) -> _Layout:
    names = [name for entry in fields for name in re.split(r"[,\s]+", entry) if name]
    keys = [key_of(name) for name in names]
    if not is_header(keys):
        raise InputError(f"--fields should list sacct's columns, not {','.join(names)[:60]!r}")
    if layout := _fitting(head, keys):
        return layout
    widths = [fixed_width.width_of(name) for name in names]
    cut = [fixed_width.cut(line, widths) for line in head if line.strip()]
    if _mostly_fit(RowSplitter(keys, "\0"), [row or [] for row in cut]):
        return _Layout(keys, 0, widths=widths)
    first = next(line for line in head if line.strip()) if cut else ""
    found = max(first.count(delimiter) for delimiter in _USUAL_DELIMITERS) + 1
    raise InputError(
        f"its rows do not match --fields in number or order: {len(keys)} are named, and the "
        f"first row has {found}"
    )


def _by_known_list(head: list[str]) -> _Layout:
    for owner, names in KNOWN_LISTS.items():
        if layout := _fitting(head, [key_of(name) for name in names.split(",")]):
            return layout._replace(notes=(f"No header; the columns match {owner} list.",))
    raise InputError(
        "it is neither SWF nor a sacct dump with a header; if it is a dump without one, name its "
        "columns with --fields"
    )


def _fitting(head: list[str], keys: list[str]) -> _Layout | None:
    lines = [line for line in head if line.strip()]
    for delimiter in _delimiters(max(lines, key=len, default="")):
        rows = list(_split(lines, delimiter, quoted=_is_quoted("\n".join(lines), delimiter)))
        closed = 2 * sum(not row[-1] for row in rows) > len(rows)  # as by sacct -p
        for candidate in ([*keys, ""], keys) if closed else (keys,):
            if _mostly_fit(RowSplitter(candidate, delimiter), rows):
                return _Layout(candidate, 0, delimiter)
    return None


def _mostly_fit(splitter: RowSplitter, rows: list[list[str]]) -> bool:
    return bool(rows) and 2 * sum(map(splitter.fits, rows)) >= len(rows)


def _require_runs(keys: Sequence[str]) -> None:
    present = set(keys)
    if present.isdisjoint(("elapsed", "elapsedraw")) and not present >= {"start", "end"}:
        lack = "neither Elapsed nor Start and End"
    elif present.isdisjoint(TIMES) and present.isdisjoint(USAGE):
        lack = "no Submit, Start or End"
    else:
        return
    raise InputError(f"the dump has {lack} among its columns; make it with: {HOW_TO_DUMP}")
