"""The loans of a round, as a table."""

from collections.abc import Iterator, Sequence

from slurm_advisor.cli.reports.blocks import Cell, Section, Table, count
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.model.loans import Loan

_MOST_JOBS = 12


def loan_sections(loans: Sequence[Loan]) -> Iterator[Section]:
    rows = [
        [Cell(each.job_id), Cell(each.user), count(each.cpus), Cell(each.qos), Cell(each.reason)]
        for each in loans
    ]
    if rows:
        table = Table(
            ("Job", "User", "CPUs", "QOS", "Why"), rows, ("User", "QOS", "Why"), _MOST_JOBS
        )
        yield Section(f"Lent idle room: {counted(len(loans), 'job')}", [table])
