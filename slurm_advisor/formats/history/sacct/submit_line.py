"""What only SubmitLine tells of a job.

Slurm joins the words with spaces and quotes nothing, so a value counts only if it has the shape
that Slurm demands. Options on #SBATCH lines are not recorded at all.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.ceilings import MAX_COUNT
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.history.sacct import values
from slurm_advisor.formats.history.sacct.bulk import Column, with_digits_alike

_MAX_CHARS = 100_000
_BARE_NICE = 100
_MAX_NICE = 2**31 - 3
# The options of sbatch, salloc and srun that do not take the next word as their value.
_LETTERS = "[EHIKOQWXZklsuv]"
_SWITCHES = (
    "bell|consolidate-segments|contiguous|disable-status|exact|exclusive|get-user-env|hold|"
    "ignore-pbs|immediate|kill-command|label|multi-prog|no-[a-z]+|oom-kill-step|overcommit|overlap|"
    "oversubscribe|parsable|preserve-env|propagate|pty|quiet|quit-on-interrupt|reboot|requeue|"
    "resv-ports|spread-job|spread-segments|stepmgr|unbuffered|use-min-nodes|verbose|wait|x11"
)
_JOB = r"\d{1,10}(?:_(?:\d{1,10}|\*))?(?:\+\d{1,9})?"
_CONDITION = rf"(?:singleton|after(?:any|ok|notok|corr|burstbuffer)?(?::{_JOB})+)"
_OPTIONS = (
    r"(?:-p ?|--part[a-z]*[= ])(?P<asked_partitions>\S+)",
    rf"(?:-d ?|--dep[a-z]*[= ])(?P<dependency>{_CONDITION}(?:[,?]{_CONDITION})*|{_JOB})",
    r"(?:-a ?|--ar[a-z]*[= ])[\d,:-]+%(?P<throttle>\d{1,9})",
    r"--time-m[a-z]*[= ](?P<time_min_s>\d{1,6}(?:-\d{1,6})?(?::\d{1,6}){0,2})",
    r"(?P<requeue>--(?:no-)?requeue)",
    r"(?P<nice>--nice(?:=[+-]?\d{1,10})?)",
    r"(?P<asked_gpus>--gres[= ](?:\S*,)?gpu(?::|(?![^\s,]))|-G ?|--gpus[a-z-]*[= ])"
    r"(?P<gpu_type>(?!\d+(?![\w.+-]))[\w.+-]+)?\S*",
    # The wrapped command runs on to what looks like an option of Slurm's again.
    r"--wrap[= ]\S*(?:\s(?!--|-[pda])\S*)*",
    rf"--[\w-]+=\S*|--(?:{_SWITCHES})|--[\w-]+ \S*",
    rf"-{_LETTERS}+|-{_LETTERS}*[a-zA-Z](?:\S+| \S*)",
)
# It matches every line, and stops at the script, whose own arguments are not Slurm's.
_LINE = re.compile(
    rf"(?:(?P<interactive>(?:\S*/)?s(?:run|alloc))(?!\S)|\S*)(?: (?:{'|'.join(_OPTIONS)})(?!\S))*",
    re.ASCII,
)


def read_submit_lines(column: Column) -> dict[str, NDArray[Any]]:
    """Return columns of `Run`, and `asked_gpus`.

    Hardly any two lines are the same, but most differ only in their digits.
    """
    lines, shapes = column.to_pylist(), with_digits_alike(column).dictionary_encode()
    matches = (_LINE.match(shape, 0, _MAX_CHARS) for shape in shapes.dictionary.to_pylist())
    spans = np.array([match.regs for match in matches if match])[shapes.indices.to_numpy()]
    columns = {
        name: _column(lines, spans[:, group], *_READERS[name])
        for name, group in _LINE.groupindex.items()
    }
    columns["requeue"][columns.pop("interactive")] = "no"  # Slurm requeues only batch jobs
    return columns


def _column(
    lines: Sequence[str], spans: NDArray[np.int64], reader: Callable[[str], Any], kind: type
) -> NDArray[Any]:
    found: NDArray[Any] = np.full(len(lines), reader(""), kind)
    rows = np.flatnonzero(spans[:, 0] >= 0)
    places = zip(rows.tolist(), *spans[rows].T.tolist(), strict=True)
    texts = [lines[row][start:end] for row, start, end in places]
    read = reader if reader is _dependency else cache(reader)  # whose texts hardly repeat
    found[rows] = np.fromiter(map(read, texts), kind, len(texts))
    return found


def _dependency(text: str) -> str:
    return f"afterany:{text}" if text[:1].isdigit() else text


def _nice(option: str) -> int:
    nice = int(option.partition("=")[2] or _BARE_NICE) if option else 0
    return nice if abs(nice) <= _MAX_NICE else 0


_READERS: dict[str, tuple[Callable[[str], Any], type]] = {
    "asked_partitions": (values.several, object),
    "dependency": (_dependency, object),
    "throttle": (lambda text: min(int(text or 0), MAX_COUNT), np.int64),
    "time_min_s": (lambda text: parse_limit(text) or 0, np.int64),
    "requeue": ({"": "", "--requeue": "yes", "--no-requeue": "no"}.__getitem__, object),
    "interactive": (bool, np.bool_),
    "nice": (_nice, np.int64),
    "asked_gpus": (bool, np.bool_),
    "gpu_type": (str, object),
}
