"""Keep the shadow between rounds. It can always be rebuilt, so no fault in it is fatal."""

import sqlite3
import zlib
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from slurm_advisor.model.shadow_state import ShadowState

if TYPE_CHECKING:
    from pydantic import TypeAdapter

VERSION = 1


@cache
def _record() -> "TypeAdapter[ShadowState]":
    from pydantic import TypeAdapter  # slow to import, and most commands need none

    return TypeAdapter(ShadowState)


def save_shadow(database: sqlite3.Connection, cluster: str, state: ShadowState | None) -> None:
    with database:
        database.execute("DELETE FROM shadow WHERE cluster = ?", (cluster,))
        if state:
            record = zlib.compress(_record().dump_json(state))  # which also gives it a checksum
            database.execute("INSERT INTO shadow VALUES (?, ?, ?)", (cluster, VERSION, record))


def load_shadow(database: sqlite3.Connection, cluster: str) -> ShadowState | None:
    """Return nothing for a record that is missing, damaged or of another version."""
    query = "SELECT record FROM shadow WHERE cluster = ? AND version = ?"
    row = database.execute(query, (cluster, VERSION)).fetchone()
    try:
        state = _record().validate_json(zlib.decompress(row[0])) if row else None
    except (zlib.error, TypeError, ValueError):
        return None
    if state and not state.so_far:  # b23181a kept only the weights that it drew from these
        return replace(state, so_far={name: each[:2] for name, each in state.waits.items()})
    return state
