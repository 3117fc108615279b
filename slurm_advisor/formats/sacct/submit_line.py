"""What only SubmitLine tells of a job.

Slurm joins the words with spaces and quotes nothing, so a value counts only if it has the shape
that Slurm demands. Options on #SBATCH lines are not recorded at all.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.ceilings import MAX_COUNT
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.sacct import values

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
    r"(?P<nice>--nice(?:=[+-]?\d{1,10})?)",
    r"(?:--gres[= ](?:\S*,)?gpu:|-G ?|--gpus[a-z-]*[= ])"
    r"(?P<gpu_type>(?!\d+(?![\w.+-]))[\w.+-]+)\S*",
    # The wrapped command runs on to what looks like an option of Slurm's again.
    r"--wrap[= ]\S*(?:\s(?!--|-[pda])\S*)*",
    rf"--[\w-]+=\S*|--(?:{_SWITCHES})|--[\w-]+ \S*",
    rf"-{_LETTERS}+|-{_LETTERS}*[a-zA-Z](?:\S+| \S*)",
)
# It matches every line, and stops at the script, whose own arguments are not Slurm's.
_LINE = re.compile(rf"\S*(?: (?:{'|'.join(_OPTIONS)})(?!\S))*", re.ASCII)


def read_submit_lines(lines: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Return columns of `Run`. Hardly any two lines are the same, but most of their values are."""
    matches = (_LINE.match(line, 0, _MAX_CHARS) for line in lines)
    options = zip(*[match.groups("") for match in matches if match], strict=True)
    return {
        name: _column(texts, *_READERS[name])
        for name, texts in zip(_LINE.groupindex, options, strict=True)
    }


def _column(texts: Sequence[str], reader: Callable[[str], Any], kind: type) -> NDArray[Any]:
    if not any(texts):
        return np.full(len(texts), reader(""), kind)
    read = {text: reader(text) for text in set(texts)}
    return np.fromiter(map(read.__getitem__, texts), kind, len(texts))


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
    "nice": (_nice, np.int64),
    "gpu_type": (str, object),
}
