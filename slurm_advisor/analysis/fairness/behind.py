"""Who waited behind whom: each second of a wait goes to those on the nodes that it could use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.at_limit import Stops
from slurm_advisor.analysis.fairness.jobs import Floats, Ints, Names, PeriodRuns
from slurm_advisor.analysis.fairness.usable_nodes import UsableNodes

_MOST_SLICES = 4096
_MOST_CELLS = 8_000_000  # of users and slices
_NAMED_HOLDERS = 200  # on each set of nodes; smaller ones count in the totals only
_SHOWN = 5


class Behind(NamedTuple):
    """Seconds of waiting within the period, for each owner. Time at a limit is behind nobody."""

    own_s: Floats  # that its chosen jobs waited behind itself
    others_s: Floats  # and behind others
    caused_s: Floats  # that others waited behind it
    holders: list[list[tuple[int, float]]]  # the others that it waited behind most


class _Spans(NamedTuple):
    """Stretches of time, each of some job and with a weight, as changes of level in slices."""

    rows: Ints
    slices: Ints
    steps: Floats
    into_s: Ints  # how far into its slice

    @classmethod
    def of(cls, edges_s: Ints, rows: Ints, from_s: Ints, to_s: Ints, weights: Floats) -> "_Spans":
        times_s = np.concatenate((from_s, to_s)).clip(edges_s[0], edges_s[-1])
        slices = (edges_s.searchsorted(times_s, "right") - 1).clip(0, len(edges_s) - 2)
        steps = np.concatenate((weights, -weights))
        return cls(np.tile(rows, 2), slices, steps, times_s - edges_s[slices])

    def summed(self, owners: Ints, count: int, edges_s: Ints) -> Floats:
        """Return weights times seconds, by owner and slice."""
        shape = count, len(edges_s) - 1
        cells = owners[self.rows] * shape[1] + self.slices
        amounts = np.zeros(shape)
        np.add.at(amounts.ravel(), cells, self.steps)
        amounts.cumsum(axis=1, out=amounts)
        amounts *= np.diff(edges_s)
        np.subtract.at(amounts.ravel(), cells, self.steps * self.into_s)
        return amounts


def waits_behind(
    jobs: PeriodRuns, owners: Sequence[Names], nodes: UsableNodes, stops: Stops
) -> list[Behind]:
    """Answer for each way of naming the jobs' owners."""
    from scipy.sparse import csr_array  # slow to import

    totals = [np.zeros((3, len(each.names))) for each in owners]
    pairs = [csr_array((len(each.names),) * 2) for each in owners]
    queued = jobs.among & (jobs.queued_s > 0)
    for number in np.flatnonzero(np.bincount(nodes.of_job[queued])).tolist():
        waiters, weights = np.flatnonzero(queued & (nodes.of_job == number)), nodes.weights(number)
        stopped = nodes.of_job[stops.rows] == number
        edges_s, runs, waits = _in_slices(
            jobs, weights, waiters, [column[stopped] for column in stops[:4]]
        )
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


def _in_slices(
    jobs: PeriodRuns, weights: Floats, waiters: Ints, stops: Sequence[Ints]
) -> tuple[Ints, _Spans, _Spans]:
    """Cut the time of these waits into slices. Return their edges, the runs and the waits."""
    came_s, left_s = jobs.eligible_s[waiters].clip(jobs.since_s), jobs.left_s[waiters]
    first_s, last_s = came_s.min(), left_s.max()
    ends_s = jobs.began_s + jobs.run_s
    rows = np.flatnonzero(
        (weights > 0) & (jobs.ran_s > 0) & (jobs.began_s < last_s) & (ends_s > first_s)
    )
    began_s, ended_s = jobs.began_s[rows], ends_s[rows]
    stopped, from_s, to_s, tasks = stops
    times_s = np.concatenate((came_s, left_s, began_s, ended_s, from_s, to_s))
    slices = max(4, min(_MOST_SLICES, _MOST_CELLS // len(jobs.users.names)))
    edges_s = _edges(times_s.clip(first_s, last_s), slices)
    waits = (np.r_[waiters, stopped], np.r_[came_s, from_s], np.r_[left_s, to_s])
    # Whole weights, so that a level comes back to exactly zero.
    held = np.ceil(weights[rows] * 256)
    return (
        edges_s,
        _Spans.of(edges_s, rows, began_s, ended_s, held),
        _Spans.of(edges_s, *waits, np.r_[jobs.tasks[waiters], -tasks]),
    )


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
    jobs: PeriodRuns, owners: Names, edges_s: Ints, runs: _Spans, waits: _Spans
) -> tuple[Ints, Floats, tuple[Floats, tuple[Ints, Ints]]]:
    """Return the owners present, their totals as in `Behind`, and the seconds of each pair."""
    is_present = np.zeros(len(owners.names), bool)
    is_present[owners.of_job[runs.rows]] = is_present[owners.of_job[waits.rows]] = True
    present, local = np.flatnonzero(is_present), (is_present.cumsum() - 1)[owners.of_job]
    held = runs.summed(local, len(present), edges_s)
    held /= np.maximum(held.sum(axis=0), 1)
    waited = chosen = waits.summed(local, len(present), edges_s)
    if not (kept := jobs.chosen[waits.rows]).all():
        chosen = waits._replace(steps=waits.steps * kept).summed(local, len(present), edges_s)
    own_s = np.einsum("os,os->o", chosen, held)
    caused_s = held @ waited.sum(axis=0) - np.einsum("os,os->o", waited, held)
    named = (held @ chosen.sum(axis=0)).argsort()[-_NAMED_HOLDERS:]
    block = chosen @ held[named].T
    block[named, np.arange(len(named))] = 0
    waiters, holders = np.nonzero(block >= 0.5)
    sums = np.array((own_s, chosen @ held.sum(axis=0) - own_s, caused_s))
    return present, sums, (block[waiters, holders], (present[waiters], present[named[holders]]))
