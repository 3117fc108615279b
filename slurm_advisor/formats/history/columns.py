"""A history as JSON columns, for the snapshot file."""

from collections.abc import Mapping
from typing import Annotated, Any, Required

import numpy as np

from slurm_advisor.formats.ceilings import (
    MAX_BILLING,
    MAX_COUNT,
    MAX_DURATION_S,
    MAX_MEMORY_MIB,
    MAX_TIME_S,
)
from slurm_advisor.formats.schemas import table_of, within
from slurm_advisor.formats.validation import validated
from slurm_advisor.model.history import RUN, UNBILLED, UNKNOWN, WHOLE_MEMORY, History, Run
from slurm_advisor.model.measured import AGENT_COLUMNS, MeasuredHistory

_RANGES = {
    **dict.fromkeys(("submit_s", "eligible_s", "start_s"), (UNKNOWN, MAX_TIME_S)),
    **dict.fromkeys(("run_s", "limit_s"), (UNKNOWN, MAX_DURATION_S)),
    **dict.fromkeys(("cpus", "nodes", "gpus", "throttle", "shards"), (0, MAX_COUNT)),
    "memory_mib": (WHOLE_MEMORY, MAX_MEMORY_MIB),
    **dict.fromkeys(("time_min_s", "suspended_s"), (0, MAX_DURATION_S)),
    "billing": (UNBILLED, MAX_BILLING),
    "nice": (-(2**31), 2**31),
    "cancelled_s": (0, MAX_TIME_S),
    "tasks": (1, MAX_COUNT),
    "gpu_utilization": (0, 1),
    "raw_id": (UNKNOWN, 2**53),
}
_ANY_AMOUNT = (0, 2**80)


def _column(name: str) -> Any:
    kind: Any = Run.__annotations__.get(name, float)
    cell: Any = kind
    if kind in (int, float):
        cell = Annotated[kind, within(*_RANGES.get(name, _ANY_AMOUNT))]
    column: Any = list[cell | None] if kind is float else list[cell]  # null: not measured
    # A column with a default may have come after the file was written.
    return column if name in (*Run._field_defaults, *AGENT_COLUMNS) else Required[column]


_COLUMNS = table_of({name: _column(name) for name in (*Run._fields, *AGENT_COLUMNS)})


def to_columns(history: History) -> dict[str, list[Any]]:
    return {name: history[name].tolist() for name in history.table.dtype.names or ()}


def from_columns(columns: Mapping[str, list[Any]]) -> History:
    columns = validated(_COLUMNS, columns, "history")
    table = np.empty(len(columns["job_id"]), dtype=RUN)
    for name, values in columns.items():
        if len(values) != len(table):
            raise ValueError(
                f"history.{name}: it has {len(values)} rows, and job_id has {len(table)}"
            )
    for name in Run._fields:
        table[name] = columns[name] if name in columns else Run._field_defaults[name]
    if not (by_agent := columns.keys() & AGENT_COLUMNS):
        return History(table)
    measured = MeasuredHistory.widened(History(table))
    for name in sorted(by_agent):
        measured[name][:] = columns[name]
    return measured
