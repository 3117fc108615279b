"""Cut a history into an earlier part to choose on, and a later part to confirm on."""

from dataclasses import replace

import numpy as np

from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.errors import InputError
from slurm_advisor.model.history import UNKNOWN
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.study import Subject, subject_of
from slurm_advisor.replay.tuning.trials import EARLIER_PART
from slurm_advisor.scheduler.record import ends_of, usage_left
from slurm_advisor.scheduler.tables import NEVER

_SEARCHED_JOBS = 10_000
_LEAD_JOBS = 2000  # that end before a part begins, and teach the advisor's predictor
_TESTS_A_JOB, _NODES_THAT_DOUBLE = 30, 400
_LONGER_INTERVALS_S, _MOST_JOBS_READ = (120, 300, 600), 150_000_000  # two minutes of CPU
_MOST_GROWTH = 200  # as an exponent, which keeps usage finite


def parts_of(whole: Subject, waits_s: Ints, most_jobs: int | None) -> tuple[Subject, Subject, int]:
    """Return the earlier part's busiest stretch, all of the later part, and when that begins."""
    arrivals_s = whole.workload.jobs["eligible_s"]
    first = max(0, len(arrivals_s) - (most_jobs or len(arrivals_s)))
    middle = first + round(EARLIER_PART * (len(arrivals_s) - first))
    split_s = int(arrivals_s[middle])
    if split_s == arrivals_s[first]:
        raise InputError("most of its jobs arrive at one moment, so it has no earlier part")
    count = min(middle - first, _SEARCHED_JOBS)
    sums = np.append(0, np.log1p(waits_s[first:middle] / 600).cumsum())
    first += int(np.argmax(sums[count:] - sums[:-count]))
    since_s = int(arrivals_s[first]) if first else whole.since_s
    until_s = min(split_s, int(arrivals_s[first + count - 1]) + 1)
    return _period(whole, since_s, until_s), _period(whole, split_s, NEVER), split_s


def work_of(period: Subject) -> int:
    """Estimate what a replay costs, in jobs of a short queue. A backlog costs far more.

    Backfill runs when something has changed, and tests the waiting jobs up to its depth.
    """
    scheduler = period.cluster.scheduler
    waiting = _queue_at_ticks(period, max(1, scheduler.bf_interval_s))[0]
    tests = int(waiting.clip(0, scheduler.bf_max_job_test).sum())
    slowing = 1 + len(period.cluster.nodes) / _NODES_THAT_DOUBLE
    return len(period.workload.with_background()[0].jobs) + int(slowing * tests / _TESTS_A_JOB)


def affordable_interval_s(period: Subject, least_s: int) -> int:
    """Return how often a replay can afford a round of advice, which reads every job in Slurm."""
    for interval_s in (least_s, *(each for each in _LONGER_INTERVALS_S if each > least_s)):
        waiting, running = _queue_at_ticks(period, interval_s)
        if (waiting + running)[waiting > 0].sum() <= _MOST_JOBS_READ:
            break
    return interval_s


def _queue_at_ticks(period: Subject, interval_s: int) -> tuple[Ints, Ints]:
    """Count the jobs that waited and that ran, at each tick before which one had come or gone."""
    rows = period.workload.with_background()[0].rows
    runs = period.history.where(rows[period.history["start_s"][rows] != UNKNOWN])
    times_s = runs["eligible_s"], runs["start_s"], ends_of(runs)
    ticks_s = interval_s * np.unique(np.append(times_s[0], times_s[2]) // interval_s)
    ticks_s = ticks_s[ticks_s >= (period.since_s or 0)]
    arrived, started, ended = (np.sort(each).searchsorted(ticks_s) for each in times_s)
    return arrived - started, started - ended


def _period(whole: Subject, since_s: int | None, until_s: int) -> Subject:
    """It starts from the jobs that ran and waited at `since_s`, and from the usage up to then."""
    history, ends_s = whole.history, ends_of(whole.history)
    started, gone, lead_s = history["start_s"] != UNKNOWN, np.zeros(len(history), bool), 0
    if since_s is not None:
        ended_s = np.sort(ends_s[started & (ends_s < since_s)])
        lead_s = int(ended_s[-_LEAD_JOBS:].min(initial=since_s))
        left_s = np.where(started, ends_s, np.maximum(history["cancelled_s"], ends_s))
        gone = history["finished"] & (left_s < lead_s)
    kept = history.where(~gone & (history["eligible_s"] < until_s))
    part = subject_of(Trace(kept, since_s=since_s), whole.cluster, "")
    usage = _usage(whole, gone & started, lead_s, part.workload.usage_s)
    return replace(part, workload=replace(part.workload, usage=usage))


def _usage(whole: Subject, gone: Flags, lead_s: int, at_s: int) -> dict[tuple[str, str], float]:
    """Add what the jobs that are cut off had used, dated to `at_s`."""
    workload, history = whole.workload, whole.history
    decay_per_s = np.log(2) / (whole.cluster.scheduler.decay_half_life_s or 1e12)

    def kept_from(time_s: int) -> float:
        return float(np.exp(min(_MOST_GROWTH, decay_per_s * (time_s - at_s))))

    usage = {owner: used * kept_from(workload.usage_s) for owner, used in workload.usage.items()}
    jobs = np.flatnonzero(gone[workload.rows])
    spans_s = (column[workload.rows[jobs]] for column in (history["start_s"], ends_of(history)))
    left = usage_left(workload.rates[jobs], next(spans_s), next(spans_s), lead_s, decay_per_s)
    for user, used in enumerate(np.bincount(workload.jobs["user"][jobs], left).tolist()):
        owner = workload.users[user]
        usage[owner] = usage.get(owner, 0) + used * kept_from(lead_s)
    return usage
