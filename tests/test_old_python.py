"""What the oldest Python that we support gets wrong, though the one that runs the tests may not."""

import re

from tests.support.commands import ROOT


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, as on Debian 12, such a pattern misreads. An atomic group does not."""
    sources = [path for top in ("slurm_advisor", "daemon") for path in (ROOT / top).rglob("*.py")]
    assert sources
    assert [path for path in sources if re.search(rb"\)[*+?]\+", path.read_bytes())] == []
