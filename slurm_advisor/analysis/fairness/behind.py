"""Who waited behind whom: each second of a wait goes to those who then held the CPUs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import Flags, Floats, Ints, Names, PeriodRuns
from slurm_advisor.model.cluster import Partition

_MOST_SLICES = 4096
_MOST_CELLS = 8_000_000
_NAMED_HOLDERS = 200  # in each pool; smaller ones count in the totals only
_SHOWN = 5


class Behind(NamedTuple):
    """Seconds of waiting within the period, for each owner."""

    waited_s: Floats  # by its chosen jobs
    own_s: Floats  # of that, behind itself
    others_s: Floats  # and behind others. In the rest nothing ran.
    caused_s: Floats  # that others waited behind it
    holders: list[list[tuple[int, float]]]  # the others that it waited behind most


def pools_of(jobs: PeriodRuns, partitions: Sequence[Partition]) -> Ints:
    """Number the jobs by the nodes that they compete for: partitions that share one are a pool."""
    pools: list[tuple[set[str], set[str]]] = []
    for partition in partitions:
        names, nodes = {partition.name}, set(partition.nodes)
        for pool in [pool for pool in pools if not pool[1].isdisjoint(nodes)]:
            pools.remove(pool)
            names, nodes = names | pool[0], nodes | pool[1]
        pools.append((names, nodes))
    known = {name: number for number, (names, _) in enumerate(pools) for name in names}
    numbers = [known.get(name, len(pools) + at) for at, name in enumerate(jobs.partitions.names)]
    return np.array(numbers, np.int64)[jobs.partitions.of_job]


def waits_behind(jobs: PeriodRuns, owners: Names, pools: Ints) -> Behind:
    from scipy.sparse import csr_array  # slow to import

    count = len(owners.names)
    totals, pairs = np.zeros((4, count)), csr_array((count, count))
    queued = jobs.among & (jobs.wait_s > 0) & (jobs.began_s > jobs.since_s)
    for pool in np.flatnonzero(np.bincount(pools[queued])):
        rows = np.flatnonzero((pools == pool) & (queued | (jobs.ran_s > 0)))
        is_present = np.bincount(owners.of_job[rows]) > 0
        present, local = np.flatnonzero(is_present), (is_present.cumsum() - 1)[owners.of_job[rows]]
        held, waits, chosen = _in_slices(jobs, rows, local, queued[rows])
        own_s = np.einsum("os,os->o", chosen, held)
        totals[:, present] += (
            chosen.sum(axis=1),
            own_s,
            chosen @ held.sum(axis=0) - own_s,
            held @ waits.sum(axis=0) - np.einsum("os,os->o", waits, held),
        )
        named = (held @ chosen.sum(axis=0)).argsort()[-_NAMED_HOLDERS:]
        block = chosen @ held[named].T
        block[named, np.arange(len(named))] = 0
        waiters, holders = np.nonzero(block >= 0.5)
        places = (present[waiters], present[named[holders]])
        pairs += csr_array((block[waiters, holders], places), shape=(count, count))
    most = []
    for first, last in zip(pairs.indptr[:-1], pairs.indptr[1:], strict=True):
        top = first + (-pairs.data[first:last]).argsort(kind="stable")[:_SHOWN]
        most.append(list(zip(pairs.indices[top].tolist(), pairs.data[top].tolist(), strict=True)))
    waited_s, own_s, others_s, caused_s = totals.clip(0)
    return Behind(waited_s, own_s, others_s, caused_s, most)


def _in_slices(
    jobs: PeriodRuns, rows: Ints, owners: Ints, queued: Flags
) -> tuple[Floats, Floats, Floats]:
    """For each owner and slice of time: its part of the CPUs held, its waits, its chosen waits."""
    came_s, began_s = (
        times[rows].clip(jobs.since_s, jobs.until_s) for times in (jobs.eligible_s, jobs.began_s)
    )
    ended_s = began_s + jobs.ran_s[rows].astype(np.int64)
    count = int(owners.max()) + 1
    edges_s = np.sort(np.concatenate((came_s, began_s, ended_s)))
    edges_s = edges_s[np.append(True, np.diff(edges_s) > 0)]  # np.unique hashes, many times slower
    slices = max(1, min(_MOST_SLICES, _MOST_CELLS // count, len(edges_s) - 1))
    edges_s = edges_s[np.linspace(0, len(edges_s) - 1, slices + 1).round().astype(np.int64)]

    def place(times_s: Ints) -> tuple[Ints, Ints]:
        """Return each time's cell, and how far into its slice it lies."""
        places = (edges_s.searchsorted(times_s, "right") - 1).clip(0, slices - 1)
        return owners * slices + places, times_s - edges_s[places]

    def spread(begin: tuple[Ints, Ints], end: tuple[Ints, Ints], weights: Ints | Flags) -> Floats:
        steps, early = np.zeros((2, count * slices))
        for (cells, into_s), signed in ((begin, weights * 1.0), (end, weights * -1.0)):
            np.add.at(steps, cells, signed)
            np.add.at(early, cells, signed * into_s)
        amounts: Floats = steps.reshape(count, slices).cumsum(axis=1)
        amounts *= np.diff(edges_s)
        amounts -= early.reshape(count, slices)
        return amounts

    came, began, ended = place(came_s), place(began_s), place(ended_s)
    held = spread(began, ended, jobs.cpus[rows])
    held /= np.maximum(held.sum(axis=0), 1)
    waits, chosen = spread(came, began, queued), queued & jobs.chosen[rows]
    return held, waits, waits if (chosen == queued).all() else spread(came, began, chosen)
