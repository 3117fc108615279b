"""The hints that a round would give if they were on, as a table."""

from collections.abc import Iterator, Sequence

from slurm_advisor.cli.reports.blocks import Cell, Section, Table
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.unsent_hints import UnsentHint

_HEADERS = ("Job", "User", "Class", "Node", "Why")
_MOST_JOBS = 5


def unsent_hint_sections(hints: Sequence[UnsentHint]) -> Iterator[Section]:
    rows = [
        list(map(Cell, (hint.job_id, hint.user, hint.job_class, fold(hint.nodes), hint.reason)))
        for hint in hints
    ]
    if rows:
        title = f"Hints are off, and would steer {counted(len(hints), 'job')}"
        yield Section(title, [Table(_HEADERS, rows, _HEADERS[1:], _MOST_JOBS)])
