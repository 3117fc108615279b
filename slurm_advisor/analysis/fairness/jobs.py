"""The runs of a period, as the columns that a report measures."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.errors import InputError
from slurm_advisor.model.history import UNKNOWN, History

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
    live: bool = False  # the record reaches `until_s`; a dump ends with its last event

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

    @property
    def are_known(self) -> Flags:
        """The empty name gathers the jobs of whoever the record does not name."""
        return np.array([bool(name) for name in self.names], bool)

    def total(self, rows: Flags, values: NDArray[Any] | None = None) -> Floats:
        """Count these jobs for each name, or sum their values."""
        weights = None if values is None else values[rows]
        return np.bincount(self.of_job[rows], weights, len(self.names)).astype(np.float64)

    def mean(self, rows: Flags, values: Floats) -> Floats:
        """Average the values that are known."""
        known = rows & ~np.isnan(values)
        return ratio(self.total(known, values), self.total(known))

    def most(self, rows: Flags, values: Floats) -> Floats:
        """Take the largest of the values that are known."""
        found = np.full(len(self.names), np.nan)
        np.fmax.at(found, self.of_job[rows], values[rows])
        return found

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
    chosen: Flags  # and of its accounts and user
    # Copies, since a pass over a column of the history reads all its rows.
    eligible_s: Ints
    run_s: Ints
    cpus: Ints
    gpus: Ints
    limit_s: Ints
    tasks: Ints  # that a row stands for: a waiting array has one row
    began_s: Ints  # the eligible time where no start is known
    left_s: Ints  # when its wait ended, or the period or the record did
    started: Flags  # within the period
    waiting: Flags  # at its end
    timed: Flags  # started, at a known time
    wait_s: Floats  # NaN unless timed
    so_far_s: Floats  # the wait of one still waiting; NaN for others, and if it is held
    queued_s: Floats  # within the period, of all its tasks
    ran_s: Floats  # within the period
    cpu_s: Floats  # likewise
    rows: Ints  # in the whole history


def jobs_in(whole: History, scope: Scope, accounts_below: Collection[str] = ()) -> PeriodRuns:
    """`accounts_below` are those under the scope's account."""
    if not len(whole):
        raise InputError("it holds no job in this period")
    eligible_s, start_s, run_s, cancelled_s = (
        whole[column].copy() for column in ("eligible_s", "start_s", "run_s", "cancelled_s")
    )
    ran = (run_s >= 0) | (start_s != UNKNOWN)
    pending = ~whole["finished"] & ~ran
    began_s = np.where(start_s == UNKNOWN, eligible_s, start_s)
    ended_s = np.where(ran, began_s + run_s.clip(0), np.maximum(eligible_s, cancelled_s))
    # A pending job's begin time may lie far ahead.
    last_s = int(np.where(pending, whole["submit_s"], ended_s).max())
    since_s = min(int(eligible_s.min()), last_s) if scope.since_s is None else scope.since_s
    until_s = last_s + 1 if scope.until_s is None else scope.until_s
    inside = (eligible_s < until_s) & ((ended_s > since_s) | (began_s >= since_s) | pending)
    if since_s >= until_s or not inside.any():
        raise InputError("it holds no job in this period")
    history = whole if inside.all() else whole.where(inside)
    left_s = np.where(ran, began_s, ended_s)
    waiting = pending | (left_s >= until_s)
    held = pending & (cancelled_s > 0)
    left_s[pending & ~held] = until_s if scope.live else last_s
    eligible_s, run_s, began_s, ended_s, left_s, ran, waiting, held = (
        each[inside] for each in (eligible_s, run_s, began_s, ended_s, left_s, ran, waiting, held)
    )
    left_s = np.maximum(left_s.clip(max=until_s), eligible_s)
    cpus, tasks = history["cpus"].copy(), history["tasks"].copy()
    ran_s = ran * (ended_s.clip(since_s, until_s) - began_s.clip(since_s, until_s)).astype(float)
    users, accounts, partitions = (Names.of(history[c]) for c in ("user", "account", "partition"))
    among = chosen = np.ones(len(history), dtype=bool)
    if scope.partition is not None:
        # A pending job lists all the partitions that it may run in.
        listed = partitions.matching(lambda names: scope.partition in names.split(","))
        among = chosen = _some(listed, f"partition {scope.partition!r}")
    if scope.account is not None:
        wanted = accounts.matching({scope.account, *accounts_below}.__contains__)
        hint = "; for its sub-accounts, give a snapshot as --cluster"
        unknown = not (accounts_below or scope.live or wanted.any())
        chosen = _some(chosen & wanted, f"account {scope.account!r}", hint * unknown)
    if scope.user is not None:
        chosen = _some(chosen & users.matching(scope.user.__eq__), f"user {scope.user!r}")
    started = ran & (began_s >= since_s) & (began_s < until_s) & ~history["resized"]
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
        chosen=chosen,
        eligible_s=eligible_s,
        run_s=run_s,
        cpus=cpus,
        gpus=history["gpus"].copy(),
        limit_s=history["limit_s"].copy(),
        tasks=tasks,
        began_s=began_s,
        left_s=left_s,
        timed=timed,
        started=started,
        waiting=waiting,
        wait_s=np.where(timed, (began_s - eligible_s).clip(0), np.nan),
        so_far_s=np.where(waiting & ~held, left_s - eligible_s, np.nan),
        queued_s=(left_s - eligible_s.clip(since_s)).clip(0) * tasks.astype(np.float64),
        ran_s=ran_s,
        cpu_s=ran_s * cpus,
        rows=np.flatnonzero(inside),
    )


def _some(rows: Flags, what: str, hint: str = "") -> Flags:
    if not rows.any():
        raise InputError(f"no job of {what} lies within the period and the other filters{hint}")
    return rows


def alike(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Number the distinct rows of these columns. Return each one's first row, and the numbers."""
    keys, size = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        if column.dtype == object:
            column = Names.of(column).of_job
        elif column.min(initial=0) < 0 or column.max(initial=0) >= 2**24:
            column = np.unique(column, return_inverse=True)[1]
        width = int(column.max(initial=0)) + 1
        if size * width >= 2**62:
            keys, size = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, size = keys * width + column, size * width
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, numbers


def grouped(rows: Ints, keys: NDArray[Any]) -> Iterator[Ints]:
    """Yield the rows of each key, the lowest key's first."""
    if len(rows):
        order = keys.argsort(kind="stable")
        yield from np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1)


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    """Divide, with NaN where there is nothing to divide by."""
    quotient: Floats = np.divide(
        above, below, out=np.full(np.shape(above), np.nan), where=below > 0
    )
    return quotient
