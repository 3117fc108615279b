"""`sacct --json` and slurmdbd's REST answer, from Slurm 21.08 on, as sacct's own columns."""

import json
import re
from collections.abc import Iterator
from typing import Any

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.sacct.blocks import Block, blocks_of
from slurm_advisor.formats.history.sacct.usage import USED
from slurm_advisor.formats.history.sacct.values import NOBODY

Row = dict[str, str]
_JOBS = re.compile(r'"jobs"\s*:\s*\[\s*')
_BETWEEN = re.compile(r"\s*,?\s*")
_NO_VALUE = 2**32 - 2
# From 23.11 these follow a base state of PENDING, though the run is over.
_STATE_FLAGS = ("RESIZING", "REQUEUED", "REVOKED", "SPECIAL_EXIT")
_JOB_PATHS = {
    "jobidraw": "job_id", "user": "user", "account": "account", "partition": "partition",
    "qos": "qos", "jobname": "name", "cluster": "cluster", "constraints": "constraints",
    "state": "state.current", "nodelist": "nodes", "submit": "time.submission",
    "eligible": "time.eligible", "start": "time.start", "end": "time.end",
    "elapsedraw": "time.elapsed", "suspended": "time.suspended", "timelimitraw": "time.limit",
    "reqcpus": "required.CPUs", "nnodes": "allocation_nodes",
    "submitline": "submit_line", "licenses": "licenses",
    "arraythrottle": "array.limits.max.running.tasks",
}  # fmt: skip
# What a step read and held is under "requested".
_USAGE_PATHS = {
    "tresusageintot": "tres.requested.total",
    "tresusageinave": "tres.requested.average",
    "tresusageinmax": "tres.requested.max",
}
_USED_SIZES = tuple(name for name in USED if name != "cpu")
_KEYS = (
    *("jobid", "alloctres", "reqtres", "totalcpu", "tresusageouttot"),
    *("ntasks", "reservation", "reqmem", *_USAGE_PATHS),
    *_JOB_PATHS,
)


def json_blocks(text: str) -> Iterator[Block]:
    rows = (row for job in _jobs(text) for row in _rows(job))
    return blocks_of(([row.get(key, "") for key in _KEYS] for row in rows), _KEYS)


def _jobs(text: str) -> Iterator[Any]:
    """Decode one job at a time, as the whole takes ten times the file's size in memory."""
    decoder = json.JSONDecoder(strict=False)
    imminent = _JOBS.search(text)
    if not imminent:
        if failure := re.search(r'"errors":\s*\[\s*\{\s*"description":\s*"([^"\n]{1,200})', text):
            raise InputError(f"it holds an error of sacct's and no jobs: {failure[1]!r}")
        raise InputError('this JSON has no list of "jobs", so it is not from sacct --json')
    while imminent:  # dumps may have been joined
        position = imminent.end()
        while not text.startswith("]", position):
            try:
                job, position = decoder.raw_decode(text, position)
            except (ValueError, RecursionError):
                line = text.count("\n", 0, position) + 1
                raise InputError(f"line {line}: this job's JSON is cut off or broken") from None
            if not isinstance(job, dict) or not isinstance(job.get("time"), dict):
                raise InputError(
                    "its jobs have no accounting times, so it is not from sacct --json"
                )
            yield job
            gap = _BETWEEN.match(text, position)
            position = gap.end() if gap else position
        imminent = _JOBS.search(text, position)


def _rows(job: dict[str, Any]) -> Iterator[Row]:
    row = {key: _text(job, path) for key, path in _JOB_PATHS.items()}
    row["user"] = row["user"] or _text(job, "association.user") or NOBODY
    if isinstance(flags := _at(job, "state.current"), list):
        row["state"] = next((flag for flag in _STATE_FLAGS if flag in flags), row["state"])
    row["account"] = row["account"] or _text(job, "association.account")
    row["suspended"] = row["suspended"] or "0"
    row["jobid"] = job_id = _job_id(job)
    row["alloctres"] = _tres(_at(job, "tres.allocated"))
    row["reqtres"] = _tres(_at(job, "tres.requested"))
    row["reqmem"] = "" if "mem=" in row["alloctres"] + row["reqtres"] else _memory(job)
    row["totalcpu"] = _cpu_time(job)
    reservation = _at(job, "reservation.name")  # 22.05 puts a meaningless number there
    row["reservation"] = _text(job, "reservation.name") if isinstance(reservation, str) else ""
    yield row
    steps = job.get("steps")
    for step in steps if isinstance(steps, list) else ():
        yield {
            "jobid": f"{job_id}.step",
            **{key: _text(step, f"time.{key}") for key in ("start", "end")},
            "totalcpu": _cpu_time(step),
            "elapsedraw": _text(step, "time.elapsed"),
            "ntasks": _text(step, "tasks.count"),
            **{key: _tres(_at(step, path), _USED_SIZES) for key, path in _USAGE_PATHS.items()},
            "tresusageouttot": _tres(_at(step, "tres.consumed.total"), ("fs/disk",)),
        }


def _job_id(job: dict[str, Any]) -> str:
    array, leader = _text(job, "array.job_id"), _text(job, "het.job_id")
    if array not in ("", "0"):
        task = _text(job, "array.task_id")
        return f"{array}_{task}" if task else f"{array}_[{_text(job, 'array.task')}]"
    if leader not in ("", "0"):
        return f"{leader}+{_text(job, 'het.job_offset') or 0}"
    return _text(job, "job_id")


def _memory(job: dict[str, Any]) -> str:
    per_cpu, per_node = (_text(job, f"required.memory_per_{unit}") for unit in ("cpu", "node"))
    return f"{per_cpu}c" if per_cpu.strip("0") else f"{per_node}n" if per_node.strip("0") else ""


def _cpu_time(record: Any) -> str:
    """Some releases leave the total at zero, and others its parts."""
    user, system, total = (_seconds(record, kind) for kind in ("user", "system", "total"))
    return f"{user + system or total:.3f}"


def _seconds(record: Any, kind: str) -> float:
    parts = (_text(record, f"time.{kind}.{unit}") for unit in ("seconds", "microseconds"))
    whole, micro = (int(part) if part.isdecimal() and len(part) < 12 else 0 for part in parts)
    return whole + micro / 1e6


def _tres(entries: Any, only: tuple[str, ...] = ()) -> str:
    amounts = {}
    for entry in entries if isinstance(entries, list) else ():
        name = "/".join(filter(None, (_text(entry, "type"), _text(entry, "name"))))
        amount = _at(entry, "count")
        if isinstance(amount, str) and amount.isdecimal() and len(amount) < 19:
            amount = int(amount)
        if isinstance(amount, int | float) and 0 <= amount < 2**62 and (not only or name in only):
            amounts[name] = int(amount)
    return ",".join(f"{name}={amount}" for name, amount in amounts.items())


def _at(record: Any, path: str) -> Any:
    for name in path.split("."):
        record = record.get(name) if isinstance(record, dict) else None
    return record


def _text(record: Any, path: str) -> str:
    """Spell a value, be it bare, in a list of flags or in {set, infinite, number}."""
    value = _at(record, path)
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    elif isinstance(value, list):
        value = value[0] if value else None
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a character
    is_number = isinstance(value, int | float) and 0 <= value < _NO_VALUE
    return str(int(value)) if is_number else ""
