"""Under MaxJobsAccrue and its like only so many waiting jobs gain age. The rest queue for that."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints, Table, inner
from slurm_advisor.scheduler.tables import NEVER, record

# `count` jobs gain age under it. `first` and `last` are the ends of its line, or -1.
CAP = record("most count first last")


class Accrual(NamedTuple):
    caps: Table
    uses: Ints  # lists of the caps that a job counts against. Only the first can stop it.


NO_ACCRUAL = Accrual(np.zeros(0, CAP), np.zeros(0, np.int64))


@inner
def ask_to_accrue(accrual: Accrual, jobs: Table, facts: Table, index: int) -> None:
    """A job has joined the queue."""
    fact = facts[index]
    cap = accrual.caps[accrual.uses[fact.first_cap]]
    fact.ageless = True
    if cap.count < cap.most:
        _let_accrue(accrual, jobs, facts, index)
    elif not fact.in_line:
        if cap.first < 0:
            cap.first = index
        else:
            facts[cap.last].next_in_line = index
        cap.last, fact.next_in_line, fact.in_line = index, -1, True


@inner
def pass_accrual_on(accrual: Accrual, jobs: Table, facts: Table, index: int, now_s: int) -> None:
    """A job that gained age has left the queue."""
    uses = accrual.uses[facts[index].first_cap : facts[index].end_cap]
    for use in uses:
        accrual.caps[use].count -= 1
    for use in uses:
        cap = accrual.caps[use]
        while cap.count < cap.most and cap.first >= 0:
            heir, fact = cap.first, facts[cap.first]
            cap.first, fact.in_line = fact.next_in_line, False
            if fact.ageless and jobs[heir].start_s == NEVER:
                fact.accrues_s = max(fact.accrues_s, now_s)
                _let_accrue(accrual, jobs, facts, heir)


@inner
def _let_accrue(accrual: Accrual, jobs: Table, facts: Table, index: int) -> None:
    fact = facts[index]
    fact.ageless, jobs[index].split = False, True  # Slurm gives such a task a record of its own
    for use in accrual.uses[fact.first_cap : fact.end_cap]:
        accrual.caps[use].count += 1
