"""Split delimited text in bulk, and leave only the odd lines to be mended."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slurm_advisor.formats.history.sacct.blocks import Block
from slurm_advisor.formats.history.sacct.bulk import column_of, flags, lengths
from slurm_advisor.formats.history.sacct.delimited import MAX_LINES_A_ROW, RowSplitter
from slurm_advisor.formats.history.sacct.fields import places_read

CHUNK_CHARS = 1 << 22


def scan(text: str, start: int, splitter: RowSplitter, skipped: Counter[str]) -> Iterator[Block]:
    """Yield the rows from `start` on."""
    while start < len(text):
        end = _edge(text, start + CHUNK_CHARS, splitter)
        if block := _block(text[start:end].removesuffix("\n"), splitter, skipped):
            yield block
        start = end


def _edge(text: str, start: int, splitter: RowSplitter) -> int:
    """Find a place between two whole lines, which no row can span."""
    before = False
    for _ in range(MAX_LINES_A_ROW):
        end = text.find("\n", start) + 1
        if not end:
            return len(text)
        whole = text.count(splitter.delimiter, start, end) == len(splitter.keys) - 1
        if before and whole:
            break
        before, start = whole and text[start - 1] == "\n", end
    return start


def _block(text: str, splitter: RowSplitter, skipped: Counter[str]) -> Block:
    keys = splitter.keys
    lines = pc.split_pattern(pc.split_pattern(column_of([text]), "\n").values, splitter.delimiter)
    cells, firsts = lines.values, lines.offsets.to_numpy()
    odd = np.diff(firsts) != len(keys)
    # Repeated headers and blank rows show in a cell that every row fills.
    key = next(key for key in ("elapsedraw", "elapsed", "start") if key in keys)
    filled = cells.take(firsts[:-1][~odd] + keys.index(key))
    heading = pc.starts_with(pc.ascii_lower(filled), key[0])
    odd[~odd] = flags(heading) | (lengths(filled) == 0)
    # Text from an odd line may belong to the row above or below.
    odd = np.convolve(odd, np.ones(3, bool))[1:-1]

    mended: list[str] = []
    places = [np.flatnonzero(~odd)]
    edges = np.flatnonzero(np.diff(odd, prepend=False, append=False)).tolist()
    for first, end in zip(edges[::2], edges[1::2], strict=True):
        rows = list(splitter.rows(lines[first:end].to_pylist(), skipped))
        mended += (cell for row in rows for cell in row)
        places.append(np.full(len(rows), first))
    starts = firsts[:-1][~odd]
    if mended:
        starts = np.r_[starts, len(cells) + np.arange(0, len(mended), len(keys))]
        starts = starts[np.concatenate(places).argsort(kind="stable")]
        cells = pa.concat_arrays([cells, column_of(mended)])
    if not len(starts):
        return {}
    return {key: cells.take(starts + place) for key, place in places_read(keys).items()}
