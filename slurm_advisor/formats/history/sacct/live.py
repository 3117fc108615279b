"""The answer to the sacct call that we make ourselves."""

from collections import Counter
from collections.abc import Sequence

from slurm_advisor.formats.history.sacct.assemble import assemble
from slurm_advisor.formats.history.sacct.delimited import RowSplitter
from slurm_advisor.formats.history.sacct.fields import LIVE_FIELDS, key_of
from slurm_advisor.formats.history.sacct.scan import scan
from slurm_advisor.formats.history.sacct.times import Calendar
from slurm_advisor.model.history import History


def parse_live(text: str, delimiter: str, fields: Sequence[str] = LIVE_FIELDS) -> History:
    """Read `sacct -n -P --delimiter=... --duplicates -o FIELDS`, steps included."""
    skipped: Counter[str] = Counter()
    splitter = RowSplitter([key_of(name) for name in fields], delimiter)
    blocks = scan(text, 0, splitter, skipped)
    trace = assemble(blocks, Calendar(), skipped)
    return History(trace.history.table, trace.notes)
