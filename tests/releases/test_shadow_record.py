"""The shadow that a release stored comes through whole. No command prints it, unlike the rest."""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python

from slurm_advisor.cluster.store.database import open_for_reading, open_for_writing
from slurm_advisor.cluster.store.shadow import load_shadow
from tests.releases.test_releases import assert_holds


@pytest.mark.parametrize("opener", [open_for_reading, open_for_writing])
@pytest.mark.parametrize("release", ["b23181a"])
def test_the_record_is_read_and_not_rebuilt(release, opener, state_dir):
    shutil.copytree(Path(__file__).parent / release / "slurm-advisor", state_dir)
    with closing(sqlite3.connect(state_dir / "state.sqlite")) as database:
        [(cluster, record)] = database.execute("SELECT cluster, record FROM shadow")
    stored = json.loads(zlib.decompress(record))
    assert stored["starts_s"]
    del stored["bound_s"], stored["weights"]  # both were worked out from `waits` at each advance
    with opener(state_dir) as database:
        state = load_shadow(database, cluster)
    assert_holds(to_jsonable_python(state), stored)
    assert state.so_far.keys() == stored["waits"].keys()
