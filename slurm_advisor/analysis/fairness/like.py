"""Set each job's wait against that of other people's jobs of its kind."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import (
    WEEK_S,
    Flags,
    Floats,
    Ints,
    Names,
    PeriodRuns,
    ratio,
)

GRACE_S = 300.0  # added to both waits, so that 10 s against 1 s is no scandal
_LEAST_PEER_JOBS = 3
_SPELL_S = 6 * 3600
_SLOW = 2.0
_LEAST_SLOW_RATE = 0.1


class LikeJobs(NamedTuple):
    """For each owner, over those of its chosen jobs that have a like."""

    jobs: Floats
    own_wait_s: Floats
    like_wait_s: Floats
    ratio: Floats
    chance: Floats  # of so many slow spells, were it served as the others are


def kinds_of(jobs: PeriodRuns) -> Ints:
    """Number the timed jobs by week, partition, and CPUs, GPUs and limit within a factor of two."""
    timed = jobs.timed
    weeks = (jobs.eligible_s[timed] - jobs.scope.monday_s) // WEEK_S
    keys = weeks * len(jobs.partitions.names) + jobs.partitions.of_job[timed]
    for sizes in (jobs.cpus, jobs.gpus, jobs.limit_s / 3600 * 64):
        bands = np.where(sizes[timed] > 0, np.ceil(np.log2(sizes[timed].clip(1))) + 1, 0)
        keys = keys * 64 + bands.astype(np.int64)
    return np.unique(keys, return_inverse=True)[1]


def likeness(jobs: PeriodRuns, owners: Names, kinds: Ints) -> LikeJobs:
    like_s = np.full(len(jobs.wait_s), np.nan)
    like_s[jobs.timed] = _peers_waits(kinds, owners.of_job[jobs.timed], jobs.wait_s[jobs.timed])
    rows = jobs.chosen & ~np.isnan(like_s)
    own_s, peers_s = owners.mean(rows, jobs.wait_s), owners.mean(rows, like_s)
    times = (own_s + GRACE_S) / (peers_s + GRACE_S)
    return LikeJobs(owners.total(rows), own_s, peers_s, times, _chance(jobs, owners, like_s))


def _peers_waits(kinds: Ints, owners: Ints, waits_s: Floats) -> Floats:
    """Each other owner's mean counts once, so that one flood of jobs cannot set the standard."""
    width = int(owners.max(initial=0)) + 1
    pairs, of_job, counts = np.unique(
        kinds * width + owners, return_inverse=True, return_counts=True
    )
    means_s, kind = np.bincount(of_job, waits_s) / counts, pairs // width
    peers_s = ratio(np.bincount(kind, means_s)[kind] - means_s, np.bincount(kind)[kind] - 1)
    peers_s[np.bincount(kind, counts)[kind] - counts < _LEAST_PEER_JOBS] = np.nan
    return peers_s[of_job].clip(0)


def _chance(jobs: PeriodRuns, owners: Names, like_s: Floats) -> Floats:
    """Jobs that come together wait together, so six hours of them are one piece of evidence."""
    from scipy.special import bdtrc  # slow to import

    width = len(owners.names)
    keys = jobs.eligible_s // _SPELL_S * width + owners.of_job

    def spells(rows: Flags) -> tuple[Ints, Ints]:
        rows = rows & ~np.isnan(like_s)
        found, of_job = np.unique(keys[rows], return_inverse=True)
        own_s, peers_s = (np.bincount(of_job, w[rows] + GRACE_S) for w in (jobs.wait_s, like_s))
        slow = found[own_s >= _SLOW * peers_s]
        return np.bincount(found % width, None, width), np.bincount(slow % width, None, width)

    every, slow = spells(jobs.among)
    usual = np.fmax(ratio(slow.sum() - slow, every.sum() - every), _LEAST_SLOW_RATE)
    if jobs.scope.account is not None:
        every, slow = spells(jobs.chosen)
    return np.where(slow > 0, bdtrc(slow - 1, every, usual), 1.0)
