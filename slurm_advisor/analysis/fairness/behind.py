"""Who waited behind whom: a wait for room goes to those on the nodes that the job could use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.holders import by_usable_nodes
from slurm_advisor.analysis.fairness.jobs import Names, PeriodRuns
from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.replay.waiting.account import Waiting

_MOST_SLICES = 4096
_MOST_CELLS = 8_000_000  # of users and slices
_NAMED_HOLDERS = 200  # on each set of nodes; smaller ones count in the totals only
_SHOWN = 5


class Behind(NamedTuple):
    """Seconds of waiting within the period, for each owner. Only a lack of room is blamed."""

    own_s: Floats  # that its chosen jobs waited behind itself
    others_s: Floats  # and behind others
    caused_s: Floats  # that others waited behind it
    holders: list[list[tuple[int, float]]]  # the others that it waited behind most


class _Spans(NamedTuple):
    """Stretches of time, each of some job and with a weight, as changes of level in slices."""

    rows: Ints
    slices: Ints
    changes: Floats
    into_s: Ints  # how far into its slice

    @classmethod
    def of(cls, edges_s: Ints, rows: Ints, from_s: Ints, to_s: Ints, weights: Floats) -> "_Spans":
        times_s = np.concatenate((from_s, to_s)).clip(edges_s[0], edges_s[-1])
        slices = (edges_s.searchsorted(times_s, "right") - 1).clip(0, len(edges_s) - 2)
        changes = np.concatenate((weights, -weights))
        return cls(np.tile(rows, 2), slices, changes, times_s - edges_s[slices])

    def summed(self, owners: Ints, count: int, edges_s: Ints) -> Floats:
        """Return weights times seconds, by owner and slice."""
        shape = count, len(edges_s) - 1
        cells = owners[self.rows] * shape[1] + self.slices
        amounts = np.zeros(shape)
        np.add.at(amounts.ravel(), cells, self.changes)
        amounts.cumsum(axis=1, out=amounts)
        amounts *= np.diff(edges_s)
        np.subtract.at(amounts.ravel(), cells, self.changes * self.into_s)
        return amounts


class _Looks(NamedTuple):
    rows: Ints
    slices: Ints
    waited_s: Floats

    def summed(self, owners: Ints, count: int, edges_s: Ints) -> Floats:
        """Return the seconds, by owner and slice."""
        width = len(edges_s) - 1
        cells = owners[self.rows] * width + self.slices
        return np.bincount(cells, self.waited_s, count * width).reshape(count, width).astype(float)


def waits_behind(jobs: PeriodRuns, owners: Sequence[Names], waiting: Waiting) -> list[Behind]:
    """Answer for each way of naming the jobs' owners."""
    from scipy.sparse import csr_array  # slow to import

    totals = [np.zeros((3, len(each.names))) for each in owners]
    pairs = [csr_array((len(each.names),) * 2) for each in owners]
    for chosen, weights in by_usable_nodes(jobs, waiting):
        looks = waiting.looks[chosen]
        edges_s, runs = _in_slices(jobs, weights, looks["time_s"].min(), looks["time_s"].max() + 1)
        slices = edges_s.searchsorted(looks["time_s"], "right") - 1
        waits = _Looks(looks["row"], slices, waiting.waited_s[chosen])
        for at, each in enumerate(owners):
            present, sums, (seconds, places) = _shared_out(jobs, each, edges_s, runs, waits)
            totals[at][:, present] += sums
            pairs[at] += csr_array((seconds, places), shape=pairs[at].shape)
    found = []
    for (own_s, others_s, caused_s), table in zip(totals, pairs, strict=True):
        most = []
        for first, last in zip(table.indptr[:-1], table.indptr[1:], strict=True):
            top = first + (-table.data[first:last]).argsort(kind="stable")[:_SHOWN]
            most.append(
                list(zip(table.indices[top].tolist(), table.data[top].tolist(), strict=True))
            )
        found.append(Behind(own_s.clip(0), others_s.clip(0), caused_s.clip(0), most))
    return found


def _in_slices(jobs: PeriodRuns, weights: Floats, first_s: int, last_s: int) -> tuple[Ints, _Spans]:
    """Cut this time into slices. Return their edges, and the runs."""
    ends_s = jobs.began_s + jobs.run_s
    rows = np.flatnonzero(
        (weights > 0) & (jobs.ran_s > 0) & (jobs.began_s < last_s) & (ends_s > first_s)
    )
    began_s, ended_s = jobs.began_s[rows], ends_s[rows]
    times_s = np.concatenate(([first_s, last_s], began_s, ended_s))
    slices = max(4, min(_MOST_SLICES, _MOST_CELLS // len(jobs.users.names)))
    edges_s = _edges(times_s.clip(first_s, last_s), slices)
    # Whole weights, so that a level comes back to exactly zero.
    return edges_s, _Spans.of(edges_s, rows, began_s, ended_s, np.ceil(weights[rows] * 256))


def _edges(times_s: Ints, slices: int) -> Ints:
    """Keep all these moments, or else some by their count and some by the clock."""
    times_s.sort()
    times_s = times_s.compress(np.append(True, np.diff(times_s) > 0))  # np.unique is much slower
    if len(times_s) <= slices + 1:
        return times_s
    by_count = np.linspace(0, len(times_s) - 1, slices // 2 + 1).round().astype(np.int64)
    # Both ends of a long quiet stretch, which would else be blamed on whoever ran next.
    by_clock = times_s.searchsorted(np.linspace(times_s[0], times_s[-1], slices // 4)[1:-1])
    return times_s.take(np.unique(np.concatenate((by_count, by_clock - 1, by_clock))))


def _shared_out(
    jobs: PeriodRuns, owners: Names, edges_s: Ints, runs: _Spans, waits: _Looks
) -> tuple[Ints, Floats, tuple[Floats, tuple[Ints, Ints]]]:
    """Return the owners present, their totals as in `Behind`, and the seconds of each pair."""
    is_present = np.zeros(len(owners.names), bool)
    is_present[owners.of_job[runs.rows]] = is_present[owners.of_job[waits.rows]] = True
    present, local = np.flatnonzero(is_present), (is_present.cumsum() - 1)[owners.of_job]
    parts = runs.summed(local, len(present), edges_s)
    parts /= np.maximum(parts.sum(axis=0), 1)
    waited = chosen = waits.summed(local, len(present), edges_s)
    if not (kept := jobs.chosen[waits.rows]).all():
        chosen = waits._replace(waited_s=waits.waited_s * kept).summed(local, len(present), edges_s)
    own_s = np.einsum("os,os->o", chosen, parts)
    caused_s = parts @ waited.sum(axis=0) - np.einsum("os,os->o", waited, parts)
    named = (parts @ chosen.sum(axis=0)).argsort()[-_NAMED_HOLDERS:]
    block = chosen @ parts[named].T
    block[named, np.arange(len(named))] = 0
    waiters, holders = np.nonzero(block >= 0.5)
    sums = np.array((own_s, chosen @ parts.sum(axis=0) - own_s, caused_s))
    return present, sums, (block[waiters, holders], (present[waiters], present[named[holders]]))
