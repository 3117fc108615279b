"""The padded columns that sacct prints without -P."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import itemgetter

from slurm_advisor.formats.history.sacct.delimited import MISSHAPEN
from slurm_advisor.formats.history.sacct.fields import (
    FREE_TEXT,
    TIMES,
    USAGE,
    is_header,
    key_of,
    places_read,
)
from slurm_advisor.formats.history.sacct.values import CUT

_USUAL_WIDTH = 10
_WIDTHS = {
    **dict.fromkeys((*TIMES, "constraints"), 19),
    **dict.fromkeys(("nnodes", "reqnodes", "ntasks", "reqcpus", "exitcode"), 8),
    **dict.fromkeys(("jobid", "jobidraw", "maxdiskread"), 12),
    **dict.fromkeys(("avediskread", "avediskwrite", "comment"), 14),
    **{key: 14 if "usagein" in key else 15 for key in USAGE if "tres" in key},
    **dict.fromkeys(("reqgres", "allocgres", "maxdiskwrite"), 12),
    **dict.fromkeys(("reservation", "submitline"), 20),
    **{"user": 9, "group": 9, "uid": 6, "gid": 6, "nodelist": 15, "workdir": 20},
}
_CLOCKS = ("timelimit", "totalcpu", "usercpu", "systemcpu", "avecpu", "cputime", "elapsed")
_CUT_HARMLESSLY = ("jobid", "jobidraw", "jobname", "state")
_KEPT_CUT = ("user", "account", "partition", "qos", "reservation", "cluster")


def width_of(entry: str) -> int:
    """Give the width of an entry of --format, such as JobName%-30 or User."""
    stated = re.search(r"%-?(\d{1,4})$", entry)
    return int(stated[1]) if stated else _WIDTHS.get(key_of(entry), _USUAL_WIDTH)


def cut(line: str, widths: Sequence[int]) -> list[str] | None:
    """Cut a line into cells. sacct pads by bytes, and lets long numbers push the rest along."""
    data = line.replace("\ufffd", "\udcff").encode(errors="surrogateescape")
    cells, start = [], 0
    for width in widths:
        end = data.find(b" ", start + width)
        end = len(data) if end < 0 else end
        if end > start + width and not data[start : start + 1].isdigit():
            return None
        cells.append(data[start:end].decode(errors="replace").strip(" "))
        start = end + 1
    return None if data[start:].strip() else cells


def rows(
    lines: Iterable[str],
    keys: Sequence[str],
    widths: Sequence[int],
    skipped: Counter[str],
    cut_short: set[str],
) -> Iterator[list[str]]:
    """Yield the rows, and add to `cut_short` the fields whose values lost their ends."""
    watched = [item for item in places_read(keys).items() if item[0] not in _CUT_HARMLESSLY]
    for cells in _rows(iter(lines), keys, widths, skipped):
        for key, place in watched:
            if cells[place].endswith("+"):
                cut_short.add(key)
                cells[place] = _salvage(key, cells[place])
        yield cells


def _rows(
    lines: Iterator[str], keys: Sequence[str], widths: Sequence[int], skipped: Counter[str]
) -> Iterator[list[str]]:
    starts = [0, *accumulate(width + 1 for width in widths)]
    spans = [slice(start, start + width) for start, width in zip(starts, widths, strict=False)]
    slices = itemgetter(*spans, slice(0))
    free = [span for key, span in zip(keys, spans, strict=False) if key in FREE_TEXT]
    for line in lines:
        if len(line) == starts[-1] and line.isascii() and line.lstrip()[:1].isdigit():
            yield [cell.strip(" ") for cell in slices(line)[:-1]]
            continue
        if not line.strip("- ") or is_header([key_of(name) for name in line.split()]):
            continue
        # A line that stops within a name goes on below, unless only its padding was trimmed.
        while any(span.start <= len(line) < span.stop < starts[-1] - 1 for span in free):
            line += "\n" + next(lines, " " * starts[-1])
        if len(line) > starts[len(widths) // 2] and (cells := cut(line, widths)):
            yield cells
        else:
            skipped[MISSHAPEN] += 1


def _salvage(key: str, cell: str) -> str:
    """Keep what is still true of a value that ends in "+"."""
    if key in _KEPT_CUT:
        return cell
    if key == "submitline":
        return cell.rpartition(" ")[0]
    if "tres" in key or "gres" in key:
        return ",".join([*cell.split(",")[:-1], CUT])
    if key in _CLOCKS and "-" in cell:  # the days and hours are there
        return cell.rpartition(":")[0]
    return ""
