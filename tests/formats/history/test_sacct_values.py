import pytest

from slurm_advisor.formats.history.sacct import values


@pytest.mark.parametrize(("cell", "count"), [("1E+00", 1), ("1.28E+02", 128), ("1,024", 1024)])
def test_a_count_as_a_spreadsheet_writes_it(cell, count):
    assert values.count(cell) == count


def test_an_exponent_cannot_pass_the_ceiling():
    with pytest.raises(ValueError, match="not an amount"):
        values.count("9E+99")
