"""The runs of a period, as the columns that a report measures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.errors import InputError
from slurm_advisor.model.history import UNKNOWN, History

# Not those of compiled.py, which loads the compiler.
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

DAY_S = 86_400
WEEK_S = 7 * DAY_S
_FIRST_MONDAY_S = 4 * DAY_S


@dataclass(frozen=True, slots=True)
class Scope:
    """What a report covers. None is no restriction."""

    since_s: int | None = None
    until_s: int | None = None
    partition: str | None = None
    account: str | None = None
    user: str | None = None
    utc_offset_s: int = 0  # of the clock by which days and weeks begin

    @property
    def monday_s(self) -> int:
        return _FIRST_MONDAY_S - self.utc_offset_s


class Names(NamedTuple):
    """A column of text as numbers."""

    names: list[str]
    of_job: Ints

    @classmethod
    def of(cls, column: NDArray[Any]) -> "Names":
        texts = column.tolist()
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        return cls(list(numbers), np.fromiter(map(numbers.get, texts), np.int64, len(texts)))

    def total(self, rows: Flags, values: NDArray[Any] | None = None) -> Floats:
        """Count these jobs for each name, or sum their values."""
        weights = None if values is None else values[rows]
        return np.bincount(self.of_job[rows], weights, len(self.names)).astype(np.float64)

    def mean(self, rows: Flags, values: Floats) -> Floats:
        """Average the values that are known."""
        known = rows & ~np.isnan(values)
        return ratio(self.total(known, values), self.total(known))

    def matching(self, test: Callable[[str], bool]) -> Flags:
        return np.array([test(name) for name in self.names], dtype=bool)[self.of_job]


@dataclass(frozen=True, slots=True, eq=False)
class PeriodRuns:
    """Every run that waited or ran in [since_s, until_s). A report compares with all of them."""

    scope: Scope
    history: History
    since_s: int
    until_s: int
    users: Names
    accounts: Names
    partitions: Names
    among: Flags  # in the scope's partition
    chosen: Flags  # and of its account and user
    # Copies, since a pass over a column of the history reads all its rows.
    eligible_s: Ints
    run_s: Ints
    cpus: Ints
    gpus: Ints
    limit_s: Ints
    began_s: Ints  # the eligible time where no start is known
    started: Flags  # within the period
    waiting: Flags  # at its end
    timed: Flags  # started, at a known time
    wait_s: Floats  # NaN unless timed
    ran_s: Floats  # within the period
    cpu_s: Floats  # likewise
    rows: Ints  # in the whole history


def jobs_in(whole: History, scope: Scope) -> PeriodRuns:
    if not len(whole):
        raise InputError("it holds no job in this period")
    eligible_s, start_s, run_s = (whole[c].copy() for c in ("eligible_s", "start_s", "run_s"))
    began_s = np.where(start_s == UNKNOWN, eligible_s, start_s)
    ended_s = began_s + run_s.clip(0)
    since_s = int(eligible_s.min()) if scope.since_s is None else scope.since_s
    until_s = int(ended_s.max()) + 1 if scope.until_s is None else scope.until_s
    pending = ~whole["finished"] & (run_s < 0)
    inside = (eligible_s < until_s) & ((ended_s > since_s) | (began_s >= since_s) | pending)
    if since_s >= until_s or not inside.any():
        raise InputError("it holds no job in this period")
    history = whole if inside.all() else whole.where(inside)
    eligible_s, run_s, began_s, ended_s = (
        each[inside] for each in (eligible_s, run_s, began_s, ended_s)
    )
    ran, cpus = run_s >= 0, history["cpus"].copy()
    ran_s = (ended_s.clip(since_s, until_s) - began_s.clip(since_s, until_s)).astype(np.float64)
    users, accounts, partitions = (Names.of(history[c]) for c in ("user", "account", "partition"))
    among = _restricted(np.ones(len(history), dtype=bool), partitions, "partition", scope.partition)
    chosen = _restricted(among, accounts, "account", scope.account)
    started = ran & (began_s >= since_s) & (began_s < until_s)
    timed = started & (start_s[inside] != UNKNOWN)
    return PeriodRuns(
        scope=scope,
        history=history,
        since_s=since_s,
        until_s=until_s,
        users=users,
        accounts=accounts,
        partitions=partitions,
        among=among,
        chosen=_restricted(chosen, users, "user", scope.user),
        eligible_s=eligible_s,
        run_s=run_s,
        cpus=cpus,
        gpus=history["gpus"].copy(),
        limit_s=history["limit_s"].copy(),
        began_s=began_s,
        timed=timed,
        started=started,
        waiting=pending[inside] | (ran & (began_s >= until_s)),
        wait_s=np.where(timed, (began_s - eligible_s).clip(0), np.nan),
        ran_s=ran_s,
        cpu_s=ran_s * cpus,
        rows=np.flatnonzero(inside),
    )


def _restricted(rows: Flags, column: Names, what: str, name: str | None) -> Flags:
    if name is None:
        return rows
    # A pending job lists all the partitions that it may run in.
    rows = rows & column.matching(
        lambda each: name in (each.split(",") if what == "partition" else [each])
    )
    if not rows.any():
        raise InputError(f"no job of {what} {name!r} lies within the period and the other filters")
    return rows


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    """Divide, with NaN where there is nothing to divide by."""
    quotient: Floats = np.divide(
        above, below, out=np.full(np.shape(above), np.nan), where=below > 0
    )
    return quotient
