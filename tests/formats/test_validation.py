import sys
from dataclasses import dataclass

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.schemas import schema_of
from slurm_advisor.formats.snapshot_checks import number_ranges
from slurm_advisor.formats.validation import validated
from tests.support.commands import run


@dataclass(frozen=True)
class Shelf:
    name: str
    slots: tuple[tuple[str, int], ...] = ()
    warm_up_s: int | None = None


@dataclass(frozen=True)
class Rack:
    shelves: tuple[Shelf, ...] = ()


RACK = schema_of(Rack, number_ranges)


def test_a_table_becomes_its_dataclass():
    keys = {"version": 1, "shelves": [{"name": "a", "slots": [["gpu", 2]]}]}
    assert validated(RACK, keys, newest=1) == Rack((Shelf("a", (("gpu", 2),)),))


@pytest.mark.parametrize(
    ("version", "shelf", "line"),
    [
        (1, {}, "shelves[0].name: is missing"),
        (1, {"nane": "a"}, "shelves[0]: unknown key 'nane'; did you mean 'name'?"),
        (2, {"nane": "a"}, "version 2 is newer than this release reads (1); upgrade slurm-advisor"),
        (1, {"name": "a", "warm_up_s": -1}, "warm_up_s: should be from 0 to 1,073,741,824, not -1"),
        (1, {"name": "a", "slots": [["gpu", -1]]}, "should be from 0 to 4,294,967,296, not -1"),
    ],
)
def test_the_fault_that_explains_most_is_named(version, shelf, line):
    with pytest.raises(InputError) as raised:
        validated(RACK, {"shelves": [shelf], "version": version}, newest=1)
    assert str(raised.value).endswith(line)


def test_pydantic_waits_until_there_is_a_file():
    code = (
        "import sys, slurm_advisor.cli.main, slurm_advisor.control.rounds,"
        " slurm_advisor.formats.cluster_file.overrides, slurm_advisord.agent.main;"
        "slurm_advisor.formats.config.load_settings(None); print(*sys.modules)"
    )
    assert "pydantic" not in run([sys.executable, "-c", code]).stdout.split()
