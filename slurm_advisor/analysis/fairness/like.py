"""Set each job's wait against that of other people's jobs of its kind."""

from functools import cache
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import WEEK_S, Names, PeriodRuns, alike, ratio
from slurm_advisor.compiled import Flags, Floats, Ints

GRACE_S = 300.0  # added to both waits, so that 10 s against 1 s is no scandal
LEAST_COMPARED_JOBS = 10
# What a wider comparison lets differ, one more at each step.
WIDENINGS = ("time limit", "week", "size", "partition")
_LEAST_PEER_JOBS = 3
_SPELL_S = 6 * 3600
_SLOW = 2.0
_LEAST_SLOW_RATE = 0.1


class Comparison(NamedTuple):
    """For each owner, over those of its chosen jobs that have a like."""

    jobs: Floats
    own_wait_s: Floats
    like_wait_s: Floats
    ratio: Floats


class LikeJobs(NamedTuple):
    close: Comparison
    chance: Floats  # of so many slow spells, were it served as the others are
    comparable_jobs: Floats
    weak: Flags  # `close` rests on few of its jobs, or misses its long waits
    wider: Comparison  # NaN unless it is weak, and more jobs could be compared
    widenings: Ints  # how many of WIDENINGS that took


class Waits:
    """The waits that can be compared, and their kinds."""

    def __init__(self, jobs: PeriodRuns) -> None:
        self.jobs, self.kinds = jobs, cache(self._kinds)
        # A wait that goes on counts once it is no shorter than its user's usual: it never flatters.
        usual_s = np.nan_to_num(jobs.users.mean(jobs.timed, jobs.wait_s))[jobs.users.of_job]
        self.rows = np.flatnonzero(jobs.timed | (jobs.so_far_s >= np.maximum(usual_s, GRACE_S)))
        self.wait_s = np.fmax(jobs.wait_s, jobs.so_far_s)[self.rows]
        self.tasks = jobs.tasks[self.rows].astype(np.float64)
        self.chosen = jobs.chosen[self.rows]

    def _kinds(self, widenings: int) -> Ints:
        """Number them by partition, week, and CPUs, GPUs and limit within a factor of two."""
        jobs, rows = self.jobs, self.rows

        def bands(sizes: Ints | Floats) -> Ints:
            return np.where(sizes > 0, np.ceil(np.log2(sizes.clip(1))) + 1, 0).astype(np.int64)

        weeks = (jobs.eligible_s[rows] - jobs.scope.monday_s) // WEEK_S
        same = [
            [bands(jobs.limit_s[rows] / 3600 * 64)],
            [weeks - weeks.min(initial=0)],
            [bands(jobs.cpus[rows]), bands(jobs.gpus[rows])],
            [jobs.partitions.of_job[rows], jobs.gpus[rows] > 0],
        ]
        columns = [column for each in same[widenings:] for column in each]
        return alike(*columns)[1] if columns else np.zeros(len(rows), np.int64)


def likeness(waits: Waits, owners: Names) -> LikeJobs:
    owners = Names(owners.names, owners.of_job[waits.rows])
    like_s = _peers_waits(waits, owners.of_job, 0)
    close, every = _compared(waits, owners, like_s), _compared(waits, owners, waits.wait_s)
    weak = (close.jobs < np.maximum(LEAST_COMPARED_JOBS, every.jobs / 2)) | (
        2 * (close.own_wait_s + GRACE_S) < every.own_wait_s + GRACE_S
    )
    wider_s, widenings = like_s.copy(), np.zeros(len(weak), np.int64)
    for step in range(1, len(WIDENINGS) + 1):
        if (lacking := waits.chosen & weak[owners.of_job] & np.isnan(wider_s)).any():
            wider_s[lacking] = _peers_waits(waits, owners.of_job, step)[lacking]
            widenings[owners.of_job[lacking & ~np.isnan(wider_s)]] = step
    wider = (np.where(widenings > 0, each, np.nan) for each in _compared(waits, owners, wider_s))
    chance = _chance(waits, owners, like_s)
    return LikeJobs(close, chance, every.jobs, weak, Comparison(*wider), widenings)


def _compared(waits: Waits, owners: Names, like_s: Floats) -> Comparison:
    rows = waits.chosen & ~np.isnan(like_s)
    count = owners.total(rows, waits.tasks)
    own_s, peers_s = (
        ratio(owners.total(rows, each * waits.tasks), count) for each in (waits.wait_s, like_s)
    )
    return Comparison(count, own_s, peers_s, (own_s + GRACE_S) / (peers_s + GRACE_S))


def _peers_waits(waits: Waits, owners: Ints, widenings: int) -> Floats:
    """Each other owner's mean counts once, so that one flood of jobs cannot set the standard."""
    width = int(owners.max(initial=0)) + 1
    pairs, of_job = np.unique(waits.kinds(widenings) * width + owners, return_inverse=True)
    counts = np.bincount(of_job, waits.tasks)
    means_s, kind = np.bincount(of_job, waits.wait_s * waits.tasks) / counts, pairs // width
    peers_s = ratio(np.bincount(kind, means_s)[kind] - means_s, np.bincount(kind)[kind] - 1)
    if widenings < len(WIDENINGS):
        peers_s[np.bincount(kind, counts)[kind] - counts < _LEAST_PEER_JOBS] = np.nan
    return peers_s[of_job].clip(0)


def _chance(waits: Waits, owners: Names, like_s: Floats) -> Floats:
    """Jobs that come together wait together, so six hours of them are one piece of evidence."""
    from scipy.special import bdtrc  # slow to import

    jobs, width = waits.jobs, len(owners.names)
    keys = jobs.eligible_s[waits.rows] // _SPELL_S * width + owners.of_job

    def spells(rows: Flags) -> tuple[Ints, Ints]:
        rows = rows[waits.rows] & ~np.isnan(like_s)
        found, of_job = np.unique(keys[rows], return_inverse=True)
        own_s, peers_s = (np.bincount(of_job, w[rows] + GRACE_S) for w in (waits.wait_s, like_s))
        slow = found[own_s >= _SLOW * peers_s]
        return np.bincount(found % width, None, width), np.bincount(slow % width, None, width)

    every, slow = spells(jobs.among)
    usual = np.fmax(ratio(slow.sum() - slow, every.sum() - every), _LEAST_SLOW_RATE)
    if jobs.scope.account is not None:
        every, slow = spells(jobs.chosen)
    return np.where(slow > 0, bdtrc(slow - 1, every, usual), 1.0)
