"""The Standard Workload Format of the Parallel Workloads Archive, with Alea's extension."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_DURATION_S, MAX_MEMORY_MIB, MAX_TIME_S
from slurm_advisor.formats.history.machines import pool
from slurm_advisor.formats.history.node_spec import NodeSpec, parse_node_spec
from slurm_advisor.formats.history.preceding import link_preceding
from slurm_advisor.formats.source import lines_of
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN, History, blank_runs
from slurm_advisor.model.trace import Trace

Floats = NDArray[np.float64]
_WIDTH = 18
(_ID, _SUBMIT, _WAIT, _RUN, _GIVEN_CPUS, _CPU_TIME, _USED_KB, _ASKED_CPUS, _LIMIT) = range(9)
(_ASKED_MEMORY, _STATUS, _USER, _GROUP, _PROGRAM) = range(9, 14)
_PRECEDING, _THINK, _NODE_LIST, _NODE_SPEC = 16, 17, 18, 20
_STATES = {0: "FAILED", 2: "REQUEUED", 4: "FAILED", 5: "CANCELLED"}
_PARTS = (2, 3, 4)  # statuses of the pieces of a job that was stopped and resumed
_BLOCK_ROWS = 8192
_HEAD_CHARS = 200_000
_GAP = r"[^\S\n]*"  # a header copied from a web page has no-break spaces
_ROW = re.compile(rf"^[ \t]*(?:-?[\d.&]+[ \t]+){{{_WIDTH - 1}}}-?[\d.]+(?!\S)", re.MULTILINE)
_SEVERAL = re.compile(rf"(\s*(?:\S+\s+){{{_PRECEDING}}}\d{{1,10}})((?:&\d{{1,10}})+)(?=\s)")


class _Block(NamedTuple):
    numbers: Floats
    specs: list[str]  # each row's node spec, or ""
    more_preceding: list[tuple[int, ...]]  # after the first, as in Alea's 1&2


def is_swf(text: str) -> bool:
    return _ROW.search(text, 0, _HEAD_CHARS) is not None or _header(text, "MaxProcs") > 0


def header_cluster(text: str, name: str) -> Cluster | None:
    cpus = _header(text, "MaxProcs") or _header(text, "MaxNodes")
    if cpus > MAX_COUNT:
        raise InputError(f"the header gives more than the limit of {MAX_COUNT:,} processors")
    return pool(name, cpus) if cpus else None


def parse_swf(text: str, cluster: Cluster | None) -> Trace:
    """Read the jobs in order of submission, with times as the file counts them."""
    skipped: Counter[str] = Counter()
    blocks = list(_blocks(text, skipped))
    numbers = np.concatenate([np.empty((0, _WIDTH)), *(block.numbers for block in blocks)])
    specs = np.array([spec for block in blocks for spec in block.specs], dtype=object)
    more = [jobs for block in blocks for jobs in block.more_preceding]
    del blocks
    rows = np.flatnonzero(_usable(numbers, skipped))
    rows = rows[np.argsort(numbers[rows, _SUBMIT], kind="stable")]

    groups = {node.features for node in cluster.nodes if node.features} if cluster else set()
    read_spec = cache(lambda spec: parse_node_spec(spec, groups) if spec else NodeSpec())
    table = blank_runs(len(rows))
    for first in range(0, len(rows), _BLOCK_ROWS):
        part = slice(first, first + _BLOCK_ROWS)
        _fill(table[part], numbers[rows[part]].T)
        if any(some := specs[rows[part]].tolist()):
            _fill_from_specs(table[part], numbers[rows[part]].T, list(map(read_spec, some)))
    firsts, thinks_s = (numbers[rows, place].astype(np.int64) for place in (_PRECEDING, _THINK))
    named = {at: (int(firsts[at]), *more[rows[at]]) for at in np.flatnonzero(firsts >= 0).tolist()}
    notes = link_preceding(table, named, thinks_s)
    return Trace(History(table), cluster, dict(+skipped), tuple(notes))


def _header(text: str, key: str) -> int:
    match = re.search(rf'(?im)^{_GAP}"?;\s?{_GAP}{key}:{_GAP}(\d{{1,18}})', text[:_HEAD_CHARS])
    return int(match[1]) if match else 0


def _blocks(text: str, skipped: Counter[str]) -> Iterator[_Block]:
    rows = (line for line in lines_of(text) if line.lstrip()[:1] not in ("", ";", "#"))
    while lines := list(islice(rows, _BLOCK_ROWS)):
        try:
            numbers = np.loadtxt(lines, usecols=range(_WIDTH), comments=None, ndmin=2)
        except ValueError:
            parsed = [(line, row) for line in lines if (row := _numbers(line))]
            skipped[f"a line that does not start with {_WIDTH} numbers"] += len(lines) - len(parsed)
            lines = [line for line, _ in parsed]
            numbers = np.array([row for _, row in parsed]).reshape(-1, _WIDTH)
        specs = [_spec(line) if "{" in line else "" for line in lines]
        yield _Block(numbers, specs, [_more(line) if "&" in line else () for line in lines])


def _numbers(line: str) -> list[float]:
    if several := _SEVERAL.match(line):
        line = several[1] + line[several.end() :]
    try:
        numbers = [float(cell) for cell in line.split(None, _WIDTH)[:_WIDTH]]
    except ValueError:
        return []
    return numbers if len(numbers) == _WIDTH else []


def _more(line: str) -> tuple[int, ...]:
    several = _SEVERAL.match(line)
    return tuple(map(int, several[2].split("&")[1:])) if several else ()


def _spec(line: str) -> str:
    cells = line.split()
    return cells[_NODE_SPEC] if len(cells) > _NODE_SPEC and cells[_NODE_LIST][0] == "{" else ""


def _usable(numbers: Floats, skipped: Counter[str]) -> NDArray[np.bool_]:
    column = numbers.T
    cpus = np.maximum(column[_ASKED_CPUS], column[_GIVEN_CPUS])
    in_range = (
        (np.abs(numbers) < 2.0**53).all(axis=1)
        & (column[_SUBMIT] <= MAX_TIME_S)
        & (np.maximum(column[_WAIT], column[_RUN]) <= MAX_DURATION_S)
        & (cpus <= MAX_COUNT)
    )
    is_part = np.isin(column[_STATUS], _PARTS)
    if is_part.any():
        is_part &= np.isin(column[_ID], column[_ID][~is_part])
    usable = np.ones(len(numbers), dtype=bool)
    for reason, rows in (
        ("a number that is out of range", ~in_range),
        ("no submit time", column[_SUBMIT] < 0),
        ("ran on an unknown number of processors", (cpus < 1) & (column[_RUN] >= 0)),
        ("part of a job that also has a row of its own", is_part),
    ):
        skipped[reason] += int((rows & usable).sum())
        usable &= ~rows
    return usable


def _fill(table: NDArray[np.void], column: Floats) -> None:
    whole = np.rint(column).astype(np.int64)
    ran = column[_RUN] >= 0
    table["job_id"] = list(map(str, whole[_ID].tolist()))
    table["raw_id"] = np.maximum(whole[_ID], UNKNOWN)
    table["submit_s"] = table["eligible_s"] = whole[_SUBMIT]
    table["start_s"] = np.where(ran & (whole[_WAIT] >= 0), whole[_SUBMIT] + whole[_WAIT], UNKNOWN)
    table["run_s"] = np.where(ran, whole[_RUN], UNKNOWN)
    table["finished"] = True
    left_s = np.minimum(whole[_SUBMIT] + np.maximum(whole[_WAIT], 0), MAX_TIME_S)
    table["cancelled_s"] = np.where(ran, 0, left_s)
    limit = whole[_LIMIT]
    table["limit_s"] = np.where((limit > 0) & (limit <= MAX_DURATION_S), limit, UNKNOWN)
    cpus = np.maximum(np.where(whole[_ASKED_CPUS] > 0, whole[_ASKED_CPUS], whole[_GIVEN_CPUS]), 1)
    table["cpus"] = cpus
    table["memory_mib"] = _mib(column[_ASKED_MEMORY] / 1024 * cpus)
    given = np.where(whole[_GIVEN_CPUS] > 0, whole[_GIVEN_CPUS], cpus)
    table["cpu_time_s"] = np.where(
        ran & (column[_CPU_TIME] >= 0), column[_CPU_TIME] * given, np.nan
    )
    used_mib = column[_USED_KB] / 1024 * given
    table["used_memory_mib"] = np.where(ran & (used_mib > 0), used_mib, np.nan)
    for name, place in (("user", _USER), ("account", _GROUP), ("name", _PROGRAM)):
        table[name] = list(map(_label, whole[place].tolist()))
    table["state"] = [_STATES.get(status, "COMPLETED") for status in whole[_STATUS].tolist()]
    table["state"][~ran] = "CANCELLED"


def _fill_from_specs(table: NDArray[np.void], column: Floats, specs: list[NodeSpec]) -> None:
    """In Alea's rows memory is bytes a node, and the two usage columns are placeholders."""
    table["nodes"], table["exclusive"], table["constraint"] = zip(*specs, strict=True)
    table["nodes"] = np.minimum(table["nodes"], table["cpus"])
    extended = table["nodes"] > 0
    memory = _mib(np.ceil(column[_ASKED_MEMORY] / 2**20) * table["nodes"])
    table["memory_mib"][extended] = memory[extended]
    table["cpu_time_s"][extended] = table["used_memory_mib"][extended] = np.nan


def _mib(amounts: Floats) -> NDArray[np.int64]:
    return np.ceil(np.clip(amounts, 0, MAX_MEMORY_MIB)).astype(np.int64)


def _label(number: int) -> str:
    return sys.intern(str(number)) if number >= 0 else ""
