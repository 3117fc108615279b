"""Our own format, in TOML, for people to write."""

import math
import tomllib
from typing import Annotated, Any

from pydantic import BeforeValidator

from slurm_advisor.errors import InputError
from slurm_advisor.formats.schemas import NO_NUL, should_be, table_of
from slurm_advisor.formats.validation import validated
from slurm_advisor.formats.workflow.draft import Draft
from slurm_advisor.formats.workflow.values import NAME, SECONDS, as_name, name_of, size_bytes, whole
from slurm_advisor.model.workflow import Task, Workflow

WORKFLOW_VERSION = 1
_MIB = 2**20


def _needs(value: Any) -> Any:
    """Take a name, a list of names, or a table of names with the data that each one sends."""
    if isinstance(value, dict):
        return value
    return dict.fromkeys(map(as_name, value if isinstance(value, list) else [value]))


_BYTES: Any = size_bytes()
TASK_KEYS: dict[str, Any] = {
    "command": Annotated[str, NO_NUL],
    "needs": Annotated[dict[str, _BYTES | None], BeforeValidator(_needs)],
    "run_time": SECONDS,
    "run_time_on": dict[str, SECONDS],
    "time_limit": SECONDS,
    "output": _BYTES,
    "sensitive": bool,
    "cpus": whole(1),
    "gpus": whole(),
    "memory": size_bytes(_MIB),
    "disk": size_bytes(_MIB),
    "io": _BYTES,
}
_TASK = table_of(TASK_KEYS)
_TABLE = dict[str, Any]
_DOCUMENT = table_of(
    {
        "name": NAME,
        "defaults": table_of({key: Any for key in TASK_KEYS if key != "needs"}),
        "tasks": Annotated[_TABLE, should_be("tables, each headed [tasks.NAME]")],
    }
)


def parse_own(text: str, name: str) -> Workflow:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"not DAX, Pegasus YAML, WfFormat or Alibaba's table, and not valid TOML: {error}"
        ) from None
    document = validated(_DOCUMENT, {"name": name} | document, newest=WORKFLOW_VERSION)
    draft, tables = Draft(), {}
    for task_id, table in document.get("tasks", {}).items():
        keys = document.get("defaults", {}) | table if isinstance(table, dict) else table
        task_id = name_of(task_id, "a task's name")
        tables[task_id] = validated(_TASK, keys, f"tasks.{task_id}")
        draft.tasks.append(_task(task_id, tables[task_id]))
    for task_id, keys in tables.items():
        for parent, size in keys.get("needs", {}).items():
            output = tables.get(parent, {}).get("output", 0.0)
            draft.edges[parent, task_id] = output if size is None else size
    return draft.finish(document["name"])


def _task(task_id: str, keys: dict[str, Any]) -> Task:
    return Task(
        task_id,
        keys.get("run_time"),
        keys.get("run_time_on", {}),
        **{key: keys[key] for key in ("command", "sensitive", "gpus", "cpus") if key in keys},
        memory_mib=keys.get("memory", 0) / _MIB,
        disk_mib=keys.get("disk", 0) / _MIB,
        io_bytes=keys.get("io", 0.0),
        time_limit_s=math.ceil(keys["time_limit"]) if "time_limit" in keys else None,
    )
