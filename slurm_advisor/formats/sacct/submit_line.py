"""What only SubmitLine tells of a job.

Slurm joins the words with spaces and quotes nothing, so a value counts only if it has the shape
that Slurm demands. Options on #SBATCH lines are not recorded at all.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from slurm_advisor.formats.ceilings import MAX_COUNT
from slurm_advisor.formats.durations import parse_limit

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
    r"(?:-p ?|--part[a-z]*[= ])(?P<partitions>\S+)",
    rf"(?:-d ?|--dep[a-z]*[= ])(?P<dependency>{_CONDITION}(?:[,?]{_CONDITION})*|{_JOB})",
    r"(?:-a ?|--ar[a-z]*[= ])[\d,:-]+%(?P<throttle>\d{1,9})",
    r"--time-m[a-z]*[= ](?P<time_min>\d{1,6}(?:-\d{1,6})?(?::\d{1,6}){0,2})",
    r"--nice(?P<nice>=[+-]?\d{1,10}|)",
    r"(?:--gres[= ](?:\S*,)?gpu:|-G ?|--gpus[a-z-]*[= ])"
    r"(?P<gpu_type>(?!\d+(?![\w.+-]))[\w.+-]+)\S*",
    # The wrapped command runs on to what looks like an option of Slurm's again.
    r"--wrap[= ]\S*(?:\s(?!--|-[pda])\S*)*",
    rf"--[\w-]+=\S*|--(?:{_SWITCHES})|--[\w-]+ \S*",
    rf"-{_LETTERS}+|-{_LETTERS}*[a-zA-Z](?:\S+| \S*)",
)
# It stops at the script, whose own arguments are not Slurm's.
_LINE = re.compile(rf"\S*(?: (?:{'|'.join(_OPTIONS)})(?!\S))*", re.ASCII)


class Submitted(NamedTuple):
    partitions: str  # only where it named several
    dependency: str
    throttle: int
    time_min_s: int
    nice: int
    gpu_type: str


def read_submit_line(text: str) -> Submitted:
    found = _LINE.match(text, 0, _MAX_CHARS)
    assert found  # every part of the pattern is optional
    return _submitted(*found.groups())


@lru_cache(maxsize=4096)
def _submitted(*options: str | None) -> Submitted:
    partitions, dependency, throttle, time_min, nice, gpu_type = (each or "" for each in options)
    niceness = _BARE_NICE if options[4] == "" else int(nice[1:] or 0)
    return Submitted(
        partitions if "," in partitions else "",
        f"afterany:{dependency}" if dependency[:1].isdigit() else dependency,
        min(int(throttle or 0), MAX_COUNT),
        parse_limit(time_min) or 0,
        niceness if abs(niceness) <= _MAX_NICE else 0,
        gpu_type,
    )
